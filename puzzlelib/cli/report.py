"""What a finished run shows of itself: a confusion matrix and, with matplotlib, pictures."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import Dataset
from ..errors import MissingExtraError
from ..extras import require
from ..files import writing
from ..modules import Conv2d, Linear
from ..training import Trainer
from ..training.batches import batches_of
from ..training.meter import Epoch
from .run_folder import Run
from .spreadsheet import write_csv

_MOST_CLASSES, _MOST_NAMED, _MOST_FILTERS = 1000, 40, 64


def write_report(folder: Path, run: Run, trainer: Trainer, val: Dataset, batch_size: int) -> None:
    names = list(run.class_names)
    counts = _confusion(trainer, val, len(names), batch_size) if len(names) <= _MOST_CLASSES else None
    if counts is not None:
        rows = ([name, *row] for name, row in zip(names, counts.tolist(), strict=True))
        write_csv(folder / "confusion.csv", [["actual \\ predicted", *names], *rows])
    try:
        new_figure = require("matplotlib.figure").Figure
    except MissingExtraError as error:
        print(f"No pictures: {error}")
        return
    drawings: dict[str, Any] = {"curves": (_draw_curves, trainer.history), "filters": (_draw_filters, run)}
    if counts is not None:
        drawings["confusion"] = _draw_confusion, counts, names
    for name, (draw, *arguments) in drawings.items():
        figure = new_figure(layout="constrained")
        with warnings.catch_warnings(), writing(folder / f"{name}.png") as file:
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            draw(figure, *arguments)
            figure.savefig(file, format="png")
    print(f"Drew {', '.join(f'{name}.png' for name in drawings)}")


def _confusion(trainer: Trainer, val: Dataset, classes: int, batch_size: int) -> NDArray[np.int64]:
    counts = np.zeros((classes, classes), np.int64)
    for indices in batches_of(np.arange(len(val)), batch_size):
        inputs, labels = val[indices]
        np.add.at(counts, (labels, trainer.predict(inputs, batch_size=batch_size).argmax(1)), 1)
    return counts


def _draw_curves(figure: Any, history: Sequence[Epoch]) -> None:
    figure.set_size_inches(9, 3.6)
    for axes, kind in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for split, label in ("train", "training"), ("val", "validation"):
            values = [getattr(epoch, f"{split}_{kind}") for epoch in history]
            axes.plot([epoch.epoch for epoch in history], values, marker=".", label=label)
        axes.set(xlabel="epoch", ylabel=kind)
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        axes.grid(alpha=0.3)
        axes.legend()


def _draw_confusion(figure: Any, counts: NDArray[Any], names: Sequence[str]) -> None:
    side, axes = min(4 + 0.3 * len(names), 14), figure.subplots()
    figure.set_size_inches(side, side)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted", ylabel="actual", title="Validation samples")
    if len(names) <= _MOST_NAMED:
        labels = [name if len(name) <= 24 else f"{name[:23]}…" for name in names]
        axes.set_xticks(range(len(names)), labels, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(names)), labels, parse_math=False)
        for row, column in zip(*counts.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8)


def _draw_filters(figure: Any, run: Run) -> None:
    """The first layer's, each scaled so that 0 is grey."""
    layer = next(each for each in run.net.modules() if isinstance(each, Conv2d | Linear))
    weights, axes = layer.weight.get()[:_MOST_FILTERS].astype(np.float32), figure.subplots()
    axes.set_title("First layer")
    if len(run.preprocessing.shape) == 1:
        limit = np.abs(weights).max()
        figure.colorbar(
            axes.imshow(weights, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto"), label="weight"
        )
        axes.set(xlabel="input", ylabel="unit")
        return
    filters = weights.reshape(
        len(weights), *(weights.shape[1:] if weights.ndim == 4 else run.preprocessing.shape)
    )
    filters = 0.5 + filters / (2 * np.abs(filters).max((1, 2, 3), keepdims=True).clip(1e-12))
    columns = math.ceil(math.sqrt(len(filters)))
    framed = np.pad(filters, ((0, -len(filters) % columns), (0, 0), (0, 1), (0, 1)), constant_values=1)
    _, channels, height, width = framed.shape
    grid = framed.reshape(-1, columns, channels, height, width).transpose(0, 3, 1, 4, 2)
    axes.imshow(
        grid.reshape(-1, columns * width, channels), cmap="gray", vmin=0, vmax=1, interpolation="nearest"
    )
    axes.set_axis_off()
