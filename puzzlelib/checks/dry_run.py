"""Planning a check's case for a device that need not be there. Nothing is built or launched."""

from ..autograd.nested import tensors_in
from ..opencl import DType, Target, Tensor, empty, no_grad
from ..opencl.dry_run import DryRun as DryRun
from ..opencl.dry_run import PlannedLaunch, PlanningDriver
from ..opencl.families import BY_NAME
from ..opencl.tuning import TuningTable
from .record import Case, Check, Reads


class DryDriver(PlanningDriver):
    def run(self, check: Check, case: Case, dtype: DType) -> list[Tensor]:
        """Plan the case. Returns its Tensor arguments and its results."""
        arguments = case.map(lambda array: empty(array.shape, array.dtype_for(dtype), driver=self))
        with no_grad():
            return [*arguments.values(Tensor), *tensors_in(arguments.into(check.run))]


def gpu_target(family: str, compute_units: int = 60) -> Target:
    """A modest card of that family, without the fast paths that depend on its driver."""
    return Target(
        "gpu",
        compute_units,
        max_group=256,
        vector_bytes=32,
        family=BY_NAME[family],
        has_float64=True,
        has_float16=family not in ("nvidia", "apple", "other"),
        local_bytes={"nvidia": 48, "apple": 32, "other": 32}.get(family, 64) << 10,
        cache_bytes=16 << 10,
        memory_bytes=8 << 30,
        sub_group={"gcn": 64, "cdna": 64, "intel": 8, "other": 1}.get(family, 32),
        matrix="none",
    )


def dry_run(
    check: Check, case: Case, dtype: DType, target: Target, table: TuningTable | None = None
) -> list[PlannedLaunch]:
    driver = DryDriver(target, table)
    driver.run(check, case, dtype)
    return driver.launches


def bytes_needed(check: Check, case: Case, dtype: DType) -> int:
    """What the algorithm must read and write, for a case of `check.scaled`."""
    sizes = [tensor.nbytes for tensor in DryDriver(gpu_target("other")).run(check, case, dtype)]
    count = len(case.values())
    arguments, written = sizes[:count], sum(sizes[count:])
    read = {
        Reads.NEVER: 0,
        Reads.IN_PART: sum(min(size, written) for size in arguments),
        Reads.HALF: sum(arguments) // 2,
        Reads.ONCE: sum(arguments),
        Reads.LARGEST_TWICE: sum(arguments) + max(arguments, default=0),
        Reads.TWICE: 2 * sum(arguments),
    }
    return read[check.reads] + written
