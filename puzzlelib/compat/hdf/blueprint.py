"""Building a net from a blueprint: the tree of class names and constructors' arguments."""

import graphlib
import math
import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ... import modules as nn
from ...errors import FormatError
from ...files import expect_room
from ...kernels.norms.response_norm import Response
from ...opencl import Tensor
from ...ops.movement.joining import tile
from ...ops.norms import lrn
from .checkpoint import Checkpoint
from .layers import Apply, Embedder, Recurrent, Wired, to_list, weighted_sum

_ACTIVATIONS: dict[str, Callable[..., nn.Module]] = {
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "softPlus": nn.Softplus,
    "leakyRelu": nn.LeakyReLU,
    "elu": nn.ELU,
    "clip": lambda low=0, high=6: nn.Hardtanh(low, high),
}
# Settings that no layer of ours has.
_REFUSED = {"slc": None, "slicing": None, "useW": True}


def child_name(name: str) -> str:
    """As a module of ours can have it."""
    name = name.replace(".", "_")
    return f"{name}_" if name in (*dir(nn.Sequential), "training") or name.startswith("_") else name


def _ranked(name: str, rank: int) -> Any:
    return getattr(nn, f"{name}{rank}d")


def _norm(layer: nn.Module, affine: bool) -> nn.Module:
    """Without `affine`, the original still has a scale and a bias, which it does not train."""
    return layer.requires_grad_(bool(affine))


def _recurrent(s: Any) -> nn.Module:
    kind: Any = {"lstm": nn.LSTM, "gru": nn.GRU}.get(s.mode)
    options = {"bidirectional": s.direction == "bi", "dropout": getattr(s, "dropout", 0) * (s.layers > 1)}
    sizes = s.insize, s.hsize, s.layers
    stack = kind(*sizes, **options) if kind else nn.RNN(*sizes, s.mode, **options)
    return Recurrent(stack, s.getSequences)


def _pad(s: Any, rank: int) -> Any:
    widths = [s.pad] * 2 * rank if isinstance(s.pad, int) else [*s.pad[2:], *s.pad[:2]]
    if s.mode == "reflect":
        return _ranked("ReflectionPad", rank)(widths)
    return _ranked("ConstantPad", rank)(widths, s.fillValue or 0)


def _upsample(s: Any, rank: int) -> nn.Module:
    if s.mode == "nearest":
        return nn.Upsample(scale_factor=s.scale, mode="nearest-exact")
    return nn.Upsample(
        scale_factor=s.scale, mode="bilinear" if rank == 2 else "trilinear", align_corners=True
    )


def _moved(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return x.transpose(order)


# Each gets the scheme and, where the name ends in 1D, 2D or 3D, that number.
_LAYERS: dict[str, Callable[..., Any]] = {
    "Linear": lambda s: nn.Linear(s.insize, s.outsize, s.useBias),
    "GroupLinear": lambda s: nn.GroupLinear(
        s.groups, s.insize, s.outsize, s.useBias, inmode=s.inmode, wmode=s.wmode, batch_dim=s.batchDim
    ),
    "Conv_D": lambda s, rank: _ranked("Conv", rank)(
        s.inmaps, s.outmaps, s.size, s.stride, s.pad, s.dilation, s.groups, s.useBias
    ),
    "Deconv_D": lambda s, rank: _ranked("ConvTranspose", rank)(
        s.inmaps, s.outmaps, s.size, s.stride, s.pad, s.postpad, s.groups, s.useBias, s.dilation
    ),
    "BatchNorm": lambda s: _norm(nn.BatchNorm1d(s.size, s.epsilon, s.minFactor), s.affine),
    "BatchNorm_D": lambda s, rank: _norm(
        _ranked("BatchNorm", rank)(s.maps, s.epsilon, s.minFactor), s.affine
    ),
    "InstanceNorm_D": lambda s, rank: _norm(nn.InstanceNorm2d(s.numOfMaps, s.epsilon, affine=True), s.affine),
    "RNN": _recurrent,
    "Embedder": lambda s: Embedder(s.vocabulary, s.embsize).requires_grad_(bool(s.learnable)),
    "Activation": lambda s: _ACTIVATIONS[s.activation](*s.args),
    "PRelu": lambda s: nn.PReLU(1 if s.sharedMaps else s.maps),
    "Gelu": lambda s: nn.GELU(),
    "SoftMax": lambda s: nn.Softmax(1),
    "MaxPool_D": lambda s, rank: _ranked("MaxPool", rank)(s.size, s.stride, s.pad),
    "AvgPool_D": lambda s, rank: _ranked("AvgPool", rank)(
        s.size, s.stride, s.pad, count_include_pad=s.includePad
    ),
    "KMaxPool": lambda s: nn.KMaxPool(s.topk, s.axis),
    "CrossMapLRN": lambda s: Apply(
        "CrossMapLRN", lambda x: lrn(x, s.N, Response(s.alpha, s.beta, s.K), "cross", None)
    ),
    "MapLRN": lambda s: nn.MapLRN(s.N, s.alpha, s.beta, s.K),
    "LCN": lambda s: nn.LCN(s.N, s.alpha, s.beta, s.K, s.includePad),
    "SubtractMean": lambda s: nn.SubtractMean(s.size, s.includePad),
    "Dropout": lambda s: nn.Dropout(s.p),
    "Dropout_D": lambda s, rank: nn.Dropout2d(s.p),
    "NoiseInjector": lambda s: nn.NoiseInjector(s.mode, s.noisetype, s.params),
    "Penalty": lambda s: nn.Penalty(s.mode, s.weight),
    "Pad_D": _pad,
    "Upsample_D": _upsample,
    "SpatialTf": lambda s: nn.SpatialTf(s.shape and s.shape[-2:]),
    "Add": lambda s: nn.Add(),
    "Mul": lambda s: nn.Mul(),
    "Concat": lambda s: nn.Concat(s.axis),
    "DepthConcat": lambda s: nn.DepthConcat(),
    "ToList": lambda s: Apply("ToList", to_list),
    "Replicate": lambda s: nn.Replicate(s.times),
    "Split": lambda s: nn.Split(s.axis, s.sections),
    "Sum": lambda s: Apply("Sum", lambda x: weighted_sum(x, s.axis) if s.useWeights else x.sum(s.axis)),
    "Identity": lambda s: nn.Identity(),
    "Flatten": lambda s: nn.Flatten(),
    "Reshape": lambda s: Apply(
        "Reshape", lambda x: x.reshape([n or x.shape[axis] for axis, n in enumerate(s.shape)])
    ),
    "Tile": lambda s: Apply(
        "Tile", lambda x: tile(x, [s.times if axis == s.axis else 1 for axis in range(x.ndim)])
    ),
    "Transpose": lambda s: Apply("Transpose", lambda x: x.transpose(s.axes)),
    "MoveAxis": lambda s: Apply("MoveAxis", lambda x: _moved(x, s.src, s.dst)),
    "SwapAxes": lambda s: Apply("SwapAxes", lambda x: x.swapaxes(s.axis1, s.axis2)),
    "MulAddConst": lambda s: Apply("MulAddConst", lambda x: x * s.a + s.b),
    "Cast": lambda s: Apply("Cast", lambda x: x.astype(s.outtype)),
}
_OLD_DEFAULTS = {"postpad": 0, "dilation": 1, "groups": 1}  # of arguments that later releases added
_WIDTHS = "insize", "outsize", "inmaps", "outmaps", "vocabulary", "embsize", "maps", "numOfMaps", "hsize"


def _weights_in(scheme: dict[str, Any], rank: int = 1) -> int:
    """Roughly, to see whether the file can hold them before room is made."""
    count: int = math.prod(scheme[name] for name in _WIDTHS if isinstance(scheme.get(name), int))
    groups = max(scheme["groups"] or 1, 1)
    if "hsize" in scheme:
        return int(max(count + scheme["hsize"] ** 2, 1000) * scheme["layers"])
    if "inmaps" in scheme:
        size = scheme["size"]
        return int(count * (size**rank if isinstance(size, int) else math.prod(map(int, size))) // groups)
    return max(count * int(groups), scheme["size"] if isinstance(scheme.get("size"), int) else 0)


class _Builder:
    def __init__(self, path: Path) -> None:
        self.unsupported: list[str] = []
        self._path, self._claimed = path, 0

    def build(self, blueprint: Any, path: str) -> Any:
        kind, scheme = blueprint["classname"], blueprint["scheme"]
        if kind in ("Sequential", "Parallel", "Graph"):
            return self._container(kind, blueprint, path)
        rank = re.search(r"(\d)D$", kind)
        builder = _LAYERS.get(re.sub(r"\dD$", "_D", kind))
        settings = [
            f"{name}={scheme[name]}" for name, usual in _REFUSED.items() if scheme.get(name, usual) != usual
        ]
        if builder is None or settings:
            self.unsupported.append(f"{' with '.join([kind, *settings])} ({path or 'the root'})")
            return nn.Identity()
        scheme, ranks = _OLD_DEFAULTS | scheme, [int(rank[1])] if rank else []
        self._claimed += _weights_in(scheme, *ranks)
        expect_room(self._path, 4 * self._claimed)
        return builder(SimpleNamespace(**scheme), *ranks)

    def _container(self, kind: str, blueprint: Any, path: str) -> nn.Module:
        order = graph = blueprint["graph"]
        if kind == "Graph":
            parents = {name: [parent for parent, _ in own] for name, own in graph.items()}
            order = list(graphlib.TopologicalSorter(parents).static_order())
        children = {
            child_name(name): self.build(blueprint["modules"][name], f"{path}.{name}".lstrip("."))
            for name in order
        }
        if len(children) != len(order):
            raise ValueError(f"the names {order} cannot be told apart")
        if kind != "Graph":
            return nn.Sequential(children) if kind == "Sequential" else nn.Parallel(children)
        wires = {
            child_name(name): [(child_name(parent), slots) for parent, slots in graph[name]] for name in order
        }
        return Wired(
            children, wires, *([*map(child_name, blueprint[ends])] for ends in ("inputs", "outputs"))
        )


def rebuild(checkpoint: Checkpoint) -> nn.Module:
    if checkpoint.blueprint is None:
        raise FormatError(f"{checkpoint.path} has no blueprint: build the net, and call load_hdf(path, net)")
    builder = _Builder(checkpoint.path)
    try:
        net: nn.Module = builder.build(checkpoint.blueprint, "")
    except FormatError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        ArithmeticError,
        MemoryError,
    ) as error:
        raise FormatError(f"the blueprint of {checkpoint.path} is damaged: {error!r}") from error
    if builder.unsupported:
        raise FormatError(
            f"the blueprint of {checkpoint.path} does not hold enough to rebuild, or puzzlelib lacks, "
            f"{', '.join(builder.unsupported)}: build the net, and call load_hdf(path, net)"
        )
    return net
