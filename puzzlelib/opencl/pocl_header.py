"""PoCL parses a megabyte of declarations for each program, and preprocesses them even to search its cache.

That is a fifth of a build, and half of a warm start. So the embedded PoCL is told that it has read its
header, and each program brings the part that declares the built-ins that it names, with all their overloads.
"""

import functools
import importlib.util
import re
from contextlib import suppress
from pathlib import Path

import pyopencl as cl

from .pocl import is_pocl

SKIP_OPTION = b" -D_OPENCL_H_"

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.S)
_DECLARATION = re.compile(r"[\w ]*__ovld[\w ]* (\w+) ?\(.*\);")
_PASTED = re.compile(r"convert_[a-z]+\d*|v(load|store)(_half)?\d*")  # include/vector.cl makes such names


def with_declarations(device: cl.Device, source: str) -> str | None:
    """None if the device has another compiler."""
    lines = _header() if is_pocl(device) and "PoCL 3.0" in device.platform.version else None
    if not lines:
        return None
    names = {None, *re.findall(r"\w+", source)}
    return "".join([*(text for name, text in lines if name in names), "#line 1\n", source])


@functools.cache
def _header() -> list[tuple[str | None, str]] | None:
    """Each line with the function that it declares, or with None if it is always needed."""
    package = importlib.util.find_spec("pocl_binary_distribution")
    with suppress(OSError):
        if package and package.origin:
            libraries = Path(package.origin).resolve().parent / ".libs"
            folder = libraries / "share" / "pocl" / "include"
            text = (folder / "opencl-c.h").read_text("utf-8").replace("#ifndef _OPENCL_H_", "#if 1")
            text = text.replace('#include "opencl-c-base.h"', (folder / "opencl-c-base.h").read_text("utf-8"))
            return [(_name_in(line), f"{line}\n") for line in _COMMENT.sub("", text).splitlines() if line]
    return None


def _name_in(line: str) -> str | None:
    declared = _DECLARATION.fullmatch(line)
    return declared[1] if declared and not _PASTED.fullmatch(declared[1]) else None
