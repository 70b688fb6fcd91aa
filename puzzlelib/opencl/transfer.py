"""A copy or a mapping for the host that has been queued."""

from typing import TYPE_CHECKING, Any

import pyopencl as cl
from numpy.typing import NDArray

from ..errors import DeviceError

if TYPE_CHECKING:
    from .driver import Driver


class Transfer:
    """`array` is valid once it is done. One that outlives its call must be `never_freed_in_child`."""

    def __init__(self, array: NDArray[Any], event: cl.Event, driver: "Driver") -> None:
        self.array, self._event, self._driver = array, event, driver

    @property
    def is_done(self) -> bool:
        self._driver._check_process()
        return is_done(self._event)

    def wait(self) -> NDArray[Any]:
        self._driver._check_process()
        wait_for(self._event, self._driver.name)
        return self.array


def is_done(event: cl.Event) -> bool:
    return bool(event.command_execution_status <= cl.command_execution_status.COMPLETE)


def wait_for(event: cl.Event, device_name: str) -> None:
    """Its queue has been flushed. The caller should not hold the Driver's lock."""
    try:
        event.wait()
    except cl.Error as error:
        raise failure(device_name, error) from error


def failure(device_name: str, error: Exception) -> DeviceError:
    return DeviceError(f"{device_name} failed while running queued work: {error}")
