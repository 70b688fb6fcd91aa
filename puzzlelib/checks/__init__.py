"""One record for each kernel: its NumPy reference, sample inputs, bad inputs, FLOPs and bytes.

The tests, `selftest`, `bench`, `tune` and the checks of the GPU schedule all work from these records.
"""

import functools
import importlib
import pkgutil

from . import records
from .record import Check


@functools.cache
def all_checks() -> dict[str, Check]:
    """The CHECKS of every module in records/, which mirrors kernels/, by name."""
    found = pkgutil.walk_packages(records.__path__, f"{records.__name__}.")
    modules = [importlib.import_module(each.name) for each in found if not each.ispkg]
    return {check.name: check for module in modules for check in module.CHECKS}
