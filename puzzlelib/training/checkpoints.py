"""Everything that a run needs to go on, in one safetensors file. docs/formats.md has the format."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError, DTypeError, FormatError, NonFiniteError, PuzzleError
from ..files import expect_version
from ..kernels.pointwise.random import Stream, continue_from, upcoming_stream
from ..kernels.updates.loss_scale import LossScale
from ..modules import Module
from ..modules.state import checked_load
from ..modules.summary import driver_of
from ..opencl import to_device
from ..optim.lr_scheduler.base import schedules_of
from ..optim.swa_utils import averages_of
from ..storage import container
from .stepping import Stepper

_VERSION_KEY, _STATE_KEY = "puzzlelib_checkpoint", "state"
_VERSION = 1

State = dict[str, Any]


def finite_state(net: Module) -> State:
    """Bad weights or statistics must not replace good ones. Other buffers may be masks of infinities."""
    state = net.state_dict()
    for name, _ in net.named_parameters():
        if not np.isfinite(state[name]).all():
            raise NonFiniteError(f"the last update left NaN or infinity in {name}. Try a lower learning rate")
    for name, array in state.items():
        if name.rpartition(".")[2] in ("running_mean", "running_var") and not np.isfinite(array).all():
            raise NonFiniteError(f"a batch left NaN or infinity in {name}. Check the scale of the data")
    return state


def _kinds(stepper: Stepper) -> list[str]:
    return [type(each).__name__ for each in (stepper.optimizer, *schedules_of(stepper.optimizer))]


def expect_savable(stepper: Stepper) -> None:
    """Users' own optimizers and schedulers may hold anything."""
    _encoded(stepper.optimizer._snapshot(), "optimizer", {})
    _encoded([each.state_dict() for each in schedules_of(stepper.optimizer)], "schedules", {})


def capture(stepper: Stepper) -> State:
    return {
        "net": finite_state(stepper.net),
        "cost": stepper.cost.state_dict() if isinstance(stepper.cost, Module) else {},
        "kinds": _kinds(stepper),
        "optimizer": stepper.optimizer._snapshot(),
        "schedules": [each.state_dict() for each in schedules_of(stepper.optimizer)],
        "averages": [each.state_dict() for each in averages_of(stepper.net)],
        "loss_scale": stepper.scale and stepper.scale.state.get(),
        "random": tuple(upcoming_stream()),
        "shared_updates": stepper.shared_updates,
    }


def restore(stepper: Stepper, state: State) -> None:
    """If it does not fit, nothing is changed."""
    schedules = schedules_of(stepper.optimizer)
    if _kinds(stepper) != state["kinds"]:
        raise ArgumentError(
            f"the checkpoint is of {' with '.join(state['kinds'])}, and this is "
            f"{' with '.join(_kinds(stepper))}: make them as in the run that saved it"
        )
    for schedule, saved in zip(schedules, state["schedules"], strict=True):
        schedule._check_saved(saved)
    averages, saved_averages = averages_of(stepper.net), state.get("averages", [])
    if len(averages) < len(saved_averages):
        raise ArgumentError(
            f"the checkpoint has {len(saved_averages)} AveragedModel of the net, and this run has "
            f"{len(averages)}: make them before fit, as in the run that saved it"
        )
    stream, scale = Stream(*map(int, state["random"])), None
    shared_updates = abs(int(state["shared_updates"]))
    if state["loss_scale"] is not None:
        scale = LossScale(
            to_device(state["loss_scale"].reshape(5), np.float32, driver=driver_of(stepper.net))
        )
    modules: Any = [(stepper.net, state["net"]), (stepper.cost, state["cost"])]
    modules += zip(averages, saved_averages, strict=False)
    steps = [
        checked_load(each._stored_tensors(), saved) for each, saved in modules if isinstance(each, Module)
    ]
    stepper.optimizer._restore(state["optimizer"], scale)
    for step in steps:
        step()
    for schedule, saved in zip(schedules, state["schedules"], strict=True):
        schedule.load_state_dict(saved)
    stepper.scale = scale if stepper.passes.scales_loss else None
    stepper.shared_updates = shared_updates
    continue_from(stream)


def write(path: Path, state: State) -> None:
    arrays: dict[str, NDArray[Any]] = {}
    text = json.dumps(_encoded(state, "", arrays))
    container.write(path, arrays, {_VERSION_KEY: str(_VERSION), _STATE_KEY: text})


def read(path: Path) -> State:
    with container.reading(path) as reader:
        metadata = reader.metadata()
        version = metadata.get(_VERSION_KEY)
        if version is None:
            raise FormatError(f"{path} is not a checkpoint. Weights alone are read by puzzlelib.load")
        expect_version(path, version, _VERSION)
        arrays = reader.arrays()
    try:
        return dict(_decoded(json.loads(metadata[_STATE_KEY]), arrays))
    except PuzzleError:
        raise
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise FormatError(f"the checkpoint {path} is damaged: {error!r}") from None


def _encoded(value: Any, place: str, arrays: dict[str, NDArray[Any]]) -> Any:
    """JSON in which each object says what it stands for. Arrays go aside, named by their place."""
    if isinstance(value, np.ndarray | np.generic):
        arrays[place] = np.asarray(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": place}
    if isinstance(value, dict):
        pairs = [[key, _encoded(each, f"{place}/{key}".lstrip("/"), arrays)] for key, each in value.items()]
        return {"dict": pairs}
    if isinstance(value, list | tuple):
        items = [_encoded(each, f"{place}/{index}", arrays) for index, each in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if not isinstance(value, int | float | str | None):
        raise DTypeError(
            f"a checkpoint holds arrays, numbers and text, and {place} is a {type(value).__name__}"
        )
    return value


def _decoded(value: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    if isinstance(value, list):
        return [_decoded(each, arrays) for each in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "dict":
        return {key: _decoded(each, arrays) for key, each in content}
    if kind == "tuple":
        return tuple(_decoded(content, arrays))
    return arrays[content] if kind == "array" else arrays[content][()]
