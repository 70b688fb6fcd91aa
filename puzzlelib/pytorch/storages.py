"""The methods of a storage whose C++ would ask for an allocator, which Python cannot register, or would read
our addresses. deepcopy, pickle, torch.save and torch.load stand on them."""

from collections.abc import Callable
from typing import Any

import torch

from ..kernels.pointwise.elementwise import assign
from .device import NAME, expect_own, is_ours
from .memory import bytes_of, new_storage

_Base = torch._C.StorageBase


class _Missing:
    """`storage.ours`, where it has none of its own."""

    def __get__(self, storage: Any, owner: Any) -> Any:
        if storage is None or storage.device.type != NAME:
            raise AttributeError("ours")
        raise RuntimeError(
            f"this tensor has no memory on {NAME}: its storage was resized to 0, or made from an address, as "
            "by DLPack or an extension in C++"
        )


torch.UntypedStorage.ours = _Missing()


def _new(cls: Any, *args: Any, **options: Any) -> Any:
    if not is_ours(options.get("device")):
        return _Base.__new__(cls, *args, **options)
    expect_own(options["device"])
    (content,) = args or (0,)
    if isinstance(content, int):
        return new_storage(content)
    return new_storage(len(content)).copy_(torch.UntypedStorage(content))


torch.UntypedStorage.__new__ = staticmethod(_new)


def _method(name: str) -> Callable[[Any], Any]:
    """Decorates that method for the storages of our device."""
    original = getattr(torch.UntypedStorage, name)

    def replace(function: Any) -> Any:
        def method(storage: Any, *args: Any, **kwargs: Any) -> Any:
            return (function if storage.device.type == NAME else original)(storage, *args, **kwargs)

        setattr(torch.UntypedStorage, name, method)
        return function

    return replace


@_method("resize_")
def resize_storage(storage: Any, nbytes: int) -> Any:
    """In place, so that all its views follow."""
    if nbytes < 0:
        raise RuntimeError(f"a storage cannot have {nbytes} bytes")
    if nbytes == storage.nbytes():
        return storage
    other = new_storage(nbytes)
    if kept := min(nbytes, storage.nbytes()):
        assign(bytes_of(other, 0, kept), bytes_of(storage, 0, kept))
    storage._swap_data_ptr_(new_storage(0))  # PyTorch swaps only with a storage of the same size, or of none
    storage._swap_data_ptr_(other)
    storage.ours = other.ours
    if not nbytes:
        del storage.ours  # its tensors keep their shapes, and a kernel would write beyond the buffer
    return storage


_method("resizable")(lambda storage: True)
_method("new")(lambda storage: new_storage(0))
_method("_write_file")(lambda storage, *how: storage.cpu()._write_file(*how))


@_method("to")
def _to(storage: Any, *, device: Any, non_blocking: bool = False) -> Any:
    """Without `non_blocking`, which would ask for pinned memory."""
    return torch._utils._to(storage, torch.device(device))


@_method("_set_from_file")
def _set_from_file(storage: Any, *how: Any) -> Any:
    return storage.copy_(torch.UntypedStorage(storage.nbytes())._set_from_file(*how))


@_method("_byteswap")
def _byteswap(storage: Any, size: int) -> None:
    (host := storage.cpu())._byteswap(size)
    storage.copy_(host)


@_method("__getitem__")
def _byte(storage: Any, index: Any) -> Any:
    if isinstance(index, slice):
        raise NotImplementedError(f"a storage on {NAME} cannot be sliced: slice a tensor")
    return _Base.__getitem__(storage, index)


@_method("__iter__")
def _bytes(storage: Any) -> Any:
    return iter(storage.cpu())


@_method("_share_fd_cpu_")
@_method("_share_filename_cpu_")
def _share(storage: Any) -> None:
    raise RuntimeError(f"processes cannot share a tensor on {NAME}: send its .cpu()")
