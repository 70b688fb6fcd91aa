"""Local writes are free of bank conflicts, and global reads coalesced, as stage.cl itself lays them out."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run, gpu_target
from puzzlelib.checks.record import Case, normal
from puzzlelib.checks.tiles import OneTile
from puzzlelib.kernels.gemm.tiles import TILES
from puzzlelib.opencl.dtypes import FLOAT32

pytestmark = pytest.mark.full

BANKS = 32

# Stores values that name their work-item and their place in its stage, and copies the tile out.
PROBE = """
KERNEL probe(TENSOR(float, out)) {
    __local realv tile[TILE_K * SIDE_PITCH / 4];
    __local float *elements = (__local float *)tile;
    const int id = get_local_id(0);
    SIDE_Stage stage;
    for (int i = 0; i < sizeof(stage.value) / 4; i++) ((float *)stage.value)[i] = id * 100 + i;
    for (int i = id; i < TILE_K * SIDE_PITCH; i += GROUP) elements[i] = -1;
    barrier(CLK_LOCAL_MEM_FENCE);
    SIDE_store_local(&stage, elements);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = id; i < TILE_K * SIDE_PITCH; i += GROUP) out[2 + i] = elements[i];
    out[0] = SIDE_PITCH, out[1] = sizeof(stage.value[0][0]) / 4;
}
"""


def addresses(kernel, side, driver):
    """The pitch, the width of a fetch, and the local address of [work-item][place in its stage]."""
    out = pz.full(4096, -1.0)
    driver.runtime.launch(
        kernel._replace(source=kernel.source + PROBE.replace("SIDE_", f"{side}_"), function="probe"),
        1,
        [out],
        [out],
    )
    pitch, width, *tags = out.get().astype(int)
    written = np.flatnonzero(np.array(tags) >= 0)
    return pitch, width, written[np.argsort(np.array(tags)[written])].reshape(kernel.group_size, -1)


@pytest.mark.parametrize("size", [64, 63], ids=["wide", "narrow"])
@pytest.mark.parametrize("k_major", [True, False], ids=["K-major", "MN-major"])
@pytest.mark.parametrize("tile", TILES, ids=lambda tile: f"{tile.m}x{tile.n}")
def test_staging(any_driver, tile, k_major, size):
    case = Case(normal(size, size), normal(size, size), transpose_a=not k_major, transpose_b=k_major)
    kernel = dry_run(all_checks()["matmul"], case, FLOAT32, gpu_target("gcn"), OneTile(tile))[0].kernel
    for side, tile_mn in {"A": tile.m, "B": tile.n}.items():
        pitch, width, places = addresses(kernel, side, any_driver)
        assert places.size == tile_mn * tile.k

        # One instruction writes a vector along MN, but only one element of a vector along K.
        together = 1 if k_major else width
        for instruction in places.reshape(len(places), -1, together).swapaxes(0, 1):
            assert (np.sort(instruction.reshape(-1, BANKS) % BANKS) == np.arange(BANKS)).all()

        run = 8 if k_major else min(tile_mn, 16)
        along = places[:, :width] // pitch if k_major else places[:, :width] % pitch
        assert (np.diff(along.reshape(-1, run)) == 1).all()
