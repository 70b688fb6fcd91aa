"""The kernel that measures peak arithmetic: work cut short would falsify every ceiling."""

from ....kernels.probes.timing import CHAINS, STEPS, multiply_adds
from ....opencl.dtypes import FLOAT32
from ...record import Bad, Case, Check, uniform

CHECKS = [
    Check.of(
        multiply_adds,
        lambda x, rounds: sum(range(CHAINS)) * (1 + x) ** (STEPS * rounds),
        [Case(uniform(512, low=-0.1, high=0.1), 3)],
        lambda n: Case(uniform(n * n * 64, low=-0.01, high=0.01), n),
        [Bad(Case(uniform(3), 1), "multiple")],
        (FLOAT32,),
        flops=lambda x, rounds: 2 * CHAINS * STEPS * rounds * x.size,
    )
]
