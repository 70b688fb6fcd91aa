"""Every error that puzzlelib raises: each is a PuzzleError and also the fitting built-in."""

__all__ = [
    "ArgumentError",
    "BuildError",
    "DTypeError",
    "DeviceError",
    "FileError",
    "FormatError",
    "GradientError",
    "MissingExtraError",
    "MissingFileError",
    "NonFiniteError",
    "OutOfMemoryError",
    "OutOfRangeError",
    "PuzzleError",
    "RankError",
    "ReplayError",
    "WorkerError",
]


class PuzzleError(Exception):
    """The base of all errors raised by puzzlelib."""


class ArgumentError(PuzzleError, ValueError):
    """A value or a shape that the call cannot work with."""


class DTypeError(PuzzleError, TypeError):
    """An argument of the wrong type, or a Tensor of the wrong dtype."""


class OutOfRangeError(PuzzleError, IndexError, ValueError):
    """An index, an axis or a label outside its range."""


class DeviceError(PuzzleError, RuntimeError):
    """No usable device, or a device that refused a command."""


class BuildError(DeviceError):
    """A program that did not compile. The message holds the compiler's log."""


class OutOfMemoryError(PuzzleError, MemoryError):
    """An allocation that the device or the pool's limit cannot serve."""


class GradientError(PuzzleError, RuntimeError):
    """A backward pass that cannot give the right gradient, or a call that would lose one."""


class NonFiniteError(PuzzleError, FloatingPointError):
    """A loss or a weight that has become NaN or infinite. The message names the first layer that gave it."""


class RankError(PuzzleError, RuntimeError):
    """Under mpiexec: MPI does not work, or another rank has ended or does something else."""


class ReplayError(PuzzleError, RuntimeError):
    """With `replay=True`: a forward that did other work when it ran again. The message names the layer."""


class WorkerError(PuzzleError, RuntimeError):
    """A process that reads samples has ended, or failed with an error that it cannot send."""


class FormatError(PuzzleError, ValueError):
    """A file whose content is damaged or is not what it should be."""


class FileError(PuzzleError, OSError):
    """A file that cannot be read, written or downloaded."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or folder that does not exist."""


class MissingExtraError(PuzzleError, ImportError):
    """A package that a feature needs is not installed. The message has the command that installs it."""
