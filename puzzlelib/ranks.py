"""The processes that mpiexec or srun started together. Else there is one, and MPI is never loaded."""

import atexit
import os
import re
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from numpy.typing import NDArray

from .errors import PuzzleError, RankError
from .extras import require

T = TypeVar("T")

# As Open MPI, MPICH with its kin, MVAPICH and Slurm set them.
_SIZES = "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"
_LOCAL_RANKS = "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"
_LOCAL_SIZES = "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE"

other_local_rank = 0  # a seam: puzzlelib.pytorch gives torchrun's, so that each rank takes another card

_ENDED = "ended"
_WRITER_PATIENCE, _JOIN_PATIENCE = 60, 1800  # seconds
_RELAY_SECONDS = 0.2  # for mpiexec to pass an error's text on, before it ends everyone
_WATCHDOG = """
import os, signal, sys, threading
(ending := threading.Thread(target=sys.stdin.read, daemon=True)).start()
ending.join(float(sys.argv[1]))
if ending.is_alive():
    print(f"puzzlelib: another rank has not come within {sys.argv[1]} s, and may have ended", file=sys.stderr)
    ending.join(1)
    os.kill(int(sys.argv[2]), getattr(signal, "SIGKILL", signal.SIGTERM))
os._exit(0)
"""


def _from_launcher(names: tuple[str, ...], default: int) -> int:
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()), default)


def _launched_size() -> int:
    # PMIx has no variable for it. Slurm's own are also set for tasks without MPI, and a job that a rank
    # submits inherits them all, so the namespace must be of this job.
    namespace = f"slurm.pmix.{os.environ.get('SLURM_JOB_ID')}."
    is_slurms_pmix = os.environ.get("PMIX_NAMESPACE", "").startswith(namespace)
    return _from_launcher((*_SIZES, "SLURM_STEP_NUM_TASKS") if is_slurms_pmix else _SIZES, 1)


def _slurms_local_size() -> int:
    """From a list such as "3(x2),1", in which two nodes have three tasks and the third has one."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    by_node = dict(enumerate(int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))))
    return by_node.get(_from_launcher(("SLURM_NODEID",), 0), 1)


def local_rank() -> int:
    """Among the ranks on this machine."""
    return _from_launcher(_LOCAL_RANKS, 0) if _launched_size() > 1 else 0


def local_size() -> int:
    return _from_launcher(_LOCAL_SIZES, _slurms_local_size() if _launched_size() > 1 else 1)


class RankEnded(RankError):
    """Another rank has left."""


class World:
    """One process alone."""

    rank, size = 0, 1

    def exchange(self, occasion: str, value: T) -> list[T]:
        """Each rank's value. All must have come to the same `occasion`."""
        return [value]

    def broadcast(self, occasion: str, value: T) -> T:
        """Rank 0's value, which may be large."""
        return value

    def add_up(self, array: NDArray[Any]) -> None:
        """Over all ranks, in place. It is for use inside `inseparable`."""

    @contextmanager
    def inseparable(self) -> Iterator[None]:
        """An error in the block ends the whole job, since the other ranks would wait for this one."""
        yield

    @contextmanager
    def one_writer(self, path: Path) -> Iterator[bool]:
        """Whether this rank should write `path`. If not, it has been written."""
        yield True


def _started_mpi() -> Any:
    """Importing it waits for all ranks and holds the interpreter, so the watchdog is another process."""
    command = [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(_JOIN_PATIENCE), str(os.getpid())]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        return require("mpi4py.MPI")


class _MpiWorld(World):
    def __init__(self, size: int) -> None:
        try:
            self._mpi = _started_mpi()
        except RuntimeError as error:  # it finds no MPI library
            raise RankError(
                f"mpi4py cannot start: {str(error).splitlines()[0]}. Run `pip install mpich`"
            ) from None
        self._ranks = require("mpi4py.util.pkl5").Intracomm(self._mpi.COMM_WORLD.Dup())
        self.rank, self.size = self._ranks.Get_rank(), self._ranks.Get_size()
        if self.size != size:
            raise RankError(
                f"the launcher started {size} ranks, and mpi4py sees {self.size}: they are of different MPIs"
            )
        self._is_broken, self._meetings, self._notices = False, 0, list[Any]()
        sys.excepthook = lambda kind, error, trace: self._abort(error)
        atexit.register(self._leave)
        if self.rank:
            sys.stdout.flush()
            sys.stdout = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115

    def exchange(self, occasion: str, value: T) -> list[T]:
        if self._is_broken:
            raise RankError("the ranks have fallen out of step, and cannot go on together")
        occasions, values = zip(*self._ranks.allgather((occasion, value)), strict=True)
        if len(set(occasions)) > 1:
            self._is_broken = True
            other = next(rank for rank, each in enumerate(occasions) if each != occasion)
            if occasions[other] == _ENDED:
                raise RankEnded(f"rank {self.rank} is at {occasion}, but rank {other} has ended")
            raise RankError(f"rank {self.rank} is at {occasion}, but rank {other} is at {occasions[other]}")
        self._meetings += 1
        return list(values)

    def broadcast(self, occasion: str, value: T) -> T:
        self.exchange(occasion, None)
        with self.inseparable():
            received: T = self._ranks.bcast(None if self.rank else value)
        return received

    def add_up(self, array: NDArray[Any]) -> None:
        self._ranks.Allreduce(self._mpi.IN_PLACE, array)

    @contextmanager
    def inseparable(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._abort(error)

    @contextmanager
    def one_writer(self, path: Path) -> Iterator[bool]:
        """No rank is obliged to come: a script may save on rank 0 alone, or a file for each rank."""
        if self.rank == 0:
            yield True
            self._notices += [
                self._ranks.isend((self._meetings, str(path)), rank) for rank in range(1, self.size)
            ]
            return
        deadline = time.monotonic() + _WRITER_PATIENCE
        notice = -1, ""
        # One from before the ranks last met is of a save that rank 0 made alone.
        while notice[0] < self._meetings and time.monotonic() < deadline:
            if self._ranks.iprobe(0):
                notice = self._ranks.recv(source=0)
            else:
                time.sleep(0.01)
        yield notice != (self._meetings, str(path))

    def _leave(self) -> None:
        """Whoever still waits for this rank learns that it is gone."""
        with suppress(RankError):
            if not self._mpi.Is_finalized():
                self.exchange(_ENDED, None)
                while self._ranks.iprobe(0):
                    self._ranks.recv(source=0)

    def _abort(self, error: BaseException) -> NoReturn:
        is_plain = isinstance(error, PuzzleError | KeyboardInterrupt)
        text = (
            f"{type(error).__name__}: {error}\n" if is_plain else "".join(traceback.format_exception(error))
        )
        print(f"puzzlelib: rank {self.rank} failed: {text}", end="", file=sys.stderr, flush=True)
        sys.stdout.flush()
        time.sleep(_RELAY_SECONDS)
        self._mpi.COMM_WORLD.Abort(130 if isinstance(error, KeyboardInterrupt) else 1)
        raise SystemExit(1)


_world = World()


def join() -> World:
    """All ranks of the job. Under mpiexec, the first call waits for each of them to make it too."""
    global _world
    if _has_yet_to_join():
        _world = _MpiWorld(_launched_size())
    return _world


def _has_yet_to_join() -> bool:
    return _world.size == 1 and _launched_size() > 1 and os.environ.get("PUZZLELIB_MPI") != "0"


@atexit.register
def _end_job_after_early_error() -> None:
    """MPICH lets the others wait for a rank that exits before all have joined, unless a signal ended it."""
    if hasattr(sys, "last_value") and _has_yet_to_join():
        sys.stdout.flush()
        time.sleep(_RELAY_SECONDS)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def joined() -> World:
    """As `join`, but alone until that has been called."""
    return _world
