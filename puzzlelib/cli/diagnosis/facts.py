"""The records that gathering produces and the rules read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

AMD, NVIDIA, INTEL = 0x1002, 0x10DE, 0x8086  # PCI vendor numbers, which OpenCL uses too
VENDORS = {AMD: "AMD", NVIDIA: "NVIDIA", INTEL: "Intel"}
TIMED_OUT = "did not finish"


class Node(NamedTuple):
    """A file under /dev."""

    path: str
    exists: bool = True
    accessible: bool = True
    group: str | None = None  # whose members may use it; None if no group but root's may
    listed_in_group: bool = False  # /etc/group names the user, whether or not this login has the group


class Gpu(NamedTuple):
    """A GPU on the PCI bus."""

    address: str
    vendor: int
    model: int
    kernel_driver: str | None
    render_node: Node | None


class Folder(NamedTuple):
    path: Path
    writable: bool = True
    executable: bool = True  # False on a file system mounted noexec


@dataclass(frozen=True)
class Machine:
    system: str  # as platform.system() names it
    environ: Mapping[str, str]
    cache: Folder
    pocl_cache: Folder
    gpus: tuple[Gpu, ...] | None = None  # None where the PCI bus cannot be read
    kfd: Node | None = None
    in_container: bool = False
    vector_bits: int | None = None  # of an x86 processor


class Icd(NamedTuple):
    """A file that registers an OpenCL driver with the loader."""

    file: Path
    library: str
    is_read: bool = True
    error: str | None = None  # why the library does not load


@dataclass(frozen=True)
class Loader:
    source: str | None = None  # the folder, ICD file or library that it reads; None outside Linux
    variable: str | None = None  # the environment variable that set `source`
    source_exists: bool = True
    icds: tuple[Icd, ...] = ()


class Device(NamedTuple):
    name: str
    kind: str
    platform: str
    vendor: int
    too_old: bool = False
    emulated: bool = False
    is_pocl: bool = False
    lacks_linker: bool = False
    version: str = ""
    driver_version: str = ""


@dataclass
class Trial:
    """What OpenCL answered. The fields fill in order, as far as the subprocess gets."""

    platforms: list[str] | None = None
    devices: list[Device] = field(default_factory=list)
    default: int | None = None  # the device that is used without PUZZLELIB_DEVICE
    chosen: int | None = None
    processor: str | None = None  # the name that puzzlelib gave PoCL
    verdict_name: str | None = None  # of the file in which a first use keeps its verdict
    checking: str | None = None  # the kernels at which the check of the cores stopped short
    wrong: str | None = None  # what that check found
    vector_bits: int | None = None  # that PoCL compiles for, on x86
    computes: bool = False
    miopen_path: str | None = None
    miopen: str | None = None  # its version and build, once it has opened on the device
    miopen_computes: bool = False
    miopen_error: str | None = None
    error: str | None = None  # raised by puzzlelib
    crash: str | None = None  # how the subprocess ended, if not by itself
    crashing_icds: list[Path] = field(default_factory=list)

    @property
    def timed_out(self) -> bool:
        return (self.crash or "").startswith(TIMED_OUT)

    @property
    def device(self) -> Device | None:
        return None if self.chosen is None else self.devices[self.chosen]


class Facts(NamedTuple):
    machine: Machine
    loader: Loader
    trial: Trial


class Finding(NamedTuple):
    what: str
    fix: str | None = None
    is_problem: bool = True  # else a note


def note(what: str, fix: str | None = None) -> Finding:
    return Finding(what, fix, is_problem=False)
