"""The original's CLBlas, CLBlasGroup, MatVec and MatVecBatch."""

from typing import Any

import numpy as np

from .. import kernels
from ..opencl import Tensor
from .arrays import adapter

Out = Tensor | None


@adapter
def mulMatrixOnMatrix(
    A: Tensor,
    B: Tensor,
    out: Out = None,
    transpA: bool = False,
    transpB: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Tensor:
    return kernels.matmul(A, B, transpose_a=transpA, transpose_b=transpB, alpha=alpha, beta=beta, out=out)


@adapter
def mulMatrixOnVec(
    A: Tensor, x: Tensor, out: Out = None, transpMat: bool = False, alpha: float = 1.0, beta: float = 0.0
) -> Tensor:
    return kernels.mul_matrix_on_vec(A, x, out, transpMat, alpha, beta)


@adapter
def sumOnMatrix(
    A: Tensor, out: Out = None, cols: bool = True, alpha: float = 1.0, beta: float = 0.0
) -> Tensor:
    return kernels.sum_on_matrix(A, out, cols, alpha, beta)


outer, addVectorToVector = adapter(kernels.outer), adapter(kernels.add_scaled)


def addMatrixToMatrix(A: Tensor, B: Tensor, out: Out = None, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return addVectorToVector(A, B, out, alpha, beta)


def toVectorAddVector(y: Tensor, x: Tensor, alpha: float = 1.0) -> Tensor:
    return addVectorToVector(x, y, y, alpha)


@adapter
def mulVectorOnScalar(x: Tensor, scalar: float) -> Tensor:
    x *= scalar
    return x


def dot(x: Tensor, y: Tensor) -> float:
    return float(kernels.dot(x, y))


def vectorL1Norm(x: Tensor) -> float:
    return float(kernels.vector_norm(x, 1))


def vectorL2Norm(x: Tensor) -> float:
    return float(kernels.vector_norm(x, 2))


@adapter
def mulTensorBatch(
    A: Tensor,
    B: Tensor,
    formatA: Any = "bgp",
    formatB: Any = "bgp",
    out: Out = None,
    formatOut: Any = "bgp",
    transpA: bool = False,
    transpB: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Tensor:
    return kernels.mul_tensor_batch(A, B, formatA, formatB, out, formatOut, transpA, transpB, alpha, beta)


@adapter
def mulTensorOnVecGroup(
    tensor: Tensor,
    vecs: Tensor,
    out: Out = None,
    formatT: Any = "bgp",
    transpT: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Tensor:
    return kernels.mul_tensor_on_vec_group(tensor, vecs, out, formatT, transpT, alpha, beta)


@adapter
def sumOnTensorGroup(
    tensor: Tensor,
    out: Out = None,
    formatT: Any = "bgp",
    cols: bool = True,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Tensor:
    return kernels.sum_on_tensor_group(tensor, out, formatT, cols, alpha, beta)


@adapter
def outerBatch(xs: Tensor, ys: Tensor, outs: Out = None, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return kernels.outer_batch(xs, ys, outs, alpha, beta)


@adapter
def dotBatch(xs: Tensor, ys: Tensor, outs: Out = None, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return kernels.dot_batch(xs, ys, outs, alpha, beta)


@adapter
def addVecToMat(
    vec: Tensor,
    mat: Tensor,
    axis: int = 0,
    inplace: bool = True,
    out: Out = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    gamma: float = 0.0,
) -> Tensor:
    return kernels.add_vec_to_mat(vec, mat, axis, mat if inplace else out, alpha, beta, gamma)


def addVecToMatBatch(
    vecs: Tensor, mats: Tensor, axis: int = 0, inplace: bool = False, out: Out = None
) -> Tensor:
    return addVecToMat(vecs, mats, axis, inplace, out)


@adapter
def argmax(mat: Tensor, axis: int = 0) -> Tensor:
    return mat.argmax(axis).astype(np.int32)


@adapter
def argmin(mat: Tensor, axis: int = 0) -> Tensor:
    return mat.argmin(axis).astype(np.int32)


def argmaxBatch(mats: Tensor, axis: int = 0) -> Tensor:
    return argmax(mats, axis)


def argminBatch(mats: Tensor, axis: int = 0) -> Tensor:
    return argmin(mats, axis)
