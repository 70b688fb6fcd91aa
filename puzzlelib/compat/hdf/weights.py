"""From the original's variables to our parameters: other names, and for some another layout."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import modules as nn
from ...errors import ArgumentError
from ...kernels.recurrent.stack import WEIGHT_NAMES
from .blueprint import child_name
from .checkpoint import Checkpoint, Variable

_NAMES = {"W": "weight", "b": "bias", "scale": "weight", "bias": "bias", "slopes": "weight"}
_NAMES |= {"mean": "running_mean", "var": "running_var"}
_NEUTRAL = {"scale": 1, "bias": 0}  # what a norm without `affine` has saved
_RECURRENT = nn.RNN, nn.GRU, nn.LSTM
_MIOPEN_GATES = {4: [0, 1, 3, 2], 3: [1, 0, 2], 1: [0]}  # where ours are among its gates. cuDNN has our order


def fill(net: nn.Module, checkpoint: Checkpoint, rnn_order: str | None, ties: bool) -> None:
    """With `ties`, layers that share a variable in the file are made to share a Parameter."""
    state, owners = {}, dict[Any, Any]()
    schemes = dict(_schemes(checkpoint.blueprint, ""))
    for path, layer, name in _matched(net, checkpoint):
        for own, variable, values in _converted(layer, checkpoint.layers[name], schemes.get(name), rnn_order):
            state[f"{path}.{own}".lstrip(".")] = values
            if ties and variable.number is not None and hasattr(layer, own):
                first, first_values = owners.setdefault((variable.number, own), (getattr(layer, own), values))
                if np.array_equal(first_values, values, equal_nan=True):
                    setattr(layer, own, first)
                else:
                    warnings.warn(
                        f"{name} shares its {own} in transposed form, and now has a copy", stacklevel=3
                    )
    net.load_state_dict(state)


def _schemes(blueprint: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(blueprint, dict) and isinstance(blueprint.get("scheme"), dict):
        yield path, blueprint["scheme"]
        children = blueprint.get("modules")
        for name, child in children.items() if isinstance(children, dict) else ():
            yield from _schemes(child, f"{path}.{name}".lstrip("."))


def _matched(net: nn.Module, checkpoint: Checkpoint) -> list[tuple[str, nn.Module, str]]:
    """Each layer with weights: its path, itself, and its name in the file."""
    ours = [
        (path, layer)
        for path, layer in net._walk_modules()
        if any("." not in key for key in layer._stored_tensors())
    ]
    names = list(checkpoint.layers)

    def spelling(path: str, is_short: bool) -> str:
        """Saving with assumeUniqueNames keeps only the last part."""
        parts = path.removesuffix("stack").rstrip(".").split(".")
        return "_".join(child_name(part).rstrip("_") for part in (parts[-1:] if is_short else parts))

    theirs = {spelling(name, False): name for name in names}
    are_distinct = len(theirs) == len(names)
    for is_short in False, True:
        if are_distinct and sorted(spelling(path, is_short) for path, _ in ours) == sorted(theirs):
            return [(path, layer, theirs[spelling(path, is_short)]) for path, layer in ours]
    # Variables are numbered layer by layer, which tells the order unless some are shared.
    numbers = {
        name: [each.number for each in own.values() if each.number is not None]
        for name, own in checkpoint.layers.items()
    }
    every = [number for own in numbers.values() for number in own]
    names.sort(key=lambda name: min(numbers[name], default=math.inf))
    if len(ours) != len(names) or len(set(every)) != len(every):
        raise ArgumentError(
            f"{checkpoint.path} does not fit this net, which is unchanged. It has weights for "
            f"{_listing(names)}, and the net for {_listing([path for path, _ in ours])}"
        )
    # Names that agree are kept, unless they are only numbers, which shift when a layer is left out.
    paths = [spelling(path, False) for path, _ in ours]
    same = {
        each: theirs[each] for each in paths if each in theirs and not each.rpartition("_")[2].isdecimal()
    }
    others = (name for name in names if name not in same.values())
    return [(*pair, same.get(path) or next(others)) for pair, path in zip(ours, paths, strict=True)]


def _listing(names: list[str]) -> str:
    return f"{len(names)} layers ({', '.join(names[:8])}{', ...' * (len(names) > 8)})"


def _converted(
    layer: Any, variables: dict[str, Variable], scheme: Any, rnn_order: str | None
) -> Iterator[tuple[str, Variable, Any]]:
    for name, variable in variables.items():
        values, own = variable.values, _NAMES.get(name, name)
        tensor = getattr(layer, own, None)
        if isinstance(layer, _RECURRENT) and name == "W":
            yield from ((key, variable, each) for key, each in _recurrent(layer, values, rnn_order))
        elif tensor is not None:
            if name == "W" and isinstance(layer, nn.Linear | nn.GroupLinear) and values.ndim == tensor.ndim:
                values = _matrices(layer, values, scheme)
            is_padded = np.squeeze(values).shape == tuple(size for size in tensor.shape if size != 1)
            is_turned = name == "W" and values.ndim == tensor.ndim  # a 1×7 kernel is no 7×1 one
            yield own, variable, values.reshape(tensor.shape) if is_padded and not is_turned else values
        elif not (name in _NEUTRAL and (values == _NEUTRAL[name]).all()):
            yield own, variable, values  # which is reported as unexpected


def _matrices(layer: Any, values: NDArray[Any], scheme: Any) -> NDArray[Any]:
    """They are (in, out) unless the layer was told otherwise. Without a blueprint, only their shape tells."""
    is_out_in = values.shape[-2:] != (layer.in_features, layer.out_features)
    if scheme is not None:
        is_out_in = bool(scheme.get("transpose") or scheme.get("transpW"))
    return values if is_out_in == isinstance(layer, nn.Linear) else values.swapaxes(-1, -2)


def _recurrent(layer: Any, flat: NDArray[Any], order: str | None) -> Iterator[tuple[str, NDArray[Any]]]:
    if order is None:
        raise ArgumentError(
            "the file has recurrent weights, and does not say how they are ordered: pass rnn_order='cudnn' "
            "if it was saved with PuzzleLib's CUDA back end, or 'miopen' with its OpenCL or HIP one"
        )
    sides = ("", "_reverse")[: 1 + layer.bidirectional]
    names = []
    for kinds in WEIGHT_NAMES[:2], WEIGHT_NAMES[2:]:
        pairs = [(kind, side) for kind in kinds for side in sides]
        pairs = pairs if order == "miopen" else sorted(pairs, key=lambda pair: pair[1])
        names += [f"{kind}_l{number}{side}" for number in range(layer.num_layers) for kind, side in pairs]
    shapes = [getattr(layer, name).shape for name in names if hasattr(layer, name)]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    if len(shapes) != len(names) or ends[-1] != flat.size:
        raise ArgumentError(f"the file has {flat.size} recurrent weights, and {layer!r} has {ends[-1]}")
    for name, shape, values in zip(names, shapes, np.split(flat.reshape(-1), ends[:-1]), strict=True):
        gates = values.reshape(shape[0] // layer.hidden_size, -1)
        yield name, (gates[_MIOPEN_GATES[len(gates)]] if order == "miopen" else gates).reshape(shape)
