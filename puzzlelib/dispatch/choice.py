"""Which provider runs a call."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from ..errors import DeviceError, OutOfMemoryError
from ..kernels.launch import refuse_recorded
from ..miopen.library import Declined, Failed, NotInstalled
from ..miopen.session import Session, session_of
from ..opencl import Driver, Tensor
from ..opencl.recording import intercepted, state
from ..opencl.tuning import Choice
from .request import Request
from .trial import Trial

P = ParamSpec("P")
R = TypeVar("R")

OURS: Choice = (0,)  # in a tuning table. MIOpen is a Session's identity


def either(ours: Callable[P, R], miopen: Callable[..., Any]) -> Callable[P, R]:
    @functools.wraps(ours)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        driver = getattr(args[0], "driver", None) if isinstance(args[0], Tensor) else None
        if driver and state.interceptors.call:
            result = intercepted(Request(ours, miopen, args, kwargs), args, kwargs)
            if result is not NotImplemented:
                return cast(R, result)
        if driver and (
            driver.backend == "miopen" or (driver.backend == "auto" and driver.runtime.tuning.has_miopen)
        ):
            result = _try_miopen(driver, Request(ours, miopen, args, kwargs))
            if result is not None:
                return cast(R, result)
        return ours(*args, **kwargs)

    return run


def required_session(driver: Driver) -> Session:
    try:
        return session_of(driver)
    except DeviceError as error:
        raise DeviceError(f"PUZZLELIB_BACKEND=miopen cannot be honoured: {error}") from None


def optional_session(driver: Driver) -> Session | None:
    """MIOpen, if the backend allows it and it is installed. One that does not work gets a warning."""
    if driver.backend != "auto":
        return required_session(driver) if driver.backend == "miopen" else None
    try:
        return session_of(driver)
    except DeviceError as error:
        if not isinstance(error, NotInstalled):
            warnings.warn(f"MIOpen is left out: {error}", stacklevel=3)
        return None


def _try_miopen(driver: Driver, request: Request) -> Any:
    key, verdicts = request.key, driver.runtime.memo.setdefault("miopen is right", {})
    if driver.backend == "miopen":
        required_session(driver)
    elif not _is_tuned_for(driver, driver.runtime.tuning.choices.get(key, OURS)):
        return None
    refuse_recorded(request.ours.__name__, request.args)
    try:
        # Real versions give wrong results for some shapes. What the tuner chose, it has tried already.
        if key not in verdicts and driver.backend == "miopen" and (fault := Trial(request).fault(driver)):
            verdicts[key] = False
            raise fault
        return request.miopen(*request.args, **request.kwargs) if verdicts.setdefault(key, True) else None
    except (Failed, OutOfMemoryError) as error:  # ours may need no workspace
        verdicts[key] = False
        warnings.warn(f"{error}. Our kernels take over {key.removeprefix('any ')}", stacklevel=2)
    except Declined:
        pass
    return None


def _is_tuned_for(driver: Driver, choice: Choice) -> bool:
    """Whether the choice is MIOpen, and the one that is here now."""
    if choice == OURS:
        return False
    if "miopen identity" not in driver.runtime.memo:
        try:
            driver.runtime.memo["miopen identity"] = session_of(driver).identity
        except DeviceError as error:
            driver.runtime.memo["miopen identity"] = None
            warnings.warn(
                f"the tuning table chooses MIOpen, but {error}. Our kernels run instead", stacklevel=2
            )
    return bool(driver.runtime.memo["miopen identity"] == choice)
