"""A Driver that opens without the check at first use, for the tools that find and report faults."""

from ..opencl import Driver


class UncheckedDriver(Driver):
    _is_checked = False
