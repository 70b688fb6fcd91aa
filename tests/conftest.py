import functools
import os
import signal

# The limit of AMD's and Apple's GPUs. It must be set before PoCL starts, and subprocesses inherit it.
# MIOpen's batch norm needs more.
if not os.environ.get("PUZZLELIB_MIOPEN_LIB"):
    os.environ.setdefault("POCL_MAX_WORK_GROUP_SIZE", "256")
# Hundreds of processes start with an empty cache, and each would check the driver.
os.environ["PUZZLELIB_TRUST_DRIVER"] = "1"

import pytest
from hypothesis import HealthCheck, settings

import puzzlelib as pz
from puzzlelib.checks import all_checks
from puzzlelib.cli.diagnosis import trial
from puzzlelib.opencl import builders
from puzzlelib.opencl import driver as driver_module
from puzzlelib.opencl.target import MATRICES, matrix_of

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
collect_ignore = ["pytorch"]  # it changes PyTorch for the whole process, so it has a run of its own
builders.MOST_CHILDREN = 0  # the tests' own processes take all cores


class AsynchronousDriver(pz.Driver):
    """Fresh memory is NaN, as with `debug`, but no launch is waited for, as in users' programs."""

    def __init__(self, schedule):
        super().__init__(schedule=schedule, debug=True)
        runtime, enqueue = self.runtime, self.runtime.enqueue

        def without_waiting(*args):
            # No other thread sees that: the caller holds the lock.
            debug, runtime.debug = runtime.debug, False
            try:
                return enqueue(*args)
            finally:
                runtime.debug = debug

        runtime.enqueue = without_waiting


shared_driver = functools.cache(AsynchronousDriver)
_shared_plain_driver = functools.cache(lambda schedule: pz.Driver(schedule=schedule, debug=False))


def for_one_test(driver, monkeypatch):
    """An error that is still on the device belongs to the test that ends, not to the next. So do the copies
    of its slices, which later slices would force."""
    driver.runtime.sliced.clear()
    yield as_default(driver, monkeypatch)
    pz.Driver.synchronize(driver)  # the test may have patched the instance


def as_default(driver, monkeypatch):
    monkeypatch.setattr(driver_module, "_default", driver)
    pz.manual_seed(0)
    return driver


def pytest_collection_modifyitems(items):
    """A record of kernels that only the GPU schedule has would check those of other records on the CPU's."""

    def repeats_others(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        name = getattr(given.get("check"), "name", given.get("name"))
        return given.get("driver") == "cpu" and name in gpu_only

    gpu_only = [name for name, check in all_checks().items() if check.gpu_only]
    items[:] = [item for item in items if not repeats_others(item)]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor change the user's tuning table and data sets."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("PUZZLELIB_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def untuned(private_cache):
    """What one test has tuned, by timings that vary, must not steer the kernels of the next."""
    yield
    (private_cache / "tuning.json").unlink(missing_ok=True)


@pytest.fixture(autouse=True)
def brief_doctor(monkeypatch):
    """It checks whatever the variable says, and builds from nothing, so here it gets the first case alone."""
    brief = "from puzzlelib.checks import cores; first = cores._cases()[:1]; cores._cases = lambda: first"
    monkeypatch.setattr(trial, "_PROBE", f"{brief}; {trial._PROBE}")


@pytest.fixture(params=["cpu", "gpu"])
def driver(request, monkeypatch):
    """The default Driver, on each schedule in turn. Its fresh memory is NaN, unless "plain" is asked for:
    only then do plans launch as in users' programs."""
    kind, _, schedule = request.param.rpartition(" ")
    yield from for_one_test((_shared_plain_driver if kind else shared_driver)(schedule), monkeypatch)


@functools.cache
def _stand_in_driver(family):
    driver = AsynchronousDriver("gpu")
    target = driver.runtime.target
    driver.runtime.target = target._replace(matrix=family, matrix_stand_in=family != matrix_of(driver.device))
    return driver


@pytest.fixture(params=MATRICES)
def matrix_driver(request, monkeypatch):
    """The default Driver on the GPU schedule, with each family's matrix instruction or its stand-in."""
    yield from for_one_test(_stand_in_driver(request.param), monkeypatch)


@pytest.fixture
def any_driver(monkeypatch):
    """The default Driver, for tests of host logic that no schedule changes."""
    yield from for_one_test(shared_driver("cpu"), monkeypatch)


@pytest.fixture(scope="session")
def smollm():
    """The folder of a small language model. Not every mirror of the hub has it."""
    from huggingface_hub import errors, snapshot_download

    try:
        return snapshot_download("HuggingFaceTB/SmolLM2-135M", allow_patterns=["*.json", "*.safetensors"])
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        pytest.skip(f"SmolLM2 cannot be downloaded: {error}")


@pytest.fixture(autouse=True)
def answers_ctrl_c():
    """A job in the background of a shell starts with it ignored, and training would respect that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
