"""The results by which the two libraries are compared."""

import numpy as np

_MOST_SKIPPED = 16  # steps in half, until the loss scale is low enough


def first_results(call, optimizer, on_host):
    """Of a training step: the loss before and after one update, and the gradient of the last matrix."""
    results = call()
    if optimizer is None:
        return [on_host(each) for each in (results if isinstance(results, tuple) else [results])]
    matrix = [each for each in optimizer.param_groups[0]["params"] if each.ndim == 2][-1]
    loss = on_host(results)
    for _ in range(_MOST_SKIPPED):
        # After one update, the momentum is the gradient without its loss scale.
        momentum = optimizer.state[matrix].get("momentum_buffer")
        if momentum is not None and (gradient := on_host(momentum).copy()).any():
            return [loss, gradient, on_host(call())]
        call()
    raise FloatingPointError("every step was skipped")


def relative_errors(results, expected):
    """Of each, in the Euclidean norm."""
    errors = []
    for ours, theirs in zip(results, expected, strict=True):
        if ours.shape != theirs.shape:
            raise ValueError(f"a result has shape {ours.shape}, and PyTorch's {theirs.shape}")
        errors.append(np.sqrt(np.square(ours - theirs).sum(dtype=float) / np.square(theirs).sum(dtype=float)))
    return np.array(errors)
