"""The rewrites of a compiled call. Each keeps the results, whoever else reads what it touches.

Those of element-wise work and reductions are in kernels/fusion/, and those of products are here.
"""

from ...kernels.fusion.rounding import widen_intermediates
from ...kernels.fusion.rules.cleanup import drop_dead_code, rename_overwritten
from ...kernels.fusion.rules.horizontal import join_sibling_reductions
from ...kernels.fusion.rules.recompute import recompute_from_read_inputs, recompute_in_each_reader
from ...kernels.fusion.rules.vertical import join_chains, join_first_readers
from ..net_graph import NetGraph
from .channel_statistics import move_statistics_into_convolutions
from .epilogues import append_epilogue_ops
from .folding import fold_batch_norms

RULES = (
    drop_dead_code,
    # These two look for steps of batch norm, which the others would dissolve.
    fold_batch_norms,
    move_statistics_into_convolutions,
    rename_overwritten,
    widen_intermediates,
    join_chains,
    recompute_in_each_reader,
    recompute_from_read_inputs,
    join_sibling_reductions,
    drop_dead_code,
    append_epilogue_ops,
    join_first_readers,
)


def rewrite(graph: NetGraph) -> None:
    for rule in RULES:
        rule(graph)
