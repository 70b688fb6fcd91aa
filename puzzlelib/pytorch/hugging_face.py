"""What transformers and safetensors need, since they know devices by a closed list of names."""

import functools
import inspect
import os
import sys
from types import ModuleType
from typing import Any

import safetensors

from .device import DEVICE, NAME, expect_own
from .replacing import after_import, look_alike

# transformers would look on the hub for kernels: it fails on a device that it does not know, or takes CUDA's.
os.environ.setdefault("USE_HUB_KERNELS", "NO")

_their_safe_open = safetensors.safe_open


def _safe_open(filename: Any, framework: str, device: Any = "cpu", *args: Any, **kwargs: Any) -> Any:
    """safetensors has a closed list of names, but hands an index on to PyTorch."""
    if str(device).partition(":")[0] == NAME:
        expect_own(device)
        device = 0
    return _their_safe_open(filename, framework, device, *args, **kwargs)


_our_safe_open = look_alike(_their_safe_open, _safe_open)
for _module in list(sys.modules.values()):  # any may have imported it by name
    if inspect.getattr_static(_module, "safe_open", None) is _their_safe_open:
        vars(_module)["safe_open"] = _our_safe_open


def _let_the_trainer_choose_us(module: ModuleType) -> None:
    """accelerate finds the device by itself. The Trainer would still put its batches on the CPU."""
    arguments = module.TrainingArguments
    their_choice = inspect.getattr_static(arguments, "_setup_devices", None)
    if not isinstance(their_choice, functools.cached_property):  # a later version may need none of this
        return

    def choose(settings: Any) -> Any:
        device, state = their_choice.func(settings), settings.distributed_state
        return DEVICE if device.type == "cpu" and state and state.device.type == NAME else device

    arguments._setup_devices = functools.cached_property(choose)
    arguments._setup_devices.__set_name__(arguments, "_setup_devices")
    vars(module)["is_torch_bf16_gpu_available"] = lambda: True


after_import("transformers.training_args", _let_the_trainer_choose_us)
