"""Sampling on an affine grid."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ....kernels.spatial.sampling import affine_backward_data, affine_backward_theta, affine_sample
from ....opencl import FLOAT32, Shape
from ...record import Array, Bad, Case, Check, Host, normal
from ..cores.primitives import UPPER_CHUNKS


def _corners(theta: Host, image: Shape, size: Shape, aligned: bool) -> list[tuple[Host, Host, Host]]:
    """For each corner, as (batch, pixels): its place in a plane, its weight, and that weight's slopes."""
    spans = [(np.arange(n) - (n - 1) / 2) * 2 / max(n - aligned, 1) for n in size]
    v, u = (each.ravel() for each in np.meshgrid(*spans, indexing="ij"))
    grid, sizes = np.stack([u, v, np.ones_like(u)]), np.array(image[::-1])[:, None]
    places, corners = theta @ grid * (sizes - aligned) / 2 + (sizes - 1) / 2, []
    for offset in np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[..., None]:
        corner = np.floor(places) + offset
        inside, shares = ((corner >= 0) & (corner < sizes)).all(1), 1 - abs(places - corner)
        slopes = inside[:, None] * shares[:, ::-1] * (2 * offset - 1) * (sizes - aligned) / 2
        index = np.where(inside, corner[:, 1] * image[1] + corner[:, 0], 0).astype(int)
        corners.append((index, inside * shares.prod(1), slopes[:, :, None] * grid))
    return corners


def _planes(x: Host) -> Host:
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def _at(x: Host, index: Host) -> Host:
    return np.take_along_axis(_planes(x), index[:, None], 2)


def _sample(x: Host, theta: Host, size: Shape, aligned: bool) -> Any:
    terms = [
        _at(x, index) * weight[:, None] for index, weight, _ in _corners(theta, x.shape[2:], size, aligned)
    ]
    return np.sum(terms, 0).reshape(x.shape[:2] + size)


def _backward_theta(dy: Host, x: Host, theta: Host, aligned: bool) -> Any:
    return sum(
        np.einsum("np,naip->nai", (_planes(dy) * _at(x, index)).sum(1), slopes)
        for index, _, slopes in _corners(theta, x.shape[2:], dy.shape[2:], aligned)
    )


def _backward_data(dy: Host, theta: Host, shape: Shape, aligned: bool) -> Host:
    dx = np.zeros(shape)
    images, channels, _ = np.ogrid[: shape[0], : shape[1], :1]
    for index, weight, _ in _corners(theta, shape[2:], dy.shape[2:], aligned):
        np.add.at(_planes(dx), (images, channels, index[:, None]), _planes(dy) * weight[:, None])
    return dx


def _maps(batch: int) -> Array:
    """Sixteenths. With the sizes here, places are then exact, and none is rounded across a pixel's edge."""
    return Array((batch, 2, 3), lambda random: np.eye(2, 3) + random.integers(-6, 7, (batch, 2, 3)) / 16)


_SAMPLES = [
    ((2, 3, 7, 10), (5, 9), True),
    ((1, 19, 3, 5), (8, 4), False),
    ((2, 1, 1, 4), (1, 3), True),
    ((0, 2, 3, 3), (2, 2), True),
]


def _check(kernel: Any, reference: Any, case: Callable[[Shape, Shape, bool], Case], **more: Any) -> Check:
    def scaled(n: int) -> Case:
        return case((n, max(n, 16), 65, 65), (65, 65), True)

    return Check.of(kernel, reference, [case(*sample) for sample in _SAMPLES], scaled, **more)


def _forward(shape: Shape, size: Shape, aligned: bool) -> Case:
    return Case(normal(*shape), _maps(shape[0]), size, aligned)


def _of_theta(shape: Shape, size: Shape, aligned: bool) -> Case:
    return Case(normal(*shape[:2], *size), normal(*shape), _maps(shape[0]), aligned)


def _of_data(shape: Shape, size: Shape, aligned: bool) -> Case:
    return Case(normal(*shape[:2], *size), _maps(shape[0]), shape, aligned)


_BAD = [
    Bad(Case(normal(2, 1, 3, 3), normal(2, 6), (3, 3), True), "shape (2, 2, 3)"),
    Bad(Case(normal(2, 3, 3), _maps(2), (3, 3), True), "(batch, channels, height"),
]
CHECKS = [
    _check(affine_sample, _sample, _forward, bad=_BAD),
    _check(affine_backward_theta, _backward_theta, _of_theta),
    _check(affine_backward_data, _backward_data, _of_data, dtypes=(FLOAT32,), narrow=UPPER_CHUNKS),
]
