"""Several transpositions in one launch."""

from ....kernels.movement.transposes import JOBS, Transposes
from ....opencl import Tensor
from ...record import Case, Check, normal, wide


def _run(*stacks: Tensor) -> tuple[Tensor, ...]:
    """Results have the type of the first."""
    dtype = stacks[0].dtype
    results = tuple(x._new((x.shape[0], x.shape[2], x.shape[1]), dtype) for x in stacks)
    Transposes(dtype).run(stacks, results)
    return results


CHECKS = [
    Check(
        "transposes",
        _run,
        lambda *stacks: tuple(x.mT for x in stacks),
        samples=[
            Case(normal(3, 70, 9), wide(normal(1, 37, 75)), normal(0, 3, 4), wide(normal(5, 301, 1))),
            Case(*(normal(2, 2 + 5 * job, 17 - job) for job in range(JOBS))),
        ],
        scaled=lambda n: Case(normal(8 * n, 256, 8), normal(1, 512, 64 * n), wide(normal(2 * n, 1024, 1))),
    ),
]
