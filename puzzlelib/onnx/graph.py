"""The ONNX graph of one call of a net, as it is being written."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..opencl import INT64, DType, Tensor, compute_dtype
from .reading import Unsupported


class Line(NamedTuple):
    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


def _key(tensor: Tensor) -> Hashable:
    """The same for a Tensor and its detached views, until it is overwritten."""
    return tensor._storage.serial, tensor._storage.version, tensor._offset, tensor.shape, tensor.dtype


class Graph:
    def __init__(self, stored: Mapping[str, Tensor]) -> None:
        self.lines: list[Line] = []
        self.constants: dict[str, NDArray[Any]] = {}
        self.weights: dict[str, Tensor] = {}  # those of `stored` that are used
        self.derived: set[int] = set()  # the storages whose content depends on the inputs
        self._stored = {_key(tensor): (name, tensor) for name, tensor in reversed([*stored.items()])}
        self._names: dict[Hashable, str] = {}

    def knows(self, tensor: Tensor) -> bool:
        return _key(tensor) in self._names or _key(tensor) in self._stored or self.is_derived(tensor)

    def is_derived(self, tensor: Tensor) -> bool:
        return tensor._storage.serial in self.derived

    def bind(self, tensor: Tensor, name: str) -> None:
        self._names[_key(tensor)] = name

    def add(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_several(1, kind, *inputs, **attributes)[0]

    def add_several(self, outputs: int, kind: str, *inputs: Any, **attributes: Any) -> tuple[str, ...]:
        """An input is a name, a Tensor, an array, or None."""
        names = [self.name_of(each) for each in inputs]
        while names and not names[-1]:
            names.pop()
        results = tuple(f"/{kind}_{len(self.lines)}" + f"_{index}" * bool(index) for index in range(outputs))
        self.lines.append(Line(kind, tuple(names), results, attributes))
        return results

    def name_of(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        if not isinstance(value, Tensor):
            name = f"/constant_{len(self.constants)}"
            self.constants[name] = np.asarray(value)
            return name
        if (key := _key(value)) in self._stored:
            name, self.weights[name] = self._stored[key]
            return name
        if key not in self._names:
            self._names[key] = self.name_of(self.values_of(value))
        return self._names[key]

    def values_of(self, tensor: Tensor) -> NDArray[Any]:
        if self.is_derived(tensor):
            raise Unsupported("a value that comes from a raw kernel, a write in place or a pool's indices")
        return tensor.get()

    def cast(self, value: Any, dtype: DTypeLike) -> Any:
        """Of a Tensor or a number."""
        if not isinstance(value, Tensor):
            return None if value is None else np.array(value, dtype)
        return value if value.dtype == dtype else self.add("Cast", value, to=np.dtype(dtype))

    def narrowed(self, name: str, dtype: DType, real: DType | None = None) -> str:
        """Of a result that was computed in `real`, by default `compute_dtype(dtype)` as in our kernels."""
        real = compute_dtype(dtype) if real is None else real
        return name if dtype == real else self.add("Cast", name, to=dtype)

    def reshape(self, x: Any, *sizes: int) -> str:
        attributes = {"allowzero": 1} if 0 in sizes else {}
        return self.add("Reshape", x, integers(*sizes), **attributes)


def integers(*values: int) -> NDArray[Any]:
    return np.array(values, INT64)
