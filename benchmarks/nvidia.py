"""Compiling our programs to NVIDIA machine code, and reading it.

Debian's clang-19 and libclc stand in for the driver's front end. ptxas and nvdisasm are NVIDIA's own.
"""

import functools
import re
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

from benchmarks.amd import CLANG
from benchmarks.machine_code import Resources
from puzzlelib.checks.dry_run import gpu_target

CHIPS = {"sm_86": (100 << 10, 48), "sm_90": (228 << 10, 64)}  # a multiprocessor's local bytes and warps

_LIBRARY = "/usr/lib/clc/nvptx64--nvidiacl.bc"
# What libclc lacks for this target.
_PRELUDE = "#define get_global_offset(axis) ((size_t)__nvvm_read_ptx_sreg_ctaid_z())\n"
_REGISTERS, _RESERVED_LOCAL = 1 << 16, 1 << 10
_INSTRUCTION = re.compile(r"\s+/\*[0-9a-f]+\*/\s+(.*?)\s*;")
_LOAD_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}


def target_for(chip):
    return gpu_target("nvidia")._replace(shuffles="nvidia", matrix="nvidia")


@functools.cache
def _tool(package, name):
    return next(str(file.locate()) for file in metadata.files(package) if file.name == name)


def _run(*command, text=None):
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"{Path(command[0]).name} failed:\n{result.stderr}")
    return result


def ptx(source, chip):
    language = "-x", "cl", "-cl-std=CL1.2", "-target", "nvptx64-nvidia-nvcl", f"-march={chip}"
    library = "-Xclang", "-mlink-builtin-bitcode", "-Xclang", _LIBRARY
    return _run(CLANG, *language, *library, "-O3", "-S", "-o", "-", "-", text=_PRELUDE + source).stdout


def assembly(source, chip):
    """The listing, and what ptxas says of it."""
    with tempfile.TemporaryDirectory() as folder:
        text, binary = Path(folder, "kernel.ptx"), f"{folder}/kernel.cubin"
        # Clang marks images for OpenCL in a way that only the driver's assembler takes.
        text.write_text(ptx(source, chip).replace(", texmode_independent", ""))
        report = _run(_tool("nvidia-cuda-nvcc", "ptxas"), "-v", f"-arch={chip}", "-o", binary, text).stderr
        return _run(_tool("nvidia-cuda-nvdisasm", "nvdisasm"), "-c", binary).stdout, report


def resources(source, chip):
    """Those of each kernel in the program, by name."""
    (listing, report), found = assembly(source, chip), {}
    for name, facts in re.findall(r"entry function '(\w+)'(.*?)(?=Compiling entry|\Z)", report, re.S):
        code = listing[listing.index(f"\n.text.{name}:") :].split("\n//---")[0]
        registers, scratch, local = (
            int(number[1]) if (number := re.search(rf"(\d+) {unit}", facts)) else 0
            for unit in ("registers", "bytes stack frame", "bytes smem")
        )
        warps, (most_local, most_warps) = -(-_group_of(source, name) // 32), CHIPS[chip]
        resident_warps = min(most_warps, _REGISTERS // 4 // (32 * -(-registers // 8) * 8) * 4)
        groups = min(resident_warps // warps, most_local // (local + _RESERVED_LOCAL))
        loop = _main_loop(code)
        share = _count("FFMA", loop) / max(1, len(loop))
        loads = [re.findall(r"\w+", line.split("LDG")[1].split()[0]) for line in loop if "LDG." in line]
        found[name] = Resources(
            registers,
            scratch,
            local,
            groups * warps // 4,
            share,
            0,
            len(re.findall(r"\bCALL\b(?!.*(\$__internal|\.L_x))", code)),
            groups,
            tuple(next((_LOAD_BYTES[word] for word in words if word in _LOAD_BYTES), 4) for words in loads),
            _count("HMMA", loop),
            loop,
            share,
        )
    return found


def _group_of(source, name):
    own = re.search(rf"KERNEL_OF\((\w+)\) {name}\b", source)
    size = re.search(rf"#define {own[1] if own else 'GROUP'} (\d+)", source)
    return int(size[1]) if size else 256


def _count(opcode, lines):
    return sum(bool(re.match(rf"(@\S+ )?{opcode}\b", line)) for line in lines)


def _main_loop(code):
    """A loop reaches from a label to a later branch to it."""
    lines, labels, spans = [], {}, []
    for line in code.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(lines)
        elif instruction := _INSTRUCTION.match(line):
            lines.append(instruction[1])
            if (branch := re.search(r"BRA.*`\((\.L\w+)\)", line)) and branch[1] in labels:
                spans.append((labels[branch[1]], len(lines)))

    def own_arithmetic(span):
        inner = [each for each in spans if each[0] > span[0] and each[1] <= span[1]]
        own = [lines[at] for at in range(*span) if not any(start <= at < end for start, end in inner)]
        return _count("FFMA", own) + 64 * _count("HMMA", own)

    return tuple(lines[slice(*max(spans, key=own_arithmetic))]) if spans else ()
