"""Assembling a program from .cl files."""

import functools
import re
from pathlib import Path
from typing import Any

from ...opencl import Kernel, Target
from ...opencl.dtypes import C_NAMES, NARROW_FLOATS, DType, compute_dtype
from ...opencl.faults import FAULT, FAULT_KINDS
from .grids import group_size
from .matrix import matrix_for

_FOLDER = Path(__file__).parents[1]
_INCLUDE = re.compile(r'#include "(.+)"')
_SHORTS = re.compile(r"\b(short|bf16)\b")


class Generated(str):
    """OpenCL C, where the name of a file could stand."""


def _text(part: str) -> str:
    return f'#line 1 "generated"\n{part}' if isinstance(part, Generated) else _read(part)


@functools.cache
def _read(name: str) -> str:
    """A .cl file with its includes written out, so that the compiler needs no path and the cache sees all."""
    lines = [f'#line 1 "{name}"']
    for number, line in enumerate((_FOLDER / name).read_text(encoding="utf-8").splitlines(), start=1):
        included = _INCLUDE.match(line)
        lines.append(f'{_read(included[1])}\n#line {number + 1} "{name}"' if included else line)
    return "\n".join(lines)


def make_kernel(
    target: Target,
    files: tuple[str, ...],
    function: str,
    dtype: DType,
    *,
    vec_size: int,
    group: int | None = None,
    label: str | None = None,
    **definitions: Any,
) -> Kernel:
    """A kernel of the program that `files` make up, with the definitions that include/common.cl lists."""
    real, group = compute_dtype(dtype), group or group_size(target)
    definitions |= {
        "T": C_NAMES[dtype],
        "T_IS_NARROW": dtype in NARROW_FLOATS,
        "real": C_NAMES[real],
        "REAL_BYTES": real.itemsize,
        "FLOATING": real.kind == "f",
        "VEC_SIZE": vec_size,
        "GROUP": group,
        "GPU": target.is_gpu,
    }
    own = "\n".join(map(_text, files))
    definitions |= _for_headers(target, dtype, own)
    header = [f"#define {name}{_macro_body(value)}" for name, value in definitions.items()]
    shorts = ["include/shorts.cl"] if any(map(_SHORTS.search, header)) else []
    texts = map(_text, ("include/common.cl", "include/vector.cl", *shorts))
    source = "\n".join([*header, *texts, own, ""])
    return Kernel(_interned(source), function, group, label or function)


def _for_headers(target: Target, dtype: DType, text: str) -> dict[str, Any]:
    """What only the programs that include some header need. The others stay the same for every Target."""
    definitions: dict[str, Any] = {}
    if "include/fault.cl" in text:
        fields = (f"{C_NAMES[FAULT[name]]} {name};" for name in FAULT.names or ())
        definitions |= {"FAULT_KINDS": ", ".join(FAULT_KINDS), "FAULT_FIELDS": " ".join(fields)}
    if target.is_gpu and target.shuffles != "none" and "include/shuffles.cl" in text:
        definitions |= {f"{target.shuffles.upper()}_SHUFFLES": 1, "SUB_GROUP": target.sub_group}
    if (matrix := matrix_for(target, dtype)) and ("include/matrix.cl" in text or "include/dot2.cl" in text):
        definitions |= matrix.definitions()
    return definitions


def _macro_body(value: str | int) -> str:
    """Text that starts with "(X) " makes a macro with that parameter."""
    if isinstance(value, str):
        return value if value.startswith("(X) ") else f" {value}"
    return f" {int(value)}"


@functools.cache
def _interned(source: str) -> str:
    """One object for equal sources, which then compare by identity and are held once."""
    return source
