"""Making "cuda" mean our device, for `python -m puzzlelib.pytorch`.

Only the calls that take a device are wrapped, so operators cost what they did. `torch.device("cuda")` stays
what it is until one of those gets it. PyTorch itself is told that there is no CUDA.
"""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from multiprocessing import spawn
from typing import Any

import torch
from torch.jit._builtins import _find_builtin, _register_builtin
from torch.utils import _device as default_device

from ..errors import DeviceError
from .device import DEVICE, NAME, module
from .pinning import allocating_pinned
from .replacing import around, look_alike

_FACTORIES = "empty_like zeros_like ones_like full_like rand_like randn_like randint_like normal"
_METHODS = "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros"
_TENSOR_TYPES = "Float Double Half BFloat16 Long Int Short Char Byte Bool"
_ALIASES = {
    "init": "synchronize",
    "ipc_collect": "empty_cache",
    "reset_max_memory_allocated": "reset_peak_memory_stats",
    "reset_max_memory_cached": "reset_peak_memory_stats",
    "memory_cached": "memory_reserved",
    "max_memory_cached": "max_memory_reserved",
}


def translated(device: Any) -> Any:
    """Anything but a device of CUDA stays. torchrun gives each rank an index, which is that of its own."""
    if type(device) is int:
        index = device
    elif isinstance(device, str) and device.partition(":")[0] == "cuda":
        index = torch.device(device).index
    elif isinstance(device, torch.device) and device.type in ("cuda", NAME):
        index = device.index
    else:
        return device
    return DEVICE if not index or str(index) == os.environ.get("LOCAL_RANK") else torch.device(NAME, index)


def _translated_type(kind: Any) -> Any:
    return NAME if isinstance(kind, str) and kind.partition(":")[0] == "cuda" else kind


def _translating(function: Any, place: int | None = None, name: str = "device", how: Any = translated) -> Any:
    """The argument is at `place`, or has that `name`."""

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if name in kwargs:
            kwargs[name] = how(kwargs[name])
        elif place is not None and place < len(args):
            args = (*args[:place], how(args[place]), *args[place + 1 :])
        if kwargs.get("pin_memory"):
            with allocating_pinned():
                return function(*args, **kwargs)
        return function(*args, **kwargs)

    call.__qualname__ = call.__qualname__.removeprefix("_VariableFunctionsClass.")  # for pickle
    return _scripted_as(function, call)


def _scripted_as(original: Any, function: Any) -> Any:
    """TorchScript knows PyTorch's functions by their identity."""
    if operator := _find_builtin(original):
        _register_builtin(function, operator)
    return function


def _translate(owner: Any, attribute: str, *where: Any) -> None:
    setattr(owner, attribute, _translating(getattr(owner, attribute), *where))


def _but_for_pytorch(ours: Any, theirs: Any) -> Callable[..., Any]:
    @functools.wraps(ours)
    def call(*args: Any, **kwargs: Any) -> Any:
        is_pytorch = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] == "torch"
        return (theirs if is_pytorch else ours)(*args, **kwargs)

    return call


def _cover_tensors() -> None:
    constructors = default_device._device_constructors()  # which from now on are the originals
    for owner in torch, torch.fft:
        for name, each in list(vars(owner).items()):
            if name in _FACTORIES.split() or (inspect.isbuiltin(each) and each in constructors):
                _translate(owner, name)
    for name in _METHODS.split():
        _translate(torch.Tensor, name)
    _translate(torch.Tensor, "to", 1)
    _translate(default_device.DeviceContext, "__init__", 1)
    torch.Generator = look_alike(torch._C.Generator, _translating(torch.Generator, 0))
    torch.Event = look_alike(torch._C.Event, _translating(torch.Event, 0))
    torch.Stream = look_alike(torch._C.Stream, _translating(torch.Stream, 0))

    def cuda(x: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
        return x.to(DEVICE if device is None else device, non_blocking=non_blocking, **options)

    def is_cuda(x: Any) -> bool:
        """To the program it is. A library would call CUDA's kernels."""
        caller = sys._getframe(1)
        is_library = any(each in caller.f_code.co_filename for each in ("site-packages", "dist-packages"))
        is_inner = caller.f_globals.get("__name__", "").partition(".")[0] in ("torch", "puzzlelib")
        return bool(x.device.type == NAME and not (is_library or is_inner))

    torch.Tensor.cuda, torch.Tensor.is_cuda = cuda, property(is_cuda)


def _cover_tensor_types() -> None:
    """torch.cuda.FloatTensor and its siblings."""

    class TensorType(type):
        on_host: Any

        def __call__(cls, *args: Any) -> Any:
            return cls.on_host(*(x.cpu() if torch.is_tensor(x) else x for x in args)).to(DEVICE)

        def __instancecheck__(cls, x: Any) -> bool:
            return bool(torch.is_tensor(x) and x.device == DEVICE and x.dtype == cls.on_host.dtype)

    dtypes: dict[Any, Any] = {}
    for name in (f"{each}Tensor" for each in _TENSOR_TYPES.split()):
        on_host = getattr(torch, name)
        kind = TensorType(name, (), {"on_host": on_host, "dtype": on_host.dtype, "__module__": "torch.cuda"})
        setattr(torch.cuda, name, kind)
        dtypes[kind] = dtypes[f"torch.cuda.{name}"] = on_host.dtype

    @around(torch.Tensor, "type")
    def _(original: Any, x: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if dtype in dtypes:
            return x.to(DEVICE, dtypes[dtype], *args, **kwargs)
        return original(x, dtype, *args, **kwargs)


def _cover_module() -> None:
    offered = {name: each for name, each in vars(module).items() if not name.startswith("_")}
    offered |= {alias: offered[name] for alias, name in _ALIASES.items()}
    offered |= {name: _translating(offered[name], 0) for name in ("set_device", "device")}
    offered["get_device_capability"] = lambda device=None: (0, 0)
    offered["memory_summary"] = lambda device=None, abbreviated=False: str(module.memory_stats())
    for name, to_pytorch in ("is_available", False), ("is_initialized", False), ("device_count", 0):
        offered[name] = _but_for_pytorch(offered[name], lambda answer=to_pytorch: answer)
    for owner in torch.cuda, torch.cuda.random, torch.cuda.memory:
        for name in offered.keys() & vars(owner).keys():
            setattr(owner, name, offered[name])
    for name in "range_push", "range_pop", "mark":  # labels for NVIDIA's profiler
        setattr(torch.cuda.nvtx, name, lambda *_: 0)
    _translate(torch.accelerator, "set_device_index", 0)

    def refuse() -> None:
        raise DeviceError(f'this call needs CUDA itself. If it takes a device, give it "{NAME}"')

    torch.cuda._lazy_init = refuse


def _cover_autocast() -> None:
    _translate(torch.autocast, "__init__", 1, "device_type", _translated_type)
    for name in "custom_fwd", "custom_bwd":
        _translate(torch.amp, name, None, "device_type", _translated_type)

    @around(torch.amp.GradScaler, "__init__")
    def _(original: Any, scaler: Any, device: Any = "cuda", *args: Any, **kwargs: Any) -> None:
        original(scaler, _translated_type(str(device)), *args, **kwargs)

    def replace(name: str, question: Any) -> None:
        @functools.wraps(original := getattr(torch, name))
        def ask(device_type: str = "cuda") -> Any:
            return question(_translated_type(device_type))

        setattr(torch, name, _scripted_as(original, _but_for_pytorch(ask, original)))

    replace("is_autocast_enabled", torch.is_autocast_enabled)
    replace("get_autocast_gpu_dtype", torch.get_autocast_dtype)
    replace("get_autocast_dtype", torch.get_autocast_dtype)


def _cover_files() -> None:
    """A file says "cuda", as the program would have written it."""

    def tag(storage: Any) -> str | None:
        return "cuda:0" if storage.device.type == NAME else None

    def restore(storage: Any, location: str) -> Any:
        return storage.to(device=DEVICE) if _translated_type(location) == NAME else None

    torch.serialization.register_package(15, tag, restore)  # ahead of CUDA's
    torch.UntypedStorage.cuda = lambda storage, device=None, non_blocking=False: storage.to(
        device=translated(device or 0)
    )
    _translate(torch.jit, "load", 1, "map_location")


def _cover_distributed() -> None:
    def over_gloo(backend: Any) -> Any:
        return "gloo" if "nccl" in str(backend).lower() else backend

    for owner in torch.distributed, torch.distributed.distributed_c10d:
        _translate(owner, "init_process_group", 0, "backend", over_gloo)
        _translate(owner, "init_process_group", None, "device_id", lambda _: None)
        _translate(owner, "new_group", 2, "backend", over_gloo)
        _translate(owner, "barrier", 2, "device_ids", lambda _: None)
    parallel = torch.nn.parallel.DistributedDataParallel
    _translate(parallel, "__init__", 2, "device_ids", lambda ids: ids and list(map(translated, ids)))
    _translate(parallel, "__init__", 3, "output_device")


def _cover_compiling() -> None:
    @around(torch, "compile")
    def _(original: Any, *args: Any, backend: Any = None, **settings: Any) -> Any:
        if backend in (None, "inductor"):  # which has no code for our device
            from .compiling import backend  # only now, since it imports Dynamo

            settings |= {"mode": None, "options": None}  # these tune Inductor
        return original(*args, backend=backend, **settings)


class _InChild:
    def __reduce__(self) -> Any:
        return stand_in_for_cuda, ()


@functools.cache
def stand_in_for_cuda() -> None:
    _cover_tensors()
    _cover_tensor_types()
    _cover_module()
    _cover_autocast()
    _cover_files()
    _cover_compiling()
    if torch.distributed.is_available():
        _cover_distributed()

    @around(spawn, "get_preparation_data")
    def _(original: Any, name: str) -> Any:
        """A process that is not forked unpickles this before it imports the script again."""
        return original(name) | {NAME: _InChild()}
