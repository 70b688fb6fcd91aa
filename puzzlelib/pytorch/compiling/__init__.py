"""The backend "puzzlelib" of torch.compile. PyTorch finds it by its entry point.

AOTAutograd gives a forward and a backward graph of ATen operators. Each runs through the eager kernels, but
within a trace, so our compiler fuses it, plans its memory and replays it.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd

from ...errors import ArgumentError
from .aliasing import guarded
from .graphs import CompiledGraph
from .rewriting import DECOMPOSITIONS


def backend(graph: torch.fx.GraphModule, example_inputs: list[Any], **settings: Any) -> Callable[..., Any]:
    if settings:
        raise ArgumentError(f'the backend "puzzlelib" takes no mode and no options, got {settings}')
    compiler = aot_autograd(
        fw_compiler=CompiledGraph,
        bw_compiler=CompiledGraph,
        inference_compiler=functools.partial(CompiledGraph, is_inference=True),
        decompositions=DECOMPOSITIONS,
        keep_inference_input_mutations=True,
    )
    return guarded(compiler(graph, example_inputs), graph, example_inputs)  # type: ignore[no-any-return]
