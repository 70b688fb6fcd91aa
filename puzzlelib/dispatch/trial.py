"""Trying a call of MIOpen on random data, with our kernels as the judge."""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..errors import OutOfMemoryError
from ..kernels.pointwise.random import fill_normal, fill_uniform, keeping_streams
from ..miopen.agreement import agrees
from ..miopen.library import Declined
from ..opencl import Driver, Tensor, empty, is_float, no_grad, to_device
from ..opencl.trace import untraced
from .request import Request, rnn_backward

_POSITIVE = "running_var", "inverse_std", "scale"


class _StandIn(NamedTuple):
    make: Callable[[Driver], Tensor]


def _stand_in(tensor: Tensor, name: str, std: float) -> _StandIn:
    shape, dtype = tensor.shape, tensor.dtype
    if not is_float(dtype) or name == "momentum":
        values = tensor.get()
        return _StandIn(lambda driver: to_device(values, driver=driver))
    if name in _POSITIVE:
        return _StandIn(lambda driver: fill_uniform(empty(shape, dtype, driver=driver), 0.5, 2))
    return _StandIn(lambda driver: fill_normal(empty(shape, dtype, driver=driver), std=std))


class Trial:
    """A Request that does not keep its Tensors."""

    def __init__(self, request: Request) -> None:
        self.key, self.ours, self.miopen = request.key, request.ours, request.miopen
        self.size = sum(each.size for each in request.args if isinstance(each, Tensor))
        self._args, self._kwargs = list(request.args), request.kwargs
        names = list(inspect.signature(request.miopen).parameters)
        for index, each in enumerate(request.args):
            if isinstance(each, Tensor):
                # Large recurrent weights would amplify the rounding from step to step.
                std = math.prod(each.shape[-1:]) ** -0.5 / 2 if index and "h0" in names and each.size else 1
                self._args[index] = _stand_in(each, names[min(index, len(names) - 1)], std)

    def prepared(self, provider: Callable[..., Any], driver: Driver) -> Callable[[], list[Tensor]]:
        """Each provider gets the same values, in Tensors of its own."""
        with keeping_streams():
            args = [each.make(driver) if isinstance(each, _StandIn) else each for each in self._args]

        def run() -> list[Tensor]:
            with keeping_streams(), no_grad():
                results = provider(*args, **self._kwargs)
                if provider.__name__ == "rnn" and results[3]:  # both passes go to one provider
                    results = *results[:3], *rnn_backward(*results)
            results = results if isinstance(results, tuple) else [results]
            return [each for each in results if isinstance(each, Tensor)]

        return run

    def fault(self, driver: Driver) -> Exception | None:
        """Why MIOpen must not have this call."""
        debug = driver.runtime.debug
        driver.runtime.debug = True  # NaN in fresh memory shows what is left unwritten
        try:
            with untraced():
                theirs = self.prepared(self.miopen, driver)()
                ours = self.prepared(self.ours, driver)()
                is_right = all(agrees(*pair) for pair in zip(theirs, ours, strict=True))
        except (Declined, OutOfMemoryError) as error:
            return error.with_traceback(None)
        finally:
            driver.runtime.debug = debug
        return None if is_right else Declined("its results are wrong")
