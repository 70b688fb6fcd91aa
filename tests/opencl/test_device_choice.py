from types import SimpleNamespace

import pyopencl as cl
import pytest

import puzzlelib as pz
from puzzlelib.errors import ArgumentError, DeviceError
from puzzlelib.opencl.devices import all_devices, choose_device, kind_of, name_of
from puzzlelib.opencl.target import matrix_of, offered_shuffles, target_of


def fake(name, kind, units, *, unified=False, platform="Some Platform", board=None, vendor="", clock=1000):
    return SimpleNamespace(
        name=name,
        vendor=vendor,
        type=kind,
        host_unified_memory=unified,
        max_compute_units=units,
        max_clock_frequency=clock,
        platform=SimpleNamespace(name=platform),
        extensions="cl_amd_device_attribute_query" if board else "",
        board_name_amd=board,
        max_work_group_size=256,
        max_work_item_sizes=[256] * 3,
        native_vector_width_float=1,
        local_mem_size=64 << 10,
        global_mem_cache_size=16 << 10,
        global_mem_size=8 << 30,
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


def test_the_ranks_of_another_launcher_take_turns_too(monkeypatch):
    monkeypatch.setattr("puzzlelib.ranks.other_local_rank", 1)
    assert choose_device(DEVICES, None) is SMALL


def rocm(chip, units, clock=2000):
    """As on Windows too. For RDNA, `units` are work-group processors."""
    names = {"platform": "AMD Accelerated Parallel Processing", "vendor": "Advanced Micro Devices, Inc."}
    return fake(chip, cl.device_type.GPU, units, clock=clock, **names)


def rusticl(chip, units, clock=2000):
    name = f"AMD Radeon Graphics (radeonsi, {chip}, LLVM 19.1.7, DRM 3.61, 6.12.0)"
    return fake(name, cl.device_type.GPU, units, clock=clock, platform="rusticl", vendor="AMD")


# The better device comes first.
PAIRS = {
    "one RDNA card": (rocm("gfx1030", 30), rusticl("navi21", 60)),
    "one card with two clock rates": (rocm("gfx1201", 32, 2400), rusticl("gfx1201", 64, 2970)),
    "one GCN card": (rocm("gfx906:sramecc+:xnack-", 60, 1800), rusticl("vega20", 60, 1801)),
    "one APU": (rocm("gfx1151", 20), rusticl("strix_halo", 40)),
    "a larger card that only ROCm lists": (rocm("gfx1100", 48), rusticl("navi21", 60)),
    "a larger card that only rusticl lists": (rusticl("navi22", 40), rocm("gfx1102", 16)),
    "RDNA and GCN under ROCm": (rocm("gfx1030", 40), rocm("gfx900", 64, 1600)),
    "a card under rusticl and an APU under ROCm": (rusticl("navi24", 12), rocm("gfx1103", 6, 2800)),
    "a card and an APU under rusticl": (rusticl("polaris12", 8, 1200), rusticl("phoenix", 12, 2800)),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_amd_cards_compare_across_drivers(pair):
    better, worse = PAIRS[pair]
    assert choose_device([better, worse, CPU], None) is choose_device([CPU, worse, better], None) is better


def test_rusticl_can_be_asked_for():
    assert choose_device(PAIRS["one RDNA card"], "rusticl").platform.name == "rusticl"


@pytest.mark.parametrize(("under_rocm", "ranks", "expected"), [(2, 2, [4, 5]), (1, 2, [0, 1]), (1, 1, [4])])
def test_ranks_share_a_driver_and_no_card(monkeypatch, under_rocm, ranks, expected):
    devices = [rusticl("navi21", 60), rusticl("navi10", 40), rusticl("raphael_mendocino", 2)]
    devices += [rocm("gfx1036", 1), rocm("gfx1030", 30), rocm("gfx1010", 20)][: 1 + under_rocm]
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "8")
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", str(ranks))
    for rank, index in enumerate(expected):
        monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_RANK", str(rank))
        assert choose_device(devices, None) is devices[index]


@pytest.mark.parametrize(
    ("chip", "code_name", "family", "kind"),
    [
        ("gfx803", "polaris10", "gcn", "GPU"),
        ("gfx902:xnack-", "raven", "gcn", "integrated GPU"),
        ("gfx90c:xnack-", "renoir", "gcn", "integrated GPU"),
        ("gfx90a:sramecc+:xnack-", "mi200", "cdna", "GPU"),
        ("gfx1010:xnack-", "navi10", "rdna", "GPU"),
        ("gfx1033", "vangogh", "rdna", "integrated GPU"),
        ("gfx1034", "navi24", "rdna", "GPU"),
        ("gfx1035", "rembrandt", "rdna", "integrated GPU"),
        ("gfx1036", "raphael_mendocino", "rdna", "integrated GPU"),
        ("gfx1102", "navi33", "rdna", "GPU"),
        ("gfx1103", "phoenix2", "rdna", "integrated GPU"),
        ("gfx1150", "gfx1150", "rdna", "integrated GPU"),
        ("gfx1150", "strix1", "rdna", "integrated GPU"),
        ("gfx1152", "krackan1", "rdna", "integrated GPU"),
        ("gfx1201", "gfx1201", "rdna", "GPU"),
    ],
)
def test_a_chip_is_the_same_target_under_both_drivers(monkeypatch, chip, code_name, family, kind):
    monkeypatch.delenv("PUZZLELIB_SCHEDULE", raising=False)
    for device in rocm(chip, 6), rusticl(code_name, 12 if family == "rdna" else 6):
        target = target_of(device, None)
        assert (target.family.name, target.compute_units, kind_of(device)) == (family, 6, kind)


AMD, NVIDIA = "cl_khr_fp16 cl_amd_device_attribute_query", "cl_nv_device_attribute_query"
KHR = {"extensions": "cl_khr_subgroup_shuffle", "max_work_group_size": 1024}


@pytest.mark.parametrize(
    ("name", "facts", "expected"),
    [
        ("gfx702", {"extensions": AMD}, (1, "none", "none")),
        ("Ellesmere", {"extensions": AMD}, (1, "none", "none")),
        ("gfx906:sramecc+:xnack-", {"extensions": AMD}, (64, "amd", "dot2")),
        ("gfx90c:xnack-", {"extensions": AMD}, (64, "amd", "none")),
        ("gfx90a:sramecc+:xnack-", {"extensions": AMD}, (64, "amd", "cdna")),
        ("gfx942", {"extensions": AMD}, (64, "amd", "cdna")),
        ("gfx1030", {"extensions": AMD}, (32, "amd", "dot2")),
        ("gfx1010", {"extensions": AMD}, (32, "amd", "none")),
        ("gfx1151", {"extensions": AMD}, (32, "amd", "rdna3")),
        ("gfx1170", {"extensions": AMD}, (32, "amd", "rdna4")),
        ("gfx1201", {"extensions": AMD}, (32, "amd", "rdna4")),
        ("gfx1100", {"extensions": AMD, "wavefront_width_amd": 64}, (32, "amd", "none")),
        ("Radeon (radeonsi, gfx1201)", KHR | {"max_num_sub_groups": 32}, (32, "khr", "none")),
        ("Radeon (radeonsi, polaris10)", KHR | {"max_num_sub_groups": 16}, (64, "khr", "none")),
        ("one lane", KHR | {"max_num_sub_groups": 1024}, (1, "none", "none")),
        ("no width", KHR, (1, "none", "none")),
        (
            "relative",
            {"extensions": "cl_khr_subgroup_shuffle_relative", "max_num_sub_groups": 8},
            (32, "none", "none"),
        ),
        (
            "T4",
            {"extensions": NVIDIA, "warp_size_nv": 32, "compute_capability_major_nv": 7},
            (32, "nvidia", "none"),
        ),
        (
            "H100",
            {"extensions": NVIDIA, "warp_size_nv": 32, "compute_capability_major_nv": 9},
            (32, "nvidia", "nvidia"),
        ),
        ("Iris", {"extensions": "cl_intel_subgroups"}, (8, "intel", "none")),
        ("Arc", {"extensions": "cl_intel_subgroups", "max_num_sub_groups": 16}, (16, "intel", "none")),
    ],
)
def test_a_devices_capabilities(name, facts, expected):
    vars(device := fake(name, cl.device_type.GPU, 8)).update(facts)
    target = target_of(device, "gpu")
    assert (target.sub_group, offered_shuffles(device), matrix_of(device)) == expected
    assert target.matrix == "none"  # until it has been checked
    assert (target.local_bytes, target.cache_bytes, target.memory_bytes) == (64 << 10, 16 << 10, 8 << 30)
    assert (target.has_float16, target.shuffles) == (device.extensions == AMD, "none")


def test_pocl_is_offered_no_shuffles_on_a_cpu():
    device = SimpleNamespace(**vars(CPU) | KHR, max_num_sub_groups=32)
    assert (target_of(device, "gpu").sub_group, offered_shuffles(device)) == (32, "none")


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
