"""Tests that may crash, or change PyTorch for good, run in a process of their own.

Each is forked from one server that has imported PyTorch and our device, but has not opened it.
"""

import faulthandler
import functools
import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]
_PATIENCE = 600  # seconds, after which a process counts as hung

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["pytest", "torch", "puzzlelib.pytorch", "torch._dynamo"])


def _run(path, name, environment, kwargs):
    faulthandler.enable()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.update(environment)
    function = getattr(importlib.import_module(f"tests.pytorch.{Path(path).stem}"), name)
    warnings.simplefilter("error")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    try:
        getattr(function, "__wrapped__", function)(**kwargs)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
        os._exit(1)  # without waiting for a thread or a worker


def in_processes(function, *each_kwargs):
    """Side by side. pytest shows what they print."""
    where = function.__code__.co_filename, function.__name__, dict(os.environ)
    processes = [_context.Process(target=_run, args=(*where, kwargs)) for kwargs in each_kwargs]
    try:
        for process in processes:
            process.start()
        for process in processes:
            process.join(_PATIENCE)
            assert process.exitcode == 0
    finally:
        for process in processes:
            if process.is_alive():
                process.kill()


def own_process(test):
    @functools.wraps(test)
    def apart(**kwargs):
        in_processes(test, kwargs)

    return apart


def python(*arguments, **environment):
    """A new interpreter, for what happens at its start or its end."""
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths} | environment
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=_PATIENCE, check=False
    )


def assert_same(on_device, expected):
    assert on_device.device == torch.device("opencl", 0)
    torch.testing.assert_close(on_device.cpu(), expected.cpu(), rtol=0, atol=0)


def allow_fallback():
    os.environ["PUZZLELIB_TORCH_FALLBACK"] = "allow"
