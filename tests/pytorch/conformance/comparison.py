"""Whether the device's answer is the CPU's.

Integers, dtypes, shapes and shared memory must be the same. Floats pass if `torch.testing.assert_close` would
take them. Otherwise the call is repeated in float64, and the error against that may be the sum of:

- `ulps` roundings of the result, and what as many roundings of each input would do to it. That is the bound
  of a backward stable algorithm. OpenCL allows a float32 function 16 ulp. A 16-bit operator computes in
  float32, so it gets one rounding for its result and one for a tensor on its way.
- Twice the CPU's own largest error in that tensor, for what PyTorch composes of several operators. For an
  element-wise operator that is its error in the same element.
"""

import contextlib
import functools

import torch

from .calls import DEVICE, observe

_RELATIVE = {torch.float16: 1e-3, torch.bfloat16: 1.6e-2, torch.float32: 1.3e-6, torch.float64: 1e-7}
_NUDGE, _NUDGES = 1e-10, 4


class NoOracle(Exception):
    """The CPU does not take the call."""


def compare(call):
    """Raises an AssertionError for a wrong answer. Gives what the CPU did."""
    try:
        expected = observe(call, "cpu")
    except Exception as error:
        if call.backward:
            return compare(call._replace(backward=False))
        raise NoOracle(str(error)) from error
    got = observe(call, DEVICE)
    assert got.values.keys() == expected.values.keys(), f"{list(got.values)} for {list(expected.values)}"
    assert got.aliases == expected.aliases, f"shares memory with {got.aliases}, not {expected.aliases}"
    for name, value in expected.values.items():
        assert _form(got.values[name]) == _form(value), (
            f"{name} is {_form(got.values[name])}, not {_form(value)}"
        )
    if not call.has_values:
        return expected
    if expected.is_random and not call.defined:
        again = observe(call, DEVICE)
        for name, value in got.values.items():
            assert _same(value, again.values[name]).all(), f"{name} does not follow from the seed"
            is_lost = value is not None and value.isnan().any() and not expected.values[name].isnan().any()
            assert not is_lost, f"{name} has NaN"
        return expected
    is_other_choice = call.defined and not all(map(torch.equal, got.choices, expected.choices))
    exact = functools.cache(lambda: _exact(call))
    for name, value in expected.values.items():
        if not (is_other_choice and name.startswith("gradient")):
            _expect_close(name, got.values[name], value, exact, _coarsest(expected), call.is_elementwise)
    return expected


def _form(x):
    return (x.dtype, tuple(x.shape)) if isinstance(x, torch.Tensor) else type(x)


def _same(a, b):
    return torch.as_tensor((a == b) | ((a != a) & (b != b)))


def _coarsest(seen):
    dtypes = [x.dtype for x in seen.values.values() if isinstance(x, torch.Tensor) and x.is_floating_point()]
    return max(dtypes, key=lambda dtype: torch.finfo(dtype).eps, default=torch.float32)


def _real(x):
    return (torch.view_as_real(x.resolve_conj()) if x.is_complex() else x).resolve_neg()


def _expect_close(name, got, expected, exact, coarsest, is_elementwise):
    if not isinstance(expected, torch.Tensor):
        assert _same(got, expected), f"{name} is {got}, not {expected}"
        return
    got, expected = _real(got), _real(expected)
    is_right = _same(got, expected)
    if expected.is_floating_point() and not is_right.all():
        dtype, got, expected = expected.dtype, got.double(), expected.double()
        is_right |= torch.isclose(got, expected, _RELATIVE[dtype], 1e-7 if dtype == torch.float64 else 1e-5)
        if not is_right.all() and name in exact():
            value, slope = exact()[name]
            own = (expected - value).abs().nan_to_num(0, 0, 0)
            own = own if is_elementwise else own.max()
            ulps = 2 if coarsest.itemsize == 2 else 16
            bound = ulps * torch.finfo(coarsest).eps * (value.abs() + slope) + 2 * own
            is_right |= value.isfinite() & ((got - value).abs() <= bound)
            is_right |= _same(got, value.to(dtype).double())
    wrong = ~is_right
    assert not wrong.any(), (
        f"{name} differs in {int(wrong.sum())} of {wrong.numel()}: "
        f"{got[wrong][:3].tolist()} for {expected[wrong][:3].tolist()}"
    )


def _exact(call):
    """Each value in float64, and how far it moves for a relative change of the inputs, but for jumps."""
    generator = torch.Generator().manual_seed(2)

    def nudged(x):
        return x.double() * (1 + _NUDGE * torch.randn(x.shape, generator=generator, dtype=torch.float64))

    try:
        runs = [observe(call, "cpu", torch.Tensor.double).values]
    except Exception:
        return {}
    for _ in range(_NUDGES):
        with contextlib.suppress(Exception):  # a probability of 1 may have become more
            runs.append(observe(call, "cpu", nudged).values)
    found = {}
    for name, value in runs[0].items():
        if isinstance(value, torch.Tensor) and all(run[name].shape == value.shape for run in runs):
            value, *others = (_real(run[name]).double() for run in runs)
            moves = torch.stack([(each - value).abs().nan_to_num(0, 0, 0) for each in (value, *others)])
            found[name] = value, moves.where(moves < 1e-6 * (1 + value.abs()), 0).amax(0) / _NUDGE
    return found
