"""The counter of workers.cl."""

import numpy as np

from ...opencl import Driver, Tensor, to_device


def ticket(driver: Driver) -> Tensor:
    """Each launch leaves it at zero, so none counts as writing it."""
    if "ticket" not in driver.runtime.memo:
        driver.runtime.memo["ticket"] = to_device(np.zeros(1, np.int32), driver=driver)
    counter: Tensor = driver.runtime.memo["ticket"]
    return counter
