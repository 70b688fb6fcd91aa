"""The inverse of the normal distribution function, which turns uniform draws into truncated normal ones."""

import math
from functools import partial
from statistics import NormalDist

import numpy as np

from ...kernels.pointwise.functions import float_function
from .record import Pointwise

_inverse = NormalDist().inv_cdf

normal_quantile = Pointwise(
    "normal_quantile",
    partial(float_function, "normal_quantile", file="pointwise/normal_quantile.cl"),
    {"share": None},
    reference=np.vectorize(lambda share: _inverse(share) if 0 < share < 1 else math.nan, [float]),
    domain=(0.005, 0.995),
    in_json=False,
)
