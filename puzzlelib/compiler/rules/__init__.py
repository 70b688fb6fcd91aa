"""The rewrites of a graph. Each keeps the results, within rounding, whoever else reads what it touches."""

from ..graph import Graph
from .chains import join_chains, join_first_readers
from .dead import drop_dead_work
from .folding import fold_batch_norms
from .repeats import recompute_from_read_inputs, repeat_in_each_reader
from .siblings import join_sibling_sums
from .statistics import tally_in_convolutions
from .tails import append_tails

# The first two look for steps of batch norm, which the others would dissolve.
RULES = (
    drop_dead_work,
    fold_batch_norms,
    tally_in_convolutions,
    join_chains,
    repeat_in_each_reader,
    recompute_from_read_inputs,
    join_sibling_sums,
    drop_dead_work,
    append_tails,
    join_first_readers,
)


def rewrite(graph: Graph) -> None:
    for rule in RULES:
        rule(graph)
