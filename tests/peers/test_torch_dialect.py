"""Each row of the first table in docs/moving.md, in PyTorch and here."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import puzzlelib as pz

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("any_driver")]

PAGE = (Path(__file__).parents[2] / "docs" / "moving.md").read_text(encoding="utf-8")
X = np.float32(ast.literal_eval(re.search(r"`x` is the float32 Tensor `(.*?)`", PAGE)[1]))
TABLE = re.search(r"^\|---.*\n((?:\|.*\n)+)", PAGE, re.M)[1]
ROWS = [[cell.strip("`") for cell in line[2:-2].split(" | ")] for line in TABLE.splitlines()]


def value_of(code, **names):
    *statements, expression = code.split("; ")
    exec("\n".join(statements), names)
    return plain(eval(expression, names))


def plain(result):
    if isinstance(result, list | tuple):
        return [plain(each) for each in result]
    values = (
        result.get()
        if isinstance(result, pz.Tensor)
        else result.numpy()
        if hasattr(result, "numpy")
        else result
    )
    return np.array(values, float).round(4).tolist()


@pytest.mark.parametrize(("code", "theirs", "ours", "reason", "instead"), ROWS, ids=[row[0] for row in ROWS])
def test_a_row(torch, code, theirs, ours, reason, instead):
    assert value_of(code, torch=torch, x=torch.tensor(X)) == ast.literal_eval(theirs)
    assert value_of(instead, pz=pz, x=pz.to_device(X)) == ast.literal_eval(theirs)
    if ours == "An error":
        with pytest.raises((pz.PuzzleError, TypeError)):
            value_of(code, torch=pz, x=pz.to_device(X))
    else:
        assert value_of(code, torch=pz, x=pz.to_device(X)) == ast.literal_eval(ours)
