from types import SimpleNamespace

import pyopencl as cl
import pytest

import puzzlelib as pz
from puzzlelib.errors import ArgumentError, DeviceError
from puzzlelib.opencl.devices import all_devices, choose_device, kind_of, name_of


def fake(name, kind, units, *, unified=False, platform="Some Platform", board=None):
    return SimpleNamespace(
        name=name,
        type=kind,
        host_unified_memory=unified,
        max_compute_units=units,
        max_clock_frequency=1000,
        platform=SimpleNamespace(name=platform),
        extensions="cl_amd_device_attribute_query" if board else "",
        board_name_amd=board,
    )


CPU = fake("Threadripper", cl.device_type.CPU, 128, unified=True, platform="Portable Computing Language")
INTEGRATED = fake("Iris Xe ", cl.device_type.GPU, 96, unified=True)
SMALL = fake("gfx1032", cl.device_type.GPU, 14, board="Radeon RX 6600")
LARGE = fake("gfx1100", cl.device_type.GPU, 48, board="Radeon RX 7900")
DEVICES = [CPU, INTEGRATED, SMALL, LARGE]


@pytest.mark.parametrize(
    ("devices", "expected"),
    [(DEVICES, LARGE), (DEVICES[::-1], LARGE), (DEVICES[:3], SMALL), (DEVICES[:2], INTEGRATED), ([CPU], CPU)],
)
@pytest.mark.parametrize("wanted", [None, ""])
def test_a_discrete_gpu_comes_first_however_many_units_the_others_have(devices, expected, wanted):
    assert choose_device(devices, wanted) is expected


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (0, CPU),
        (" 2 ", SMALL),
        ("iris", INTEGRATED),
        ("6600", SMALL),
        ("GFX1032", SMALL),
        ("radeon", LARGE),
        ("portable", CPU),
        ("cpu", CPU),
    ],
)
def test_an_index_or_a_part_of_a_name_chooses(wanted, expected):
    assert choose_device(DEVICES, wanted) is expected


@pytest.mark.parametrize("wanted", [4, "6", -1, "geforce"])
def test_no_match_lists_the_devices(wanted):
    with pytest.raises(DeviceError, match=r"no device matches.*0: Threadripper.*3: Radeon RX 7900"):
        choose_device(DEVICES, wanted)


@pytest.mark.parametrize(
    ("wanted", "expected"), [(None, [LARGE, SMALL, LARGE]), (2, [SMALL] * 3), ("cpu", [CPU] * 3)]
)
def test_ranks_of_one_machine_take_turns_among_its_best_devices(monkeypatch, wanted, expected):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "6")
    for rank, device in enumerate(expected):
        monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_RANK", str(rank))
        assert choose_device(DEVICES, wanted) is device


def test_no_device_says_what_to_install():
    with pytest.raises(DeviceError, match=r"no OpenCL device.*Install"):
        choose_device([], None)


def test_names_and_kinds():
    assert [kind_of(device) for device in DEVICES] == ["CPU", "integrated GPU", "GPU", "GPU"]
    assert [name_of(INTEGRATED), name_of(SMALL)] == ["Iris Xe", "Radeon RX 6600 (gfx1032)"]


def test_an_argument_wins_over_the_variables(monkeypatch):
    monkeypatch.setenv("PUZZLELIB_DEVICE", "no such device")
    monkeypatch.setenv("PUZZLELIB_SCHEDULE", "gpu")
    with pytest.raises(DeviceError, match="no such device"):
        pz.Driver()
    assert pz.Driver(0).device == all_devices()[0]
    assert pz.Driver(0).schedule == "gpu"
    assert pz.Driver(all_devices()[0], schedule="cpu").schedule == "cpu"


def test_the_schedule_follows_the_kind_of_device(monkeypatch):
    monkeypatch.delenv("PUZZLELIB_SCHEDULE", raising=False)
    driver = pz.Driver()
    assert driver.schedule == ("cpu" if kind_of(driver.device) == "CPU" else "gpu")
    with pytest.raises(ArgumentError, match="'fast'"):
        pz.Driver(schedule="fast")
