"""The table's lines, in Markdown that also reads in a terminal."""

from dataclasses import dataclass, field

import numpy as np

_COLUMNS = "Ours", "Device", "Host", "Launches", "Strict", "Ratio", "Fast", "Ratio", "Error", "Target"
_NAME_WIDTH, _WIDTH = 21, 7

LEGEND = """\
Times are ms for one call in a stream of calls, and a ratio is PyTorch's time over ours. Device is the sum of
our kernels' times, and host the time to queue one call. Strict is PyTorch in true float32, and fast is with
TF32, or in the row's 16-bit type. Error is the largest relative difference of the two libraries' results."""


@dataclass
class Figures:
    """Of one row. Times are seconds."""

    ours: float | None = None
    device: float | None = None
    host: float | None = None
    launches: int | None = None
    strict: float | None = None
    fast: float | None = None
    errors: list = field(default_factory=list)  # of each result, beside each of PyTorch's layouts
    notes: list[str] = field(default_factory=list)

    def ratio(self, peer):
        return None if peer is None else peer / self.ours

    def differs(self, row):
        return not all(np.all(each <= row.tolerance) for each in self.errors)

    def meets_target(self, row):
        """None where that is not known."""
        ratio = self.ratio(self.strict if row.precision == "fp32" else self.fast)
        return None if row.target is None or ratio is None or self.differs(row) else ratio >= row.target


def _line(name, cells, note):
    padded = (f"{cell:>{max(_WIDTH, len(title))}}" for cell, title in zip(cells, _COLUMNS, strict=True))
    return f"| {name:<{_NAME_WIDTH}} | {' | '.join(padded)} | {note} |"


def heading():
    rule = _line("-" * _NAME_WIDTH, ["-" * (max(_WIDTH, len(each)) - 1) + ":" for each in _COLUMNS], "---")
    return f"{_line('Workload', _COLUMNS, 'Verdict')}\n{rule}"


def line(name, row, figures):
    def shown(value, form):
        return "" if value is None else format(value, form)

    def ms(seconds):
        return shown(seconds and seconds * 1e3, ".0f" if seconds and seconds >= 0.1 else "#.3g")

    cells = [ms(figures.ours), ms(figures.device), ms(figures.host), shown(figures.launches, "d")]
    for peer in figures.strict, figures.fast:
        cells += ms(peer), shown(figures.ratio(peer), ".2f")
    cells += shown(np.max(figures.errors) if figures.errors else None, ".0e"), shown(row.target, ".2f")
    verdict = {True: ["met"], False: ["missed"], None: ["RESULTS DIFFER"] * figures.differs(row)}
    notes = dict.fromkeys([*verdict[figures.meets_target(row)], *figures.notes])
    return _line(name, cells, "; ".join(notes).replace("|", "/"))
