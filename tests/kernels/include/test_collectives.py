"""Every shape of segment, through local memory and through the stand-in for shuffles."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.checks import all_checks, selftest
from puzzlelib.kernels.probes.collectives import collectives
from puzzlelib.opencl.dtypes import FLOAT32

pytestmark = pytest.mark.parametrize("driver", ["gpu"], indirect=True)

SEGMENTS = [(1 << members, 1 << spacing) for members in range(9) for spacing in range(9 - members)]


def use_stand_in(driver, lanes, monkeypatch):
    target = driver.runtime.target._replace(shuffles="stand_in", sub_group=lanes)
    monkeypatch.setattr(driver.runtime, "target", target)


@pytest.mark.parametrize("lanes", [32, *(pytest.param(each, marks=pytest.mark.full) for each in (8, 64))])
def test_shuffles_give_the_bits_of_local_memory(driver, monkeypatch, lanes):
    x = 1000 * np.random.default_rng(0).standard_normal(512, np.float32)
    plain = [collectives(pz.to_device(x), *segment).get() for segment in SEGMENTS]
    use_stand_in(driver, lanes, monkeypatch)
    for segment, expected in zip(SEGMENTS, plain, strict=True):
        np.testing.assert_allclose(
            expected, all_checks()["collectives"].reference(x.astype(float), *segment), atol=0.2
        )
        assert collectives(pz.to_device(x), *segment).get().tobytes() == expected.tobytes(), segment
        assert expected[1].tobytes() == expected[3].tobytes(), segment


@pytest.mark.full
@pytest.mark.parametrize("name", ["argmax", "exclusive_scan"])
def test_the_cores_with_shuffles(driver, monkeypatch, name):
    use_stand_in(driver, 32, monkeypatch)
    assert selftest.run_check(driver, all_checks()[name], FLOAT32).failures == []
