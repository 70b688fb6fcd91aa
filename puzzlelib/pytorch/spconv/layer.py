"""A torch module around one of our sparse layers."""

from typing import Any, ClassVar

from ... import modules
from ...errors import ArgumentError
from ..bridge import graph_break
from .container import SparseModule
from .tensor import SparseConvTensor, expect_sparse, through

_OF_ANY_MODULE = frozenset(vars(modules.Module()))


def layer_of(kind: Any, attributes: dict[str, Any]) -> Any:
    """One of ours that has just these."""
    layer = kind.__new__(kind)
    vars(layer).update(attributes)
    return layer


class Layer(SparseModule):
    """It has our layer's settings as attributes. Each call makes such a layer of them and the parameters."""

    _ours: ClassVar[Any]
    _setting_names: tuple[str, ...] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_ours" in vars(cls):
            cls.__doc__ = cls._ours.__doc__

    def _adopt(self, attributes: dict[str, Any], record_voxel_count: bool) -> None:
        if record_voxel_count:
            raise ArgumentError("record_voxel_count, which serves spconv's TensorRT export, must be False")
        self._setting_names = tuple(name for name in attributes if name not in _OF_ANY_MODULE)
        for name in self._setting_names:
            setattr(self, name, attributes[name])

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._setting_names}

    def _operands(self) -> dict[str, Any]:
        """Those beside the input."""
        return {}

    @graph_break
    def forward(self, input: SparseConvTensor) -> Any:
        expect_sparse(input)
        kind, settings, operands = self._ours, self._settings(), self._operands()
        names = tuple(operands)

        def call(x: modules.SparseConvTensor, *values: Any) -> Any:
            return layer_of(kind, settings | dict(zip(names, values, strict=True))).forward(x)

        return through(call, input, *operands.values())

    def extra_repr(self) -> str:
        return str(layer_of(self._ours, self._settings() | self._operands()).extra_repr())
