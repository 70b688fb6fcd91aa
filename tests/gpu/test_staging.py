"""Local writes are free of bank conflicts, and global reads coalesced, as stage.cl itself lays them out."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run, gpu_target
from puzzlelib.checks.record import Case, normal
from puzzlelib.checks.tiles import OneTile
from puzzlelib.kernels.gemm.tiles import MMA_TILES, TILES
from puzzlelib.opencl.dtypes import FLOAT16, FLOAT32

pytestmark = pytest.mark.full

BANKS = 32

# At the end of stage.cl: for each word that a work-item stores, its address, its k and its line.
PROBE = """
KERNEL SIDE(probe)(TENSOR(int, out)) {
    const uint id = get_local_id(0);
    out[0] = RUN, out[1] = RUN_IS_VECTOR;
    __global int *own = out + 2 + 3 * id * (DEPTH * TILE_MN / GROUP);
    EACH(j, SIDE(OWN_K)) EACH(i, SIDE(OWN_MN)) EACH(w, RUN) {
        const uint k = FIRST_K + j * K_STRIDE, mn = FIRST_MN + i * MN_STRIDE;
        *own++ = RUN_IS_VECTOR ? 4 * SIDE(vector_at)(k, mn) + w : SIDE(word_at)(k, mn, w);
        *own++ = k + K_MAJOR * w;
        *own++ = mn + !K_MAJOR * w;
    }
}
#undef SIDE
"""


def placement(kernel, side, words, driver):
    """The words of a piece, whether one instruction stores them, and three arrays of [work-item][word]."""
    out = pz.full(2 + 3 * words, -1, np.int32)
    probe = kernel._replace(source=kernel.source.replace("#undef SIDE\n", PROBE), function=f"{side}_probe")
    driver.runtime.launch(probe, 1, [out], [out])
    run, is_vector, *rest = out.get()
    return run, is_vector, *np.reshape(rest, (kernel.group_size, -1, 3)).transpose(2, 0, 1)


def worst_conflict(addresses, together):
    """32 words are served at once."""
    banks = addresses.reshape(len(addresses), -1, together).swapaxes(0, 1).reshape(-1, BANKS) % BANKS
    return max(np.bincount(each).max() for each in banks)


@pytest.mark.parametrize("size", [64, 63], ids=["wide", "narrow"])
@pytest.mark.parametrize(
    ("tile", "dtype"),
    [*((tile, FLOAT32) for tile in TILES), *((tile, FLOAT16) for tile in MMA_TILES)],
    ids=str,
)
def test_staging(any_driver, tile, dtype, size):
    target, depth = (
        gpu_target("gcn")._replace(matrix="rdna4", matrix_stand_in=True),
        tile.k * dtype.itemsize // 4,
    )
    for k_major in True, False:
        case = Case(normal(size, size), normal(size, size), transpose_a=not k_major, transpose_b=k_major)
        kernel = dry_run(all_checks()["matmul"], case, dtype, target, OneTile(tile))[0].kernel
        for side, lines in {"A": tile.m, "B": tile.n}.items():
            run, is_vector, addresses, k, mn = placement(kernel, side, lines * depth, any_driver)
            assert sorted((k * lines + mn).flat) == list(range(lines * depth))
            assert len(set(addresses.flat)) == addresses.size

            # Single halves along MN give up some banks, so that 32 bytes are read together.
            is_traded = dtype == FLOAT16 and not k_major and (run == 1 or lines < 8 * run)
            assert worst_conflict(addresses, run if is_vector else 1) <= 1 + is_traded

            stretch = 8 if k_major else min(lines, 16)
            assert (np.diff((k if k_major else mn)[:, :run].reshape(-1, stretch)) == 1).all()
