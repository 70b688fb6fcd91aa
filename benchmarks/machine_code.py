"""What a kernel needs of a GPU, as amd.py and nvidia.py read it from machine code."""

from typing import NamedTuple


class Resources(NamedTuple):
    """The main loop is the innermost one with the most arithmetic. Its rare branches count too."""

    vgprs: int  # registers of a work-item
    scratch: int  # bytes for each work-item
    local: int  # bytes for each group
    occupancy: int  # sub-groups on one SIMD
    fma_share: float  # of multiply-adds or packed dot products, among the main loop's vector instructions
    stalls: int  # on AMD, waits for global memory between that loop's first load and the arithmetic after it
    calls: int  # of functions that were not inlined, whose needs the other figures would miss
    groups: int  # resident on one compute unit
    loads: tuple[int, ...]  # the bytes of each of the main loop's loads from global memory
    mmas: int  # its matrix instructions
    loop: tuple[str, ...]  # its instructions
    overall_share: float  # as `fma_share`, but counting AMD's scalar instructions and waits, which run beside

    def __repr__(self):
        fields = (f"{name}={value}" for name, value in self._asdict().items() if name != "loop")
        return f"Resources({', '.join(fields)}, loop={len(self.loop)})"
