"""Products with a matrix of weights, and look-ups in one."""

from ..errors import ArgumentError, OutOfRangeError
from ..kernels.launch import expect_tensor
from ..kernels.movement.indices import IndexRule, Indices, on_device
from ..opencl import Tensor
from ..opencl.shapes import as_integers
from ..ops import gemm
from ..ops.movement import embedding as look_up


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias: (..., in_features) → (..., out_features)."""
    if isinstance(weight, Tensor) and len(weight.shape) != 2:
        raise ArgumentError(f"weight must be (out_features, in_features), got shape {weight.shape}")
    return gemm.linear(input, weight, bias)


def embedding(
    input: Indices,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """weight[input], for an integer Tensor or host array. Row `padding_idx` gets no gradient.

    The arguments after that are refused unless they have their defaults.
    """
    check_embedding(max_norm, norm_type, scale_grad_by_freq, sparse)
    expect_tensor("weight", weight)
    rows = len(weight)
    padding_idx = None if padding_idx is None else padding_row(padding_idx, rows)
    return look_up.embedding(weight, on_device(input, IndexRule(rows), weight.driver), padding_idx)


def check_embedding(max_norm: float | None, norm_type: float, scale_grad_by_freq: bool, sparse: bool) -> None:
    if max_norm is not None or norm_type != 2 or scale_grad_by_freq or sparse:
        raise ArgumentError(
            "max_norm, norm_type, scale_grad_by_freq and sparse are not supported, got "
            f"{max_norm=}, {norm_type=}, {scale_grad_by_freq=}, {sparse=}"
        )


def padding_row(padding_idx: int, rows: int) -> int:
    (row,) = as_integers([padding_idx], "padding_idx")
    if not -rows <= row < rows:
        raise OutOfRangeError(f"padding_idx {row} is out of range for {rows} embeddings")
    return row % rows
