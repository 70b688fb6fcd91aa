"""Ways from one value to another, as `share` goes from 0 to 1."""

import math


def cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


def line(start: float, end: float, share: float) -> float:
    return start + (end - start) * share
