"""From facts to findings. A rule reads nothing but its argument."""

import re
import shlex
from collections.abc import Iterator

from ...checks.first_use import OVERRIDE
from ...errors import ArgumentError
from ...opencl.devices import installation_hint
from ...opencl.pool import format_bytes, parse_limit
from ...opencl.target import MATRICES
from .facts import Facts, Finding, note
from .gpu_rules import missing_gpus

_NEWER_POCL = "Install a newer PoCL (`pocl-opencl-icd`) and choose it with PUZZLELIB_DEVICE."


def diagnose(facts: Facts) -> list[Finding]:
    """Problems, then notes."""
    rules = (
        _crashed_listing,
        _no_device,
        _loader,
        missing_gpus,
        _old_drivers,
        _faulty_driver,
        _pocl,
        _settings,
        _caches,
        _cpu,
        _miopen,
    )
    findings = [finding for rule in rules for finding in rule(facts)]
    if facts.machine.system == "Windows":
        findings = [each._replace(fix=each.fix and _for_windows(each.fix)) for each in findings]
    return sorted(findings, key=lambda f: not f.is_problem)


def _for_windows(fix: str) -> str:
    """Its shells have neither `export` nor `unset`."""
    return re.sub(r"`(?:export|unset) (\w+)=?([^`]*)`", r"`set \1=\2` (PowerShell: `$env:\1='\2'`)", fix)


def _crashed_listing(facts: Facts) -> Iterator[Finding]:
    trial = facts.trial
    if trial.platforms is None:
        files = " and ".join(map(str, trial.crashing_icds))
        yield Finding(
            f"OpenCL cannot list its devices, because of the driver in {files}."
            if files
            else "OpenCL cannot list its devices.",
            "Reinstall or remove that driver." if files else "Reinstall or update the GPU's driver.",
        )


def _no_device(facts: Facts) -> Iterator[Finding]:
    platforms = facts.trial.platforms
    if platforms is None or facts.trial.devices:
        return
    what = (
        f"No OpenCL platform has a device ({', '.join(platforms)})."
        if platforms
        else "There is no OpenCL platform."
    )
    if platforms and "POCL_DEVICES" in facts.machine.environ:
        yield Finding(f"{what} POCL_DEVICES restricts PoCL's devices.", "`unset POCL_DEVICES`")
    elif any(not icd.is_read and not icd.error for icd in facts.loader.icds):
        yield Finding(f"{what} A driver is installed, but is not loaded.")  # _loader has the fix
    else:
        yield Finding(what, installation_hint(facts.machine.system) + ".")


def _loader(facts: Facts) -> Iterator[Finding]:
    loader = facts.loader
    if loader.variable and not loader.source_exists:
        yield Finding(
            f"{loader.variable} names {loader.source}, which is missing or cannot be loaded.",
            f"`unset {loader.variable}`",
        )
    for icd in loader.icds:
        if icd.is_read and icd.library != icd.library.strip():
            yield Finding(
                f"{icd.file} has white space around the library's name: {icd.library!r}.",
                "Leave only the name in the file, with a Unix line end.",
            )
        elif icd.is_read and icd.error:
            yield Finding(
                f"The driver in {icd.file} does not load: {icd.error}",
                "Reinstall the driver, or put its library's full path in that file. "
                "If the driver was removed, delete the file.",
            )
    unread = [icd for icd in loader.icds if not icd.is_read and not icd.error]
    for folder in dict.fromkeys(icd.file.parent for icd in unread):
        files = " ".join(str(icd.file) for icd in unread if icd.file.parent == folder)
        if loader.variable:
            what = f"{loader.variable}={loader.source} keeps OpenCL from reading {files}."
            yield Finding(what, f"`unset {loader.variable}`, or set it to {folder}.")
        else:
            what = f"pyopencl's loader reads {loader.source}, and so does not see {files}."
            command = f"export OCL_ICD_VENDORS={shlex.quote(str(folder))}"
            yield Finding(what, f"Link each file into that folder, or `{command}`.")


def _old_drivers(facts: Facts) -> Iterator[Finding]:
    trial = facts.trial
    for index, device in enumerate(trial.devices):
        if device.too_old:
            clover = device.platform == "Clover"
            driver = "Mesa's old Clover (OpenCL C 1.1)" if clover else f"an old driver ({device.platform})"
            replaced = any(
                d.vendor == device.vendor and "GPU" in d.kind and not d.too_old for d in trial.devices
            )
            what = f"Device {index} comes from {driver}, but puzzlelib needs OpenCL C 1.2."
            if replaced and index != trial.chosen:
                yield note(f"{what} It is never chosen by default.")
            else:
                yield Finding(what, "Use rusticl or ROCm's OpenCL." if clover else "Install a newer driver.")


def _faulty_driver(facts: Facts) -> Iterator[Finding]:
    trial, device = facts.trial, facts.trial.device
    if device is None:
        return
    driver = f"{device.platform} {device.driver_version} on {device.name}"
    fix = (
        "Update the driver, or choose another device with PUZZLELIB_DEVICE. "
        "`puzzlelib selftest --json` gives a report for a bug ticket."
    )
    is_trusted = facts.machine.environ.get(OVERRIDE) == "1"
    if trial.wrong:
        effect = f"{OVERRIDE}=1 has puzzlelib use it anyway" if is_trusted else "puzzlelib does not use it"
        yield Finding(f"{driver} computes wrong results: {trial.wrong}. {effect}.", fix)
    elif trial.checking and trial.crash:
        yield Finding(
            f"{driver} did not get through {trial.checking}.",
            f"If it is only slow, raise --timeout. {fix}" if trial.timed_out else fix,
        )
    elif is_trusted:
        yield note(f"{OVERRIDE}=1 skips the check of a new driver at its first use.", f"`unset {OVERRIDE}`")


def _pocl(facts: Facts) -> Iterator[Finding]:
    trial, device = facts.trial, facts.trial.device
    if device is None or not device.is_pocl:
        return
    if device.lacks_linker:
        yield Finding(
            "PoCL needs the linker `ld`, which is not on PATH.",
            "Install binutils: `sudo apt install binutils`, or your system's equivalent.",
        )
    if trial.processor:
        yield note(
            f"PoCL's LLVM is older than this processor, so puzzlelib has it compile for {trial.processor}."
        )
    elif device.version.endswith("-generic"):
        yield Finding(
            "PoCL's LLVM does not know this processor, so programs are slow or do not build.", _NEWER_POCL
        )
    available = facts.machine.vector_bits
    if trial.vector_bits and available and trial.vector_bits < available:
        yield Finding(
            f"PoCL compiles for {trial.vector_bits}-bit vectors, but this processor has {available} bits.",
            _NEWER_POCL,
        )
    for variable in ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"):
        if value := facts.machine.environ.get(variable):
            yield note(f"{variable}={value} limits the cores that PoCL uses.", f"`unset {variable}`")


def _settings(facts: Facts) -> Iterator[Finding]:
    environ, trial, device = facts.machine.environ, facts.trial, facts.trial.device
    if (wanted := environ.get("PUZZLELIB_DEVICE", "").strip()) and trial.devices:
        if device is None:
            yield Finding(
                f"PUZZLELIB_DEVICE={wanted} matches no device.",
                "Set it to an index or part of a name from the list above, or `unset PUZZLELIB_DEVICE`.",
            )
        elif trial.default is not None and trial.default != trial.chosen:
            best = trial.devices[trial.default]
            yield Finding(
                f"PUZZLELIB_DEVICE={wanted} chooses device {trial.chosen}. The default would be "
                f"device {trial.default}, {best.name} ({best.kind}).",
                "`unset PUZZLELIB_DEVICE`",
                is_problem=device.too_old or device.emulated or device.kind != best.kind,
            )

    schedule = environ.get("PUZZLELIB_SCHEDULE", "").strip()
    if schedule.lower() not in ("", "cpu", "gpu"):
        yield Finding(f"PUZZLELIB_SCHEDULE={schedule} is neither gpu nor cpu.", "`unset PUZZLELIB_SCHEDULE`")
    elif schedule and device and (schedule.lower() == "cpu") != (device.kind == "CPU"):
        yield Finding(
            f"PUZZLELIB_SCHEDULE={schedule} runs kernels shaped for a {schedule.upper()} on this "
            f"{device.kind}, which is many times slower.",
            "`unset PUZZLELIB_SCHEDULE`",
        )

    matrix = environ.get("PUZZLELIB_MATRIX", "").strip().lower()
    if matrix not in ("", "auto", "off", *MATRICES):
        choices = ", ".join(("auto", "off", *MATRICES))
        yield Finding(f"PUZZLELIB_MATRIX={matrix} is none of {choices}.", "`unset PUZZLELIB_MATRIX`")
    elif matrix not in ("", "auto"):
        effect = "leaves matrix cores unused" if matrix == "off" else "is imitated, slowly, on other GPUs"
        yield note(f"PUZZLELIB_MATRIX={matrix} {effect}.", "`unset PUZZLELIB_MATRIX`")

    try:
        if limit := parse_limit(environ.get("PUZZLELIB_MEMORY_LIMIT", "").strip() or "none"):
            yield note(
                f"PUZZLELIB_MEMORY_LIMIT lets the pool take {format_bytes(limit)}.",
                "`unset PUZZLELIB_MEMORY_LIMIT`",
            )
    except ArgumentError as error:
        yield Finding(f"{error}.", "`unset PUZZLELIB_MEMORY_LIMIT`")

    if (debug := environ.get("PUZZLELIB_DEBUG", "")) not in ("", "0"):
        surprise = "" if debug == "1" else " Every value but 0 turns it on."
        yield Finding(
            f"PUZZLELIB_DEBUG={debug} fills fresh memory and waits for each launch, which is slow.{surprise}",
            "`unset PUZZLELIB_DEBUG`",
        )


def _caches(facts: Facts) -> Iterator[Finding]:
    machine, device = facts.machine, facts.trial.device
    if not machine.cache.writable:
        yield Finding(
            f"The cache folder {machine.cache.path} cannot be written, so compiled programs, tuning results "
            "and data sets are not kept.",
            "Set PUZZLELIB_CACHE_DIR to a writable folder.",
        )
    pocl_matters = (
        device.is_pocl if device else "Portable Computing Language" in (facts.trial.platforms or ())
    )
    if not pocl_matters or machine.system == "Windows":
        return
    folder = machine.pocl_cache
    if not folder.writable:
        effect = "lists no device" if "POCL_CACHE_DIR" in machine.environ else "compiles again in every run"
        yield Finding(
            f"PoCL cannot write its cache folder {folder.path}, so it {effect}.",
            "Set POCL_CACHE_DIR to a writable folder.",
        )
    elif not folder.executable:
        yield Finding(
            f"PoCL runs the programs in its cache folder {folder.path}, whose file system is mounted noexec.",
            "Set POCL_CACHE_DIR to a folder on another file system.",
        )


def _cpu(facts: Facts) -> Iterator[Finding]:
    device = facts.trial.device
    if device and device.emulated:
        yield note(f"{device.name} imitates a GPU in software, and is far slower than PoCL on the same CPU.")
    elif device and all(each.kind == "CPU" or each.emulated for each in facts.trial.devices):
        if facts.machine.gpus is None:
            yield note(
                "OpenCL lists no GPU, so the CPU is used.",
                "If this machine has a GPU, install the driver from the GPU's maker.",
            )
        elif not facts.machine.gpus:
            yield note("The system sees no AMD, NVIDIA or Intel GPU, so the CPU is used.")


def _miopen(facts: Facts) -> Iterator[Finding]:
    trial = facts.trial
    is_required = facts.machine.environ.get("PUZZLELIB_BACKEND", "").lower() == "miopen"
    if trial.miopen_computes:
        use = "wherever it applies" if is_required else "where `puzzlelib tune` finds it right and faster"
        yield note(f"{trial.miopen}, at {trial.miopen_path}, ran a kernel. It is used {use}.")
    elif trial.miopen_error or trial.miopen_path:
        yield Finding(
            f"MIOpen cannot be used: {trial.miopen_error or f'trying it {trial.crash}'}",
            "Our own kernels do not need it, and `export PUZZLELIB_BACKEND=opencl` keeps to them. "
            "docs/miopen.md says what it needs.",
            is_problem=is_required or not trial.miopen_error,
        )
