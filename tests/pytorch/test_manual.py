"""The examples of the manual run, and what is exported stays."""

from pathlib import Path

import torch

import puzzlelib.pytorch
from docs.reference import _signature
from puzzlelib.pytorch import spconv
from tests.project.test_docs import blocks
from tests.pytorch.processes import own_process

PINNED = Path(__file__).with_name("public-names.txt")
INHERITED = "ConvAlgo", "SparseBatchNorm"  # their signatures are those of Python and of PyTorch


@own_process
def test_the_examples():
    (first,), (layers, sparse) = blocks("README.md", "py"), blocks("docs/pytorch.md")
    assert len(first.splitlines()) == 3
    for script in first, layers, sparse:
        exec(script, names := {})
        assert all(each.grad.any() for each in (names.get("net") or names["model"]).parameters())


def lines():
    for module in puzzlelib.pytorch, spconv, torch.opencl:
        for name in getattr(module, "__all__", [each for each in vars(module) if not each.startswith("_")]):
            value = getattr(module, name)
            yield f"{module.__name__}.{name}{'' if name in INHERITED else _signature(value)}"


def test_exported_names_and_signatures():
    pinned, current = set(PINNED.read_text(encoding="utf-8").splitlines()), set(lines())
    assert sorted(pinned - current) == [], "programs that use these would break"
    assert sorted(current - pinned) == [], "add these to public-names.txt, if they are meant to stay for good"
