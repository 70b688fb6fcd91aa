"""No submission keeps a weak card busy for long, and cutting a launch into slices changes no result."""

import functools
import math
import operator
import re
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import puzzlelib as pz
from puzzlelib.autograd.nested import tensors_in
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import DryDriver, dry_run, gpu_target
from puzzlelib.checks.record import SMALL, Case, normal
from puzzlelib.checks.records.attention import passes as attention
from puzzlelib.checks.records.conv.passes import Layer
from puzzlelib.checks.records.losses import ctc
from puzzlelib.checks.records.recurrent.stack import layer_case
from puzzlelib.checks.records.sparse import conv as sparse
from puzzlelib.checks.verify import host_arguments, verify
from puzzlelib.compiler import lazily
from puzzlelib.errors import DeviceError
from puzzlelib.kernels.attention import flash
from puzzlelib.opencl.dtypes import FLOAT32, FLOAT64
from puzzlelib.opencl.watchdog import Submissions, bound_for
from tests.compiler.twins import Net

CHECKS = all_checks()
WEAK, FLOPS, BYTES = gpu_target("gcn", compute_units=4), 300e9, 25e9  # in a second
LONGEST = 0.1  # seconds at those rates
CARD = SimpleNamespace(name="gfx803", type=cl.device_type.GPU, host_unified_memory=False)
ONE_GROUP = WEAK._replace(compute_units=1, family=WEAK.family._replace(resident_items=256))  # fills it


class Queue:
    """Notes (kernel, first group, groups) for each submission. With `real`, the launches also run."""

    def __init__(self, monkeypatch, real=None):
        self.submissions, enqueue = [[]], cl.enqueue_nd_range_kernel

        def note(queue, built, items, size, offset=None):
            self.submissions[-1].append((built, (offset or (0,))[0] // size[0], items[0] // size[0]))
            return real and enqueue(real, built, items, size, offset)

        monkeypatch.setattr(cl, "enqueue_nd_range_kernel", note)

    def flush(self):
        self.submissions.append([])

    @property
    def slices(self):
        return [each for submission in self.submissions for each in submission]


def submitted(monkeypatch, launches, target):
    queue = Queue(monkeypatch)
    submissions = Submissions(queue, target, bound_for(CARD, target))
    for launch in launches:
        if launch.groups:
            submissions.launch(launch, launch.kernel.group_size, launch.groups, launch.work, launch.nbytes)
    return queue


def seconds_of(launch, first, groups):
    """On the weak card. A group runs on one compute unit, however many are idle."""
    if launch.work:
        return math.ceil(groups / 4) * launch.work / (FLOPS / 4)
    return launch.nbytes / BYTES


def conv_passes(name, layer):
    for suffix in "forward", "backward_data", "backward_weights":
        if (check := f"{name}_{suffix}".removesuffix("_forward")) in CHECKS:
            yield check, getattr(layer, suffix)()


def large_workloads():
    yield "matmul", Case(normal(8192, 8192), normal(8192, 8192))
    yield "matmul", Case(normal(128, 4_000_000), normal(4_000_000, 128))
    yield from conv_passes("conv", Layer((64, 256, 112, 112), (256, 256, 5, 5), 2, 2))
    yield from conv_passes("conv", Layer((2, 64, 64, 128, 128), (64, 64, 3, 3, 3), padding=1))
    yield from conv_passes("winograd", Layer((64, 512, 56, 56), (512, 512, 3, 3), padding=1))
    yield from conv_passes("direct", Layer((64, 3, 512, 512), (96, 3, 11, 11), 4, 2))
    yield from conv_passes("depthwise", Layer((64, 256, 56, 56), (256, 1, 31, 31), padding=15, groups=256))
    heads = attention._case((8, 12), 4096, 4096, 64, 64)
    yield "attention", heads
    yield "attention_backward", attention._with_dy(heads)
    yield "attention_backward", attention._with_dy(attention._case((1, 12), 25_000, 25_000, 64, 64))
    for backward, name in enumerate(["rnn_steps", "rnn_steps_backward"]):
        yield name, layer_case(backward, "lstm", 2, 100, 128, 1024)
        yield name, layer_case(backward, "lstm", 2, 4000, 128, 32)
    yield "sparse_conv", sparse._forward(sparse._cloud(24), 512, 512)
    yield "sparse_conv_backward_data", sparse._to_data(sparse._cloud(24), 512, 512)
    yield "sparse_conv_backward_weights", sparse._to_weights(sparse._cloud(24), 512, 512)
    for name in "modulated_deform_conv2d", "modulated_deform_conv2d_backward":
        yield name, CHECKS[name].scaled(128)
    yield "cholesky", Case(normal(4096, 128, 128))
    yield "positive_definite_inverse", Case(normal(4096, 4096))
    yield "ctc", ctc._case(29, [3000] * 32, [600] * 32)


@pytest.mark.parametrize(("name", "case"), [pytest.param(*each, id=each[0]) for each in large_workloads()])
def test_no_submission_of_a_large_workload_is_long_on_a_weak_card(monkeypatch, name, case):
    driver = DryDriver(WEAK)
    driver.run(CHECKS[name], case, FLOAT32)
    queue = submitted(monkeypatch, driver.launches, WEAK)
    seconds = [sum(seconds_of(*each) for each in submission) for submission in queue.submissions]
    assert max(seconds) <= LONGEST < sum(seconds)
    # The estimates cover the arithmetic, of which Winograd's algorithm saves up to three quarters.
    flops = case.into(CHECKS[name].flops) / (4 if "winograd" in name else 1)
    assert sum(launch.work * launch.groups for launch in driver.launches) >= flops


@pytest.mark.parametrize("driver", ["gpu"], indirect=True)
@pytest.mark.parametrize("causal", [False, True])
def test_attention_gives_the_same_bits_in_several_launches(driver, monkeypatch, causal):
    """Seven blocks of keys in two splits leave a partial round."""
    monkeypatch.setattr(driver.runtime, "target", driver.runtime.target._replace(compute_units=1))
    case = attention._with_dy(attention._case((2, 2), 130, 400, 3, 5, is_causal=causal))
    check, launches, results = CHECKS["attention_backward"], [], []
    monkeypatch.setattr(flash, "_launches", flash._launches.__wrapped__)
    for most in 10**12, 1:
        monkeypatch.setattr(flash, "most_group_work", lambda target, most=most: most)
        planned = dry_run(check, case, FLOAT32, driver.runtime.target)
        launches.append([each.groups for each in planned if each.kernel.function == "attention_backward"])
        outputs = host_arguments(case, FLOAT32).map(pz.to_device, np.ndarray).into(check.run)
        results.append([y.get().tobytes() for y in tensors_in(outputs)])
    assert launches == [[8], [8, 8, 8]]
    assert results[0] == results[1]
    verify(check, case, FLOAT32, driver)


def test_doubles_count_as_slower():
    case = Case(normal(4096, 4096), normal(4096, 4096))
    (launch,) = dry_run(CHECKS["matmul"], case, FLOAT64, WEAK)
    assert launch.work * launch.groups >= 16 * 2 * 4096**3


@pytest.mark.parametrize(("family", "units"), [("rdna", 48), ("cdna", 304), ("nvidia", 132)])
def test_slices_fill_a_strong_card_many_times(monkeypatch, family, units):
    target = gpu_target(family, units)
    (launch,) = dry_run(CHECKS["matmul"], Case(normal(32768, 8192), normal(8192, 32768)), FLOAT32, target)
    slices = [groups for _, _, groups in submitted(monkeypatch, [launch], target).slices]
    assert len(slices) > 1
    assert sum(slices) == launch.groups
    assert all(groups % (2 * units) == 0 and groups >= 16 * units for groups in slices[:-1])


def test_short_launches_still_start_soon(monkeypatch):
    launches = dry_run(CHECKS["matmul"], Case(normal(8, 8), normal(8, 8)), FLOAT32, WEAK) * 40
    assert list(map(len, submitted(monkeypatch, launches, WEAK).submissions)) == [16, 16, 8]


def test_only_a_real_gpu_has_a_bound():
    def bound(name, kind, unified=False):
        return bound_for(SimpleNamespace(name=name, type=kind, host_unified_memory=unified), WEAK)

    assert (
        bound("gfx1030", cl.device_type.GPU)
        == bound("gfx90c", cl.device_type.GPU, True)
        == LONGEST * FLOPS / 4
    )
    assert bound("cpu-haswell", cl.device_type.CPU) == bound("Oclgrind", cl.device_type.ALL) == math.inf


@functools.cache
def launches_with_work(schedule):
    target = WEAK._replace(schedule=schedule)
    return {
        launch.kernel
        for check in CHECKS.values()
        for case in check.samples
        for launch in dry_run(check, case, check.dtypes[0], target)
        if launch.work
    }


@pytest.mark.parametrize("schedule", ["gpu", "cpu"])
def test_a_program_that_may_be_sliced_never_asks_what_a_slice_changes(schedule):
    assert launches_with_work(schedule)
    for kernel in launches_with_work(schedule):
        code = re.sub(r"//.*|#define GROUP_ID .*|get_group_id\(1\)", "", kernel.source)  # slices are 1-D
        assert not re.findall(r"get_(?:group_id|num_groups|global_size|global_offset)", code), kernel.label


def small(name):
    return name, CHECKS[name].scaled(SMALL)


SLICED = {
    "gemm": ("matmul", Case(normal(70, 300), normal(300, 150))),
    "few_rows": ("few_rows", Case(normal(1, 40), normal(600, 40), transpose_b=True)),
    "direct_forward": ("direct", CHECKS["direct"].samples[0]),
    "direct_weights": small("direct_backward_weights"),
    "depthwise": ("conv_tallies", CHECKS["conv_tallies"].samples[2]),
    "depthwise_backward_data": small("depthwise_backward_data"),
    "depthwise_backward_weights": small("depthwise_backward_weights"),
    "attention_forward": ("attention", attention._case((2, 2), 70, 67, 3, 5)),
    "attention_decode": ("attention", attention._case((2, 2), 1, 67, 3, 5)),
    "attention_backward": ("attention_backward", attention._with_dy(attention._case((2, 2), 70, 67, 3, 5))),
    "steps_forward": ("rnn_steps", layer_case(False, "lstm", 2, 3, 9, 20)),
    "steps_backward": ("rnn_steps_backward", layer_case(True, "lstm", 2, 3, 9, 20)),
    "step_forward": ("rnn_steps", layer_case(False, "lstm", 2, 1, 40, 20)),
    "step_backward": ("rnn_steps_backward", layer_case(True, "lstm", 2, 1, 40, 20)),
    "convolve_rows": small("sparse_conv"),
    "correlate_rows": small("sparse_conv_backward_weights"),
    "factor_block": small("cholesky"),
    "invert_block": small("positive_definite_inverse"),
    "ctc_alpha_beta": small("ctc"),
    "sort_spans": small("sort"),
    "fold_patches": small("fold"),
    "nms_compare": small("nms"),
    "roi_pool": small("roi_align"),
    "roi_gather": ("roi_align_backward", CHECKS["roi_align_backward"].samples[0]),
}


def test_each_kernel_that_may_be_sliced_has_a_case():
    assert {kernel.function for kernel in launches_with_work("gpu")} == set(SLICED)


@pytest.fixture(scope="module")
def quick():
    return pz.Driver(schedule="gpu", debug=False)


def bounded(monkeypatch, driver, bound):
    queue = Queue(monkeypatch, driver.queue)
    monkeypatch.setattr(driver.runtime.stream, "submissions", Submissions(queue, ONE_GROUP, bound))
    return queue


@pytest.mark.parametrize("driver", ["gpu"], indirect=True)
@pytest.mark.parametrize("function", SLICED)
def test_slices_give_the_same_bits_when_launched_and_when_replayed(driver, monkeypatch, function):
    name, case = SLICED[function]

    def results(compiled=False):
        arguments = host_arguments(case, FLOAT32).map(pz.to_device, np.ndarray)
        with pz.no_grad(), lazily(driver) if compiled else pz.no_grad():
            outputs = arguments.into(CHECKS[name].run)
        return [y.get().tobytes() for y in tensors_in(outputs)]

    whole, programs = [results(), results(compiled=True)], len(driver.runtime.programs)
    queue = bounded(monkeypatch, driver, 1)
    for compiled in False, True, True:
        queue.submissions = [[]]
        assert results(compiled) == whole[compiled]
        assert any(built.function_name == function and first for built, first, _ in queue.slices)
    assert len(driver.runtime.programs) == programs


@pytest.mark.parametrize("compiled", [False, True])
def test_the_bytes_of_a_launch_without_an_estimate_count(quick, monkeypatch, compiled):
    x = pz.to_device(np.arange(1000), driver=quick)
    queue = bounded(monkeypatch, quick, 7 * x.nbytes * FLOPS / BYTES)  # each counts x once, and y twice
    with lazily(quick) if compiled else pz.no_grad():
        kept = [pz.kernels.pointwise.elementwise.convert(x, x.dtype) for _ in range(6)]
    assert [len(each) for each in queue.submissions if each] == [2, 2, 2]
    assert len(kept) == 6


def replayed_products(driver):
    """A call of 40 products, and a sum in two launches."""
    w = pz.to_device(np.eye(150, dtype=np.float32), driver=driver)
    net = Net(lambda net, x: functools.reduce(operator.matmul, [net.w] * 40, x).sum(0), w=w)
    return pz.no_grad()(functools.partial(pz.compile(net, replay=True), w * 2))


@pytest.mark.parametrize(("bound", "sizes"), [(math.inf, {16, 10}), (5e7, {2, 4}), (1, {1})])
def test_a_replay_is_submitted_as_its_launches_would_be_one_by_one(monkeypatch, bound, sizes):
    driver = pz.Driver(schedule="gpu", debug=False)  # a plan keeps its submissions
    call, queue, seen = replayed_products(driver), bounded(monkeypatch, driver, bound), []
    for _ in range(4):
        driver.runtime.stream.submissions.flush()
        queue.submissions = [[]]
        np.testing.assert_array_equal(call().get(), np.full(150, 2))
        seen.append([[slice_[1:] for slice_ in each] for each in queue.submissions if each])
    assert seen[-1] == seen[0]
    assert set(map(len, seen[-1])) == sizes


@pytest.mark.parametrize("bound", [math.inf, 1])
def test_a_replay_names_the_kernel_that_the_driver_refuses(monkeypatch, bound):
    driver = pz.Driver(schedule="gpu", debug=False)
    call = replayed_products(driver)
    with pz.profile(driver) as profile:
        call()
    queue = bounded(monkeypatch, driver, bound)
    for _ in range(3):
        call()
    (last, _, _), enqueue = queue.slices[-1], cl.enqueue_nd_range_kernel

    def refuse_last(queue, built, items, size, *offset):
        return enqueue(queue, built, items, (2**20,) if built is last else size, *offset)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", refuse_last)
    with pytest.raises(DeviceError, match=re.escape(f"refused to launch {profile.launches[-1].kernel}")):
        call()


def test_a_profile_has_one_entry_for_all_slices(quick, monkeypatch):
    a, b = (pz.zeros(shape, driver=quick) for shape in [(70, 300), (300, 150)])
    with pz.profile(quick) as whole:
        a @ b
    events, enqueue = [], cl.enqueue_nd_range_kernel
    monkeypatch.setattr(
        cl, "enqueue_nd_range_kernel", lambda *args: events.append(enqueue(*args)) or events[-1]
    )
    monkeypatch.setattr(quick.runtime.stream, "submissions", Submissions(quick.queue, ONE_GROUP, 1))
    with pz.profile(quick) as sliced:
        a @ b
    assert [each.kernel for each in sliced.launches] == [each.kernel for each in whole.launches]
    assert len(events) > len(sliced.launches)
    nanoseconds = sum(event.profile.end - event.profile.start for event in events)
    assert sum(each.seconds for each in sliced.launches) >= nanoseconds * 1e-9
