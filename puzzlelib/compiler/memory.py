"""Places for the buffers that live and die inside a plan. Two share addresses if their lives do not meet."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_ALIGNMENT = 256


class Life(NamedTuple):
    nbytes: int
    first: int  # launches, both included
    last: int


def place(
    lives: Sequence[Life], hosts: Sequence[Life], chunk: int
) -> tuple[list[tuple[int, int]], list[int]]:
    """For each life its region and offset, then the sizes of the regions that are needed beyond `hosts`.

    Hosts are buffers that exist anyway, and are free outside their own lives. Further regions have up to
    `chunk` bytes. The largest buffer chooses first, and takes the lowest address that is free.
    """
    sizes = [max(1, -(-life.nbytes // _ALIGNMENT)) for life in lives]
    capacity = max([chunk // _ALIGNMENT, *sizes])
    rooms = [host.nbytes // _ALIGNMENT for host in hosts] + [capacity] * (2 * sum(sizes) // capacity + 1)
    walls = np.cumsum([0, *rooms])  # of one address space
    forever = np.iinfo(np.int64).max

    # Rows of (start, end, first, last)
    taken = [(wall, wall, 0, forever) for wall in walls]
    taken += [(walls[index], walls[index + 1], host.first, host.last) for index, host in enumerate(hosts)]
    table, count = np.array(taken + [(0, 0, 0, 0)] * len(lives), np.int64).T.copy(), len(taken)

    places, heights = [(0, 0)] * len(lives), [0] * len(rooms)
    for index in sorted(range(len(lives)), key=lambda index: -sizes[index]):
        (_, first, last), (starts, ends, firsts, lasts) = lives[index], table[:, :count]
        busy = (firsts <= last) & (lasts >= first)
        # What is busy may overlap, but a gap still runs from the n-th end to the next start.
        starts, ends = np.sort(starts[busy]), np.sort(ends[busy])
        start = int(ends[np.flatnonzero(starts[1:] - ends[:-1] >= sizes[index])[0]])
        table[:, count], count = (start, start + sizes[index], first, last), count + 1
        region = int(np.searchsorted(walls, start, "right")) - 1
        offset = start - int(walls[region])
        places[index] = region, offset * _ALIGNMENT
        heights[region] = max(heights[region], offset + sizes[index])
    return places, [height * _ALIGNMENT for height in heights[len(hosts) :] if height]
