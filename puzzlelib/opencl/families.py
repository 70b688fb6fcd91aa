"""What differs between families of GPUs, as far as the default choices of kernels depend on it."""

import re
from typing import NamedTuple


class Family(NamedTuple):
    name: str
    pattern: str  # searched for in the device's vendor and name, in lower case
    units_per_core: int  # reported compute units that together run one work-group
    resident_items: int  # work-items that a core needs in order to hide latency
    item_outputs: int  # float32 sums that a work-item can keep in registers
    fmas_per_byte: int  # multiply-adds in the time of one byte of memory traffic
    least_gflops: int = 75  # of a core of its slowest chips, at their peak in float32
    cache_per_core: int = 0  # bytes of a large last level, which drivers do not report
    full_groups: tuple[int, ...] = (256,)  # the sizes of groups with 64 sums a work-item; twice that for 128


# Mesa gives most chips their code names, and AMD's runtime their numbers.
_RDNA_APUS = "vangogh|rembrandt|raphael|phoenix|strix1|strix_halo|krackan"
_GCN_APUS = "kabini|kaveri|carrizo|stoney|raven|renoir"
_APUS = rf"gfx(801|810|90[239cd]|1013|103[3567]|1103|115)|{_GCN_APUS}|{_RDNA_APUS}"
_RDNA = Family("rdna", r"gfx1\d\d\w|rx [5-9]\d\d\d", 1, 1024, 64, 20, 225, cache_per_core=2 << 20)

# The first match counts.
FAMILIES = (
    Family("cdna", r"gfx9(08|0a|4\w|5\w)|arcturus|aldebaran|mi[123]\d\d", 1, 1024, 64, 8, 150),
    # An RDNA core is a work-group processor, which AMD's runtime counts. Mesa, which has the chip in
    # brackets, counts the two compute units of each.
    _RDNA._replace(pattern=rf"\(.*(gfx1\d\d\w|navi|{_RDNA_APUS})", units_per_core=2),
    _RDNA._replace(full_groups=(128, 256)),  # AMD's compiler has room for what rocBLAS does there: 16×8 sums
    Family("gcn", r"\bamd\b|advanced micro devices|radeon", 1, 512, 64, 12),
    # Groups of 256 would often take over 128 registers there, and each would be alone on its core.
    Family("nvidia", r"nvidia", 1, 512, 64, 16, 150, full_groups=(128,)),
    # Intel counts its vector engines, of which eight or more share a group, and has few registers a lane.
    Family("intel", r"intel", 8, 512, 32, 12),
    Family("apple", r"apple", 1, 768, 32, 16),
    Family("other", r"", 1, 512, 32, 16),
)

BY_NAME = {family.name: family for family in FAMILIES}

# The first Vega and the first Navi (gfx900 and gfx1010) have no dot product, only packed sums in half.
_AMD_MATRICES = {
    "cdna": r"gfx9(08|0a|[45]\w)",
    "rdna3": r"gfx11[05]\w",
    "rdna4": r"gfx(117|120)\w",
    "dot2": r"gfx(906|101[12]|103\w)",
}


def family_of(description: str) -> Family:
    return next(family for family in FAMILIES if re.search(family.pattern, description.lower()))


def matrix_of_amd(chip: str) -> str:
    return next((name for name, pattern in _AMD_MATRICES.items() if re.fullmatch(pattern, chip)), "none")


def is_amd_apu(name: str) -> bool:
    return re.search(_APUS, name.lower()) is not None
