"""The work-group collectives by themselves."""

import numpy as np

from ....kernels.probes.collectives import collectives
from ....opencl.dtypes import FLOAT32, FLOAT64, INT64
from ...record import Bad, Case, Check, Host, integers


def _reference(x: Host, members: int, spacing: int) -> Host:
    segments = np.pad(x, (0, -x.size % (members * spacing))).reshape(-1, members, spacing)
    scan = 10 * segments.cumsum(1) + np.arange(segments.size).reshape(segments.shape)
    total = np.broadcast_to(scan[:, -1:], scan.shape)
    first = np.where(np.arange(members)[:, None] == 0, total, 0)
    return np.stack([first, total, scan, total]).reshape(4, segments.size)[:, : x.size]


def segment_cases(group: int) -> list[Case]:
    """Within a sub-group and across several, adjacent and strided, for groups of that many work-items."""
    shapes = (group, 1), (4, 1), (group // 4, 4), (2, 2), (2, group // 2), (32, 1), (1, 1)
    return [Case(integers(601), *shape) for shape in shapes if 0 < shape[0] * shape[1] <= group]


CHECKS = [
    Check.of(
        collectives,
        _reference,
        segment_cases(64),
        scaled=None,  # the reductions and the scan are its large cases
        bad=[Bad(Case(integers(6), 3, 1), "do not divide a work-group")],
        dtypes=(FLOAT32, INT64, FLOAT64),
    )
]
