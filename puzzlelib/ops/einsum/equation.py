"""Reading an equation of einsum."""

import re
from collections import Counter
from typing import NamedTuple

from ...errors import ArgumentError
from ...kernels.launch import planned
from ...opencl import Shape

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
_FIRST_UNNAMED = 0x100  # the axes of an ellipsis get labels from here on, which no equation can have


class Equation(NamedTuple):
    """With a label for every axis."""

    inputs: tuple[str, ...]
    output: str


@planned
def parse(text: str, ranks: tuple[int, ...]) -> Equation:
    left, arrow, right = text.replace(" ", "").partition("->")
    terms = [_parts(text, term) for term in left.split(",")]
    if len(terms) != len(ranks):
        raise ArgumentError(f"{text!r} is for {len(terms)} operands, got {len(ranks)}")
    counts = [rank - len(before + after) for (before, _, after), rank in zip(terms, ranks, strict=True)]
    unnamed, inputs = "".join(chr(_FIRST_UNNAMED + place) for place in range(max(counts))), []
    for index, ((before, dots, after), count) in enumerate(zip(terms, counts, strict=True)):
        if count < 0 or (count and not dots):
            raise ArgumentError(
                f"operand {index} has {ranks[index]} axes, and {text!r} names {len(before + after)} for it"
            )
        inputs.append(before + unnamed[len(unnamed) - count :] + after)
    uses = Counter("".join(before + after for before, _, after in terms))
    if not arrow:
        return Equation(tuple(inputs), unnamed + "".join(sorted(each for each in uses if uses[each] == 1)))
    before, dots, after = _parts(text, right)
    for label, count in Counter(before + after).items():
        if count > 1 or label not in uses:
            problem = "twice" if count > 1 else "and no operand does"
            raise ArgumentError(f"the output of {text!r} has the label {label!r} {problem}")
    return Equation(tuple(inputs), before + unnamed * bool(dots) + after)


def _parts(text: str, term: str) -> tuple[str, ...]:
    """The labels before the ellipsis, the ellipsis, and those after it."""
    if not (found := _TERM.fullmatch(term)):
        raise ArgumentError(f"einsum's terms have letters and at most one '...', got {term!r} in {text!r}")
    return found.groups("")


def sizes_of(equation: Equation, shapes: tuple[Shape, ...]) -> dict[str, int]:
    """Of each label. Between operands, a size of 1 broadcasts."""
    sizes: dict[str, int] = {}
    for labels, shape in zip(equation.inputs, shapes, strict=True):
        for label, size in zip(labels, shape, strict=True):
            own, earlier = shape[labels.index(label)], sizes.get(label, 1)
            if size != own or (size != earlier and 1 not in (size, earlier)):
                name = repr(label) if label.isascii() else "an axis of '...'"
                raise ArgumentError(
                    f"in einsum, {name} has the sizes {earlier if size == own else own} and {size}: "
                    f"the shapes are {', '.join(map(str, shapes))}"
                )
            sizes[label] = size if earlier == 1 else earlier
    return sizes
