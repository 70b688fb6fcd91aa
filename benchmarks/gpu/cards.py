"""Finding our OpenCL device among PyTorch's."""

from typing import NamedTuple


class Card(NamedTuple):
    name: str
    bus: int | None = None  # PCI, where it is known
    domain: int | None = None
    chip: str | None = None  # AMD's, such as gfx1100


def same_card(ours, twins, theirs):
    """Its index among `theirs` or None, and how that is known. OpenCL lists `twins` cards of our name."""
    on_bus = [
        index
        for index, each in enumerate(theirs)
        if ours.bus is not None
        and each.bus == ours.bus
        and (None in (ours.domain, each.domain) or each.domain == ours.domain)
    ]
    if len(on_bus) == 1:
        return on_bus[0], f"the card on the same PCI bus, {ours.bus:#04x}"
    alike = [index for index, each in enumerate(theirs) if _is_alike(ours, each)]
    if not alike:
        seen = ", ".join(each.name for each in theirs) or "no GPU"
        return None, f"it sees {seen}, and we use {ours.name}"
    if len(alike) == twins == 1:
        return alike[0], "the only card of this kind"
    return alike[0], "a card of the same kind, which may be another one"


def _is_alike(ours, theirs):
    if theirs.chip and "gfx" in ours.name:
        return theirs.chip in ours.name
    return bool(theirs.name) and theirs.name.lower() in ours.name.lower()
