"""The kernels of channels-last plans: their machine code for the chips with a matrix path."""

import functools

import pytest

from benchmarks import amd, nvidia
from benchmarks.gpu_workloads import classifier
from benchmarks.launches import posing_as
from puzzlelib.opencl.dry_run import DryRun

CHIPS = "sm_90", "gfx90a", "gfx1030", "gfx1100", "gfx1201"
# By one of these in its text, a program is for channels-last images.
MARKS = {
    "product": ("#define CHANNELS_LAST 1", "gemm/im2row.cl"),
    "depthwise": ("conv/depthwise/channels_last.cl",),
    "pooling": ("spatial/pooling_channels_last.cl",),
    "batch norm": ("#define WHOLE_VECTORS 1",),
    "weights": ("movement/transposes.cl",),
}


def tool_for(chip):
    return nvidia if chip.startswith("sm") else amd


@functools.cache
def resources(source, chip):
    return tool_for(chip).resources(source, chip)


def kernels_of(model, chip, precision="fp16"):
    """By kind, in the order of their first launches."""
    with posing_as(tool_for(chip).target_for(chip)) as driver, driver.runtime.intercepting(dry := DryRun()):
        classifier(model, 64, 3, 224, 224, precision=precision)()
    found = {kind: [] for kind in MARKS}
    for kernel in dict.fromkeys(launch.kernel for launch in dry.launches):
        kinds = [kind for kind, marks in MARKS.items() if any(mark in kernel.source for mark in marks)]
        for kind in kinds[:1]:
            found[kind].append(kernel)
    return found


def assert_lean(kernel, chip):
    needs = resources(kernel.source, chip)[kernel.function]
    assert (needs.scratch, needs.calls) == (0, 0), kernel.label
    # The sums of two batch norms have 20 vectors in flight for each work-item, which hides latency as well.
    assert needs.groups >= 2 or (kernel.function == "reduce" and sum(needs.loads) >= 160), kernel.label
    if kernel.function == "gemm":
        assert needs.mmas or chip == "gfx1030", kernel.label
        # The packed dot product pairs two fetches of 8 bytes, where K is not the fast axis.
        least = 8 if chip == "gfx1030" else 16
        assert "LOADER im2col" in kernel.source or max(needs.loads) >= least, kernel.label


@pytest.mark.full
@pytest.mark.parametrize("chip", CHIPS)
def test_each_kind_of_kernel(chip):
    """Of the products, the first of each pass that reads channels-last windows."""
    found = kernels_of("resnet18", chip) | {"depthwise": kernels_of("mobilenet_v2", chip)["depthwise"]}
    products = [each for each in found.pop("product") if "LOADER im2row" in each.source]
    passes = {each.label: each for each in reversed(products) if each.function == "gemm"}
    assert len(passes) == 3 and all(found.values())
    for kernel in *passes.values(), *(kernels[index] for kernels in found.values() for index in (0, -1)):
        assert_lean(kernel, chip)


@pytest.mark.sweep
@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("model", "precision"), [("resnet50", "fp16"), ("mobilenet_v2", "bf16")])
def test_every_kernel_of_a_step(chip, model, precision):
    for kernels in kernels_of(model, chip, precision).values():
        for kernel in kernels:
            assert_lean(kernel, chip)
