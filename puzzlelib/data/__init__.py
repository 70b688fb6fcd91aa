"""Data sets, and the preprocessing that turns pictures and tables into a net's input."""

from .columns import Columns
from .dataset import Dataset
from .per_sample import PerSample
from .preprocessing import Preprocessing
from .sources import load
from .splits import Splits

__all__ = ["Columns", "Dataset", "PerSample", "Preprocessing", "Splits", "load"]
