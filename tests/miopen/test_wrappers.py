import inspect

import pytest

from puzzlelib import kernels
from puzzlelib.miopen import conv, lrn, norms, pooling, recurrent, softmax

WRAPPERS = [
    function
    for module in (conv, lrn, norms, pooling, recurrent, softmax)
    for name, function in vars(module).items()
    if name in kernels.__all__ and function.__module__ == module.__name__
]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_has_its_kernels_signature(wrapper):
    def parameters(function):
        return [
            (each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()
        ]

    assert len(WRAPPERS) == 17
    assert parameters(wrapper) == parameters(getattr(kernels, wrapper.__name__))
