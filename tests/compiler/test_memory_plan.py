import itertools

from hypothesis import given
from hypothesis import strategies as st

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.compiler.memory import Life, place
from puzzlelib.kernels.gemm.cpu_schedule import blocking_for

LIVES = st.builds(
    lambda nbytes, first, length: Life(nbytes, first, first + length),
    st.integers(0, 5000),
    st.integers(0, 12),
    st.integers(0, 5),
)


@given(lives=st.lists(LIVES, max_size=30), hosts=st.lists(LIVES, max_size=3), chunk=st.integers(256, 20_000))
def test_buffers_that_live_at_once_never_overlap(lives, hosts, chunk):
    places, chunks = place(lives, hosts, chunk)
    sizes = [host.nbytes for host in hosts] + chunks
    placed = [*zip(lives, places, strict=True), *((host, (region, 0)) for region, host in enumerate(hosts))]
    for life, (region, offset) in placed:
        assert offset % 256 == 0
        assert offset + life.nbytes <= sizes[region]
    for (a, (a_region, a_at)), (b, (b_region, b_at)) in itertools.combinations(placed, 2):
        meet = a_region == b_region and a.first <= b.last and b.first <= a.last
        assert not meet or a_at + a.nbytes <= b_at or b_at + b.nbytes <= a_at


def test_a_chain_needs_two_buffers():
    assert place([Life(1024, index, index + 1) for index in range(20)], [], 1 << 20)[1] == [2048]


def test_backward_reuses_the_activations_that_it_has_passed(any_driver):
    """The peak is the saved activations and little more, although as many gradients are made."""
    layers = [layer for _ in range(12) for layer in (nn.Linear(8, 8), nn.ReLU())]
    net, x = nn.Sequential(*layers), pz.ones((50_000, 8))
    trainer = pz.Trainer(net, lambda y, target: y.sum(), pz.optim.SGD(net.parameters(), 0))
    pool = any_driver.pool
    pool.release()  # which also ends any rounding of sizes
    pool.reset_peak()
    before = pool.live
    trainer.step(x, x)
    target = any_driver.runtime.target
    scratch = target.compute_units * blocking_for(target, x.dtype).scratch_elements * x.dtype.itemsize
    assert pool.peak - before - scratch < 14.5 * x.nbytes
    pool.release()
