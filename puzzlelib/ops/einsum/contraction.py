"""einsum, as diagonals, sums and batched products of strided views."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ...autograd.precision import autocast_dtype
from ...errors import DTypeError
from ...kernels.movement.axes import as_view
from ...kernels.pointwise.elementwise import assign
from ...opencl import BOOL, INT64, Shape, Tensor, View, is_float
from ...opencl.dtypes import NARROW_FLOATS, result_dtype
from ...opencl.lazy_copies import lazy_copy, view_of
from ...opencl.symbols import decided
from ..operands import as_tensor
from ..record import Op, composite
from .equation import parse, sizes_of
from .planning import Product, plan_for


class _Term(NamedTuple):
    tensor: Tensor
    labels: str


def _diagonal_of(x: View, labels: str) -> View:
    """With one axis for those that have the same label."""
    groups = [[axis for axis, own in enumerate(labels) if own == each] for each in dict.fromkeys(labels)]
    strides = tuple(sum(x.strides[axis] for axis in axes) for axes in groups)
    return View(x.tensor, tuple(x.shape[axes[0]] for axes in groups), strides)


def _on_diagonal(x: Tensor, labels: str, shape: Shape) -> Tensor:
    y = x._new(shape).fill(0)
    assign(_diagonal_of(as_view(y), labels), x)
    return y


diagonal: Op = Op(
    "labelled_diagonal",
    lambda x, labels: lazy_copy(_diagonal_of(view_of(x), labels), assign),
    {"x": lambda dy, labels, x_shape: on_diagonal(dy, labels, x_shape)},
    dtype_rule="promoted",
    create_graph="operations",
    in_json=False,
)
on_diagonal: Op = Op(
    "on_labelled_diagonal",
    _on_diagonal,
    {"x": lambda dy, labels: diagonal(dy, labels)},
    create_graph="operations",
    in_json=False,
)


@composite(operands=0, dtype_rule="promoted", in_json=False)
def einsum(equation: str, *operands: Tensor) -> Tensor:
    """Sums of products in Einstein's notation, as in `einsum("bhqd,bhkd->bhqk", query, key)`.

    A label that the output lacks is summed over, and one that an operand repeats takes its diagonal. `...`
    stands for the axes without a label. Sizes of 1 broadcast. With no `->`, the output has those axes and
    then the labels that occur once, in alphabetical order. Pairs are multiplied in an order that keeps their
    results small. If all operands are integers, a sum gives int64, and its products are all stored first.
    """
    if not isinstance(equation, str):
        raise DTypeError(f"einsum takes an equation first, as in 'ij,jk->ik', got {type(equation).__name__}")
    is_listed = len(operands) == 1 and isinstance(operands[0], list | tuple)
    tensors = [as_tensor("each operand", each) for each in (operands[0] if is_listed else operands)]
    parsed, shapes = parse(equation, tuple(x.ndim for x in tensors)), tuple(x.shape for x in tensors)
    plan, sizes = decided(plan_for, parsed, shapes), sizes_of(parsed, shapes)
    if is_float(dtype := result_dtype(x.dtype for x in tensors)):
        tensors = [x if is_float(x.dtype) else x.astype(dtype) for x in tensors]
    elif dtype != BOOL and plan.products and len(sizes) > len(parsed.output):  # or a sum's terms would wrap
        tensors = [x if x.dtype == INT64 else x.astype(INT64) for x in tensors]
    terms = dict(enumerate(map(_reduced, tensors, parsed.inputs, plan.terms)))
    for number, product in enumerate(plan.products, len(terms)):
        terms[number] = _multiplied(terms.pop(product.left), terms.pop(product.right), product, sizes)
    (result,) = terms.values()
    if len(tensors) == 1 and result.tensor._storage is tensors[0]._storage:  # which must not be shared
        return result.tensor.transpose([result.labels.index(each) for each in parsed.output])
    return _arranged(result, list(parsed.output), sizes)


def _reduced(x: Tensor, labels: str, kept: str) -> _Term:
    if len(distinct := "".join(dict.fromkeys(labels))) < len(labels):
        x = diagonal(x, labels)
    dropped = tuple(axis for axis, label in enumerate(distinct) if label not in kept)
    if dropped:
        x = x.squeeze(dropped) if all(x.shape[axis] == 1 for axis in dropped) else x.sum(dropped)
    return _Term(x, kept)


def _arranged(term: _Term, groups: list[str], sizes: Mapping[str, int]) -> Tensor:
    """With an axis for each group of labels. Those that the term lacks have size 1."""
    x, labels = term
    order = [labels.index(each) for each in "".join(groups) if each in labels]
    shape = tuple(math.prod(sizes[each] for each in group if each in labels) for group in groups)
    x = x if order == sorted(order) else x.transpose(order)
    return x if shape == x.shape else x.reshape(shape)


def _multiplied(a: _Term, b: _Term, product: Product, sizes: Mapping[str, int]) -> _Term:
    _, _, batch, m, k, n = product
    dtype, labels = result_dtype((a.tensor.dtype, b.tensor.dtype)), batch + m + n
    # A dot product would waste the tiles of a matrix product. But in 16 bits, its terms must not be rounded.
    if k and is_float(dtype) and (m or n or dtype in NARROW_FLOATS or autocast_dtype() is not None):
        y = _arranged(a, [*batch, m, k], sizes) @ _arranged(b, [*batch, k, n], sizes)
        shape = tuple(sizes[each] for each in labels)
        return _Term(y if shape == y.shape else y.reshape(shape), labels)
    y = _arranged(a, [*labels, *k], sizes) * _arranged(b, [*labels, *k], sizes)
    return _Term(y.sum(tuple(range(len(labels), y.ndim))) if k else y, labels)
