"""Our signatures and enum values against real copies of miopen.h, listed in PUZZLELIB_MIOPEN_HEADERS."""

import ctypes
import os
import re
from enum import IntEnum
from pathlib import Path

import pytest

from puzzlelib.miopen import api

HEADERS = [path for path in os.environ.get("PUZZLELIB_MIOPEN_HEADERS", "").split(os.pathsep) if path]
SCALARS = {"int": ctypes.c_int, "unsigned int": ctypes.c_uint, "size_t": ctypes.c_size_t}
SCALARS |= {"double": ctypes.c_double, "bool": ctypes.c_bool, "miopenConvAlgoPerf_t": api.ConvAlgoPerf}

pytestmark = pytest.mark.full


@pytest.fixture(params=HEADERS or [None])
def header(request):
    if request.param is None:
        pytest.skip("PUZZLELIB_MIOPEN_HEADERS names no miopen.h")
    text = Path(request.param).read_text(encoding="utf-8")
    return re.sub(r"/\*.*?\*/|//[^\n]*|^#[^\n]*", "", text, flags=re.S | re.M)


def enums_in(header):
    return {
        name: {member: int(value) for member, value in re.findall(r"(\w+)\s*=\s*(\d+)", body)}
        for body, name in re.findall(r"typedef enum\s*\{([^}]*)\}\s*(\w+)", header)
    }


def ctype_of(parameter, enums):
    kind, star, name = re.fullmatch(
        r"(.*?)\s*(\*?)\s*(\w+)", re.sub(r"\bconst\b", "", parameter).strip()
    ).groups()
    if kind == "void" and star:
        return ctypes.POINTER(ctypes.c_float) if re.match("alpha|beta", name) else ctypes.c_void_p
    is_opaque = re.fullmatch(r"miopen(Handle|AcceleratorQueue|\w+Descriptor)_t", kind)
    plain = ctypes.c_void_p if is_opaque else ctypes.c_int if kind in enums else SCALARS[kind]
    return ctypes.POINTER(plain) if star else plain


def test_signatures(header):
    declared = dict(re.findall(r"miopenStatus_t\s+miopen(\w+)\s*\(([^)]*)\)\s*;", header))
    enums = enums_in(header)
    for name, ours in api.SIGNATURES.items():
        assert ours == tuple(ctype_of(each, enums) for each in declared[name].split(",")), name


def test_enums(header):
    enums = enums_in(header)
    newer = {"StatusGpuOperationsSkipped", "StatusVersionMismatch"}
    for ours in (each for each in vars(api).values() if each in IntEnum.__subclasses__()):
        theirs = enums[f"miopen{ours.__name__}_t"]
        for member in ours:
            assert theirs.get(f"miopen{member.name}", member if member.name in newer else None) == member, (
                member
            )
    for which in "Fwd", "BwdData", "BwdWeights":
        for member in api.ConvAlgorithm:
            name = "miopen" + member.name.replace("Algo", f"{which}Algo")
            assert enums[f"miopenConv{which}Algorithm_t"].get(name, member) == member


def test_the_result_of_find(header):
    fields = re.search(
        r"typedef struct\s*\{\s*union\s*\{[^}]*\}\s*;([^}]*)\}\s*miopenConvAlgoPerf_t", header
    )[1]
    assert fields.split() == ["float", "time;", "size_t", "memory;"]
    assert [kind for _, kind in api.ConvAlgoPerf._fields_] == [ctypes.c_int, ctypes.c_float, ctypes.c_size_t]
