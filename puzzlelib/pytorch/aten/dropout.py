"""Dropout, with the mask that PyTorch keeps for its gradient."""

from typing import Any

import torch

from ...kernels.pointwise.random import dropout_with_mask
from ...opencl import View
from ..elementwise import pointwise
from ..formulas import Formula
from ..lists import dense_layout
from ..memory import place_of, readable, theirs
from ..registry import on_their_tensors


@on_their_tensors("native_dropout")
def dropout(x: torch.Tensor, p: float, train: bool | None) -> Any:
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    place = place_of(x)
    if isinstance(place, View) and dense_layout(place.shape, place.strides):
        return tuple(theirs(place._replace(tensor=each)) for each in dropout_with_mask(place.tensor, p))
    return tuple(map(theirs, dropout_with_mask(readable(place), p)))


pointwise("native_dropout_backward")(Formula(lambda dy, mask, scale=1: dy * mask * scale, "only float"))
