"""The check records of our kernels, run through MIOpen's wrappers."""

import dataclasses
from collections.abc import Callable
from typing import Any

from ..miopen import conv, lrn, norms, pooling, recurrent, softmax
from . import all_checks
from .record import Case, Check, given, integers, normal
from .records.norms import response_norm as lrn_records
from .records.norms.batch_norm import with_running
from .records.recurrent import stack as recurrent_records
from .records.spatial import pooling as pooling_records


def _rnn_backward(dy: Any, dh: Any, dc: Any, *args: Any, wanted: Any = True, **options: Any) -> Any:
    saved: Any = recurrent.rnn(*args, **options, wanted=wanted)[3]
    return recurrent.rnn_backward(dy, dh, dc, saved)


_RUNS: dict[str, Callable[..., Any]] = {
    **{
        family + ending: getattr(conv, f"conv{ending}")
        for family in ("conv", "depthwise")
        for ending in ("", "_backward_data", "_backward_weights")
    },
    "batch_norm": with_running(norms.batch_norm),
    "batch_norm_backward": norms.batch_norm_backward,
    "instance_norm": with_running(norms.instance_norm),
    "instance_norm_backward": norms.instance_norm_backward,
    "lrn": lrn.lrn,
    "lrn_backward": lrn.lrn_backward,
    "max_pool": pooling.max_pool,
    "max_pool_backward": pooling.max_pool_backward,
    "avg_pool": pooling.avg_pool,
    "avg_pool_backward": pooling.avg_pool_backward,
    "softmax": softmax.softmax,
    "softmax_backward": softmax.softmax_backward,
    "rnn": recurrent.rnn,
    "rnn_backward": _rnn_backward,
}

# The records dwell on options that MIOpen lacks. These are the plain cases, and those at its own edges.
_STACKS = [
    recurrent_records.stack_case(mode, layers, sides, 3, 2, full=full)
    for mode in ("lstm", "gru", "tanh")
    for layers, sides, full in ((2, 2, True), (1, 1, False))
]
_STACKS += [Case(case.args[0], None, None, *case.args[3:], **case.kwargs) for case in _STACKS[::2]]
_STACKS.append(recurrent_records.stack_case("relu", 1, 1, 2, 2))
_LRN = [((2, 3, 7, 9), 3, 0.75, "map"), ((1, 2, 19, 37), 5, 0.6, "map"), ((2, 5, 3), 5, 0.75, "cross")]
_POOLS = [
    ((2, 3, 9, 8), 3, 2, 1),
    ((2, 3, 21), 4, 3, 2),
    ((1, 2, 18, 17), 17, 1, 0),
    ((1, 2, 9, 11), 2, 3, 0),
]
_AVERAGES = [(*pool, False, padded) for pool in _POOLS for padded in (True, False)]
_MORE_SAMPLES = {
    "lrn": [lrn_records.lrn_case(*each) for each in _LRN],
    "lrn_backward": [lrn_records.lrn_backward_case(*each) for each in _LRN],
    "max_pool": [Case(integers(*shape), *window) for shape, *window in _POOLS],
    "max_pool_backward": [pooling_records.max_backward_case(*each) for each in _POOLS],
    "avg_pool": [Case(normal(*shape), *window) for shape, *window in _AVERAGES],
    "avg_pool_backward": [pooling_records.avg_backward_case(*each) for each in _AVERAGES],
    "softmax": [Case(given([[[1.0, -3], [2, 5]]]), 1)],
    "rnn": _STACKS,
    "rnn_backward": list(map(recurrent_records.with_gradients, _STACKS)),
}


def miopen_checks() -> dict[str, Check]:
    """By the record's name. A case that MIOpen is not used for raises Declined."""
    return {
        name: dataclasses.replace(check, run=run, samples=[*check.samples, *_MORE_SAMPLES.get(name, ())])
        for name, run in _RUNS.items()
        for check in [all_checks()[name]]
    }
