import json
from itertools import pairwise

import pyopencl as cl
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError, DeviceError
from puzzlelib.opencl.profiler import Launch, Profile
from tests.autograd.oracle import normal


def test_launches_are_listed_with_their_layers(any_driver):
    net, x = nn.Sequential({"first": nn.ReLU(), "second": nn.ReLU()}), pz.to_device(normal(4, 3))
    with pz.profile() as profile:
        net(x + x)
        net.backward(x)
    x + x
    assert [(each.kernel, each.layer, each.backward) for each in profile.launches] == [
        ("add", "", False),
        ("relu", "ReLU 'first'", False),
        ("relu", "ReLU 'second'", False),
        ("relu_backward", "ReLU 'second'", True),
        ("relu_backward", "ReLU 'first'", True),
    ]
    assert profile.launches[0].start == 0
    assert all(a.seconds >= 0 and a.start <= b.start for a, b in pairwise(profile.launches))


@pytest.fixture
def profile():
    profile = Profile()
    profile.launches += [
        Launch("add", "", False, 0, 0.001),
        Launch("add", "Linear 'fc'", True, 0.002, 0.003),
        Launch("matmul", "Linear 'fc'", True, 0.005, 0.006),
    ]
    return profile


def words(table):
    return [" ".join(line.split()) for line in table.splitlines()]


def test_the_table_lists_the_slowest_first(profile):
    assert words(str(profile)) == [
        "layer launches ms share",
        "Linear 'fc' backward 2 9.000 90.0%",
        "matmul 1 6.000 60.0%",
        "add 1 3.000 30.0%",
        "(no layer) 1 1.000 10.0%",
        "add 1 1.000 10.0%",
        "total 3 10.000 100.0%",
    ]
    assert words(profile.table("kernel"))[1:3] == ["matmul 1 6.000 60.0%", "add 2 4.000 40.0%"]
    with pytest.raises(ArgumentError, match="'time'"):
        profile.table("time")


def test_the_chrome_trace_is_in_microseconds(profile, tmp_path):
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(e["name"], e["cat"], e["ph"], e["ts"], e["dur"], e["args"]["layer"]) for e in events] == [
        ("add", "forward", "X", 0, 1000, ""),
        ("add", "backward", "X", 2000, 3000, "Linear 'fc'"),
        ("matmul", "backward", "X", 5000, 6000, "Linear 'fc'"),
    ]


def test_an_empty_profile_prints(any_driver):
    with pz.profile() as profile:
        pass
    assert words(str(profile))[1:] == ["total 0 0.000 0.0%"]


def test_an_error_ends_the_profile(any_driver):
    with pytest.raises(KeyError), pz.profile():
        raise KeyError
    assert not any_driver.runtime.interceptors.members


def test_a_queue_without_timestamps_is_refused(any_driver):
    driver = pz.Driver(cl.CommandQueue(any_driver.context))
    with pytest.raises(DeviceError, match="PROFILING_ENABLE"), pz.profile(driver):
        pass
