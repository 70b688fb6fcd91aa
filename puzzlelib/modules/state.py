"""Copying stored arrays into a module's Tensors: all of them, or none."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError, DTypeError
from ..opencl import Tensor
from ..opencl.dtypes import is_number

_LISTED = 8


class Mismatch(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def checked_load(
    tensors: Mapping[str, Tensor], state: Mapping[str, Any], strict: bool = True
) -> Callable[[], Mismatch]:
    """Raises if `state` does not fit. Otherwise, calling the result copies it in."""
    if not isinstance(state, Mapping):
        raise DTypeError(
            f"expected a state_dict(), got a {type(state).__name__}. For a file, use puzzlelib.load"
        )
    ties = _ties(tensors)
    filled = {key for keys in ties if any(each in state for each in keys) for key in keys}
    mismatch = Mismatch(
        # PyTorch, too, does without the count that its old checkpoints lack.
        [key for key in tensors if key not in filled and key.rpartition(".")[2] != "num_batches_tracked"],
        [key for key in state if key not in tensors],
    )
    arrays = {key: np.asarray(state[key]) for key in tensors if key in state}
    problems = {
        "missing": mismatch.missing_keys if strict else [],
        "unexpected": mismatch.unexpected_keys if strict else [],
        "wrong shape": [
            f"{key} is {array.shape} instead of {tensors[key].shape}"
            for key, array in arrays.items()
            if array.shape != tensors[key].shape
        ],
        "not numbers": [key for key, array in arrays.items() if not is_number(array.dtype)],
    }
    stored = [own for keys in ties if (own := [key for key in keys if key in arrays])]
    if not (problems["wrong shape"] or problems["not numbers"]):
        problems["tied in the net, but different"] = [
            f"{first} and {other}"
            for first, *others in stored
            for other in others
            if not _are_equal(arrays[first], arrays[other], tensors[first])
        ]
    if any(problems.values()):
        details = "; ".join(f"{kind}: {_listing(keys)}" for kind, keys in problems.items() if keys)
        raise ArgumentError(f"the weights do not fit this net, which is unchanged. {details}")

    def load() -> Mismatch:
        for key, *_ in stored:
            tensor = tensors[key]
            tensor.driver.runtime.upload(tensor, arrays[key].astype(tensor.dtype, copy=False))
        return mismatch

    return load


def _ties(tensors: Mapping[str, Tensor]) -> list[list[str]]:
    """The keys, grouped by the memory that they name."""
    groups = defaultdict(list)
    for key, tensor in tensors.items():
        groups[tensor._storage, tensor._offset, tensor.size].append(key)
    return list(groups.values())


def _are_equal(a: NDArray[Any], b: NDArray[Any], target: Tensor) -> bool:
    a, b = (each.astype(target.dtype, copy=False).ravel() for each in (a, b))
    return np.array_equal(a, b, equal_nan=True)


def _listing(keys: list[str]) -> str:
    more = f" and {len(keys) - _LISTED} more" if len(keys) > _LISTED else ""
    return ", ".join(map(str, keys[:_LISTED])) + more
