"""The versions of PyTorch that are supported. A device in Python stands on its private calls."""

from ..errors import MissingExtraError
from ..extras import require

OLDEST, NEWEST = (2, 13), (2, 14)


def expect_supported(version: str) -> None:
    if not OLDEST <= tuple(map(int, version.split(".")[:2])) <= NEWEST:
        oldest, newest = (".".join(map(str, each)) for each in (OLDEST, NEWEST))
        raise MissingExtraError(
            f"puzzlelib.pytorch supports PyTorch {oldest} to {newest}, and this is {version}. Any build will "
            f'do, also the one for the CPU: pip install "torch=={newest}.*"'
        )


expect_supported(require("torch").__version__)
