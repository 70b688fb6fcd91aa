"""The order of an einsum's products, and which axes each takes as its batch, M, K and N."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ...kernels.launch import planned
from ...opencl import Shape
from .equation import Equation, sizes_of

_SHORTEST_RUN = 32  # a product of fewer rows wastes more than a copy costs


class Product(NamedTuple):
    """Of two terms, by their numbers. Its result is the next term, with the labels batch + m + n.

    A term may lack labels of the batch, and is then broadcast.
    """

    left: int
    right: int
    batch: str
    m: str
    k: str
    n: str


class Plan(NamedTuple):
    """It has no sizes, so one serves for many."""

    terms: tuple[str, ...]  # the labels that each operand keeps
    products: tuple[Product, ...]


@planned
def plan_for(equation: Equation, shapes: tuple[Shape, ...]) -> Plan:
    """Greedy: each step takes the pair that leaves the fewest elements, and outer products come last."""
    sizes = sizes_of(equation, shapes)
    # An axis that is broadcast is dropped, and one that no one else has is summed first.
    full = [
        "".join({label: None for label, size in zip(labels, shape, strict=True) if size == sizes[label]})
        for labels, shape in zip(equation.inputs, shapes, strict=True)
    ]
    everywhere = "".join(full) + equation.output
    terms = ["".join(each for each in labels if everywhere.count(each) > 1) for labels in full]
    waiting, products = dict(enumerate(terms)), list[Product]()

    def kept_by(pair: tuple[int, int]) -> set[str]:
        needed = set(equation.output).union(*(own for number, own in waiting.items() if number not in pair))
        return needed & {*waiting[pair[0]], *waiting[pair[1]]}

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        a, b = (set(waiting[number]) for number in pair)
        growth = _size(kept_by(pair), sizes) - _size(a, sizes) - _size(b, sizes)
        return not a & b, growth, _size(a | b, sizes)

    while len(waiting) > 1:
        pair = min(itertools.combinations(waiting, 2), key=cost)
        product = _product(pair, waiting, kept_by(pair), equation.output, sizes)
        del waiting[pair[0]], waiting[pair[1]]
        waiting[len(terms) + len(products)] = product.batch + product.m + product.n
        products.append(product)
    return Plan(tuple(terms), tuple(products))


def _product(
    pair: tuple[int, int], terms: Mapping[int, str], kept: set[str], output: str, sizes: Mapping[str, int]
) -> Product:
    """Labels keep their order in the operands, so that they merge into one axis without a copy."""

    def place(label: str) -> int:
        return output.index(label) if label in output else len(output)

    def free_of(own: int, other: int) -> str:
        return "".join(each for each in terms[own] if each not in terms[other])

    larger = max((terms[number] for number in pair), key=lambda labels: _size(labels, sizes))
    k = "".join(each for each in larger if each not in kept)
    if not k:
        labels = dict.fromkeys(larger + terms[pair[0]] + terms[pair[1]])
        return Product(*pair, "".join(sorted(labels, key=place)), "", "", "")
    merged = {
        own: _merged(free_of(own, other), terms[own], _size(free_of(other, own), sizes), sizes)
        for own, other in (pair, pair[::-1])
    }
    left, right = sorted(pair, key=lambda number: max(map(place, merged[number]), default=-1))
    inner = merged[left] + k + merged[right]
    batch = [each for each in dict.fromkeys(terms[left] + terms[right]) if each not in inner]
    return Product(left, right, "".join(sorted(batch, key=place)), merged[left], k, merged[right])


def _merged(free: str, labels: str, others: int, sizes: Mapping[str, int]) -> str:
    """Those of a term's `free` labels that become one axis of its matrices.

    If they are not neighbours, the last run of them alone spares a copy, and the others join the batch. The
    other term's gradient is then a stack, which is no larger than that copy if the run is as long as the
    `others`, the free elements of that term.
    """
    run = next(free[start:] for start in range(len(free) + 1) if free[start:] in labels)
    return run if _size(run, sizes) >= max(others, _SHORTEST_RUN) else free


def _size(labels: Iterable[str], sizes: Mapping[str, int]) -> int:
    return math.prod(sizes[each] for each in labels)
