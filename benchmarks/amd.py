"""Compiling our programs to AMD machine code, with Debian's clang-19 and rocm-device-libs, and reading it."""

import functools
import itertools
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from puzzlelib.checks.dry_run import gpu_target
from puzzlelib.opencl.families import matrix_of_amd

CLANG = "clang-19"
FAMILIES = {
    "gfx803": "gcn",
    "gfx906": "gcn",
    "gfx90a": "cdna",
    "gfx1030": "rdna",
    "gfx1100": "rdna",
    "gfx1201": "rdna",
}

_VECTOR = re.compile(r"\s+(v_|ds_|global_|flat_|buffer_|scratch_)")
_LOAD = re.compile(r"\s+(global|flat)_load")
_SCRATCH = re.compile(r"\s(buffer|scratch)_(load|store)|src_private_base|flat_scratch")
_WAIT = re.compile(r"\s+(s_waitcnt .*vmcnt|s_wait_loadcnt)")
_FMA = re.compile(r"\s+v_(dual_|pk_)?(fmac?|mac|mad)_f32")


class Resources(NamedTuple):
    vgprs: int
    scratch: int  # bytes for each work-item
    local: int  # bytes for each group
    occupancy: int  # wavefronts on one SIMD
    fma_share: float  # of the vector instructions in the loop with the most FMAs, rare branches included
    stalls: int  # waits for global memory between that loop's first load and its first FMA after it
    calls: int  # of functions that were not inlined, whose needs the other figures would miss


def target_for(chip):
    """As under AMD's runtime. gfx803 stands for its older compilers, which get no shuffles."""
    shuffles = "none" if chip == "gfx803" else "amd"
    return gpu_target(FAMILIES[chip])._replace(shuffles=shuffles, matrix=matrix_of_amd(chip))


@functools.cache
def _libraries(chip):
    """Linked by hand, since Debian's have no file that names the newest chips: those borrow gfx1030's."""
    folder = next(Path("/usr/lib").glob("**/amdgcn/bitcode/ocml.bc")).parent
    own = f"oclc_isa_version_{chip[3:]}"
    names = [
        *("opencl", "ocml", "ockl", "oclc_abi_version_400"),
        own if (folder / f"{own}.bc").exists() else "oclc_isa_version_1030",
        f"oclc_wavefrontsize64_{'off' if FAMILIES[chip] == 'rdna' else 'on'}",
        *(
            f"oclc_{option}_off"
            for option in ("daz_opt", "unsafe_math", "finite_only", "correctly_rounded_sqrt")
        ),
    ]
    return [
        word
        for name in names
        for word in ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", f"{folder}/{name}.bc")
    ]


def assembly(source, chip):
    command = [
        CLANG,
        "-x",
        "cl",
        "-cl-std=CL1.2",
        "-target",
        "amdgcn-amd-amdhsa",
        f"-mcpu={chip}",
        "-O3",
        "-S",
    ]
    command += ["-mcode-object-version=4", "-nogpulib", *_libraries(chip), "-o", "-", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"clang failed for {chip}:\n{result.stderr}")
    return result.stdout


def resources(source, chip):
    """Those of each kernel in the program, by name."""
    listing, found = assembly(source, chip), {}
    for name in re.findall(r"\.amdhsa_kernel (\w+)", listing):
        text = listing[listing.index(f"\n{name}:") :]
        code = text[: text.index(".amdhsa_kernel")]
        loop = _hottest_loop(code)
        fields = "NumVgprs", "ScratchSize", "LDSByteSize", "Occupancy"
        figures = (int(re.search(rf"; {field}: (\d+)", text)[1]) for field in fields)
        needs = Resources(*figures, _fma_share(loop), _stalls(loop), code.count("s_swappc"))
        # Slots may stay reserved for scalars that were spilled to vector registers after all.
        found[name] = needs if _SCRATCH.search(code) else needs._replace(scratch=0)
    return found


def _hottest_loop(code):
    """The instructions of the loop with the most FMAs, from its header on."""
    loops, headers, loop = defaultdict(list), {}, None
    for line in code.splitlines():
        if block := re.match(r"\.L(BB\d+_\d+):|; %bb\.", line):
            header = re.search(r"in Loop: Header=(\w+)", line)
            loop = header[1] if header else block[1] if "Loop Header" in line else None
            if loop and not header:
                headers[loop] = len(loops[loop])
        elif loop:
            loops[loop].append(line)
    name = max(loops, key=lambda name: sum(bool(_FMA.match(line)) for line in loops[name]), default=None)
    start = headers.get(name, 0)
    return loops[name][start:] + loops[name][:start]


def _fma_share(loop):
    return sum(bool(_FMA.match(line)) for line in loop) / max(
        1, sum(bool(_VECTOR.match(line)) for line in loop)
    )


def _stalls(loop):
    after_load = itertools.dropwhile(lambda line: not _LOAD.match(line), loop)
    return sum(
        bool(_WAIT.match(line)) for line in itertools.takewhile(lambda line: not _FMA.match(line), after_load)
    )
