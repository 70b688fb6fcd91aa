"""Compiling our programs to AMD machine code, with Debian's clang-19 and rocm-device-libs, and reading it."""

import functools
import itertools
import re
import subprocess
from collections import defaultdict
from pathlib import Path

from benchmarks.machine_code import Resources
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

_VECTOR = re.compile(r"v_|ds_|global_|flat_|(buffer|scratch)_(load|store)")
_LOAD = re.compile(r"(?:global|flat)_load_(\w+)")
_SCRATCH = re.compile(r"\s(buffer|scratch)_(load|store)|src_private_base|flat_scratch")
_WAIT = re.compile(r"s_waitcnt .*vmcnt|s_wait_loadcnt")
_FMA = re.compile(r"\bv_(?:dual_|pk_)?(?:fmac?|fma_mix|mac|mad|dot2c?|dot2acc)_f32")
_MMA = re.compile(r"v_(wmma|mfma)_")
_LOAD_BYTES = {"x4|b128": 16, "x3|b96": 12, "x2|b64": 8, "byte|8$": 1, "short|16": 2, "": 4}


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
        vgprs, scratch, local, occupancy = figures
        group = int(re.search(rf"flat_workgroup_size: (\d+)\n\s+\.name: +{name}\n", listing)[1])
        # Half of RDNA's work-group processor is a compute unit.
        simds, lanes = (2, 32) if FAMILIES[chip] == "rdna" else (4, 64)
        found[name] = Resources(
            vgprs,
            # Slots may stay reserved for scalars that were spilled to vector registers after all.
            scratch if _SCRATCH.search(code) else 0,
            local,
            occupancy,
            _fma_share(list(filter(_VECTOR.match, loop))),
            _stalls(loop),
            code.count("s_swappc"),
            min(occupancy * simds // -(-group // lanes), (64 << 10) // max(local, 1)),
            tuple(_load_bytes(load[1]) for load in map(_LOAD.match, loop) if load),
            sum(bool(_MMA.match(line)) for line in loop),
            loop,
            _fma_share(loop),
        )
    return found


def _load_bytes(kind):
    return next(count for pattern, count in _LOAD_BYTES.items() if re.search(pattern, kind))


def _arithmetic(line):
    return len(_FMA.findall(line)) + 64 * bool(_MMA.match(line))


def _hottest_loop(code):
    """The instructions of the loop with the most arithmetic, from its header on."""
    loops, headers, loop = defaultdict(list), {}, None
    for line in code.splitlines():
        if block := re.match(r"\.L(BB\d+_\d+):|; %bb\.", line):
            header = re.search(r"in Loop: Header=(\w+)", line)
            loop = header[1] if header else block[1] if "Loop Header" in line else None
            if loop and not header:
                headers[loop] = len(loops[loop])
        elif loop and re.match(r"\s+[a-z]", line):
            loops[loop].append(line.strip())
    name = max(loops, key=lambda name: sum(map(_arithmetic, loops[name])), default=None)
    start = headers.get(name, 0)
    return tuple(loops[name][start:] + loops[name][:start])


def _fma_share(loop):
    """RDNA3's dual instructions count as two."""
    return sum(len(_FMA.findall(line)) for line in loop) / max(1, sum(1 + ("::" in line) for line in loop))


def _stalls(loop):
    after_load = itertools.dropwhile(lambda line: not _LOAD.match(line), loop)
    waiting = itertools.takewhile(lambda line: not _arithmetic(line), after_load)
    return sum(bool(_WAIT.match(line)) for line in waiting)
