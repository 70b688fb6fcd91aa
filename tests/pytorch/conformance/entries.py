"""The entries of PyTorch's `op_db` and `module_db` as calls, and the outcome of each."""

import os
import random
import re
import warnings
from unittest import mock

import torch
from torch.testing._internal import common_methods_invocations as invocations
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.opinfo import core

from puzzlelib.errors import DeviceError
from puzzlelib.pytorch import fallbacks

from .calls import DEVICE, Call, mapped, moved, tensors, transposed, with_gaps
from .comparison import NoOracle, compare
from .draws import DRAWS, compare_distributions

OPERATORS = {
    each.full_name: each for each in invocations.op_db if torch.float32 in each.supported_dtypes("cpu")
}
MODULES = {each.name: each for each in module_db}

_UNINITIALISED = "empty", "new_empty", "resize_"


def _chosen_values(result, x, dim=-1, keepdim=False):
    if isinstance(result, torch.Tensor) or not x.ndim:
        return result
    values, indices = result
    return values, x.gather(dim, indices if indices.ndim == x.ndim else indices.unsqueeze(dim))


def _top(result, x, k, dim=-1, largest=True, is_sorted=True):
    return [each if is_sorted else each.sort(dim).values for each in _chosen_values(result, x, dim)]


def _statistics(result, *args):
    """Those of 16-bit tensors stay float32 for the backward pass, where the CPU rounds them."""
    return [each.to(result[0].dtype) for each in result[:3]]


def _batch_norm(result, *args):
    """In eval mode the CPU leaves the statistics empty, and PyTorch expects them of every other device."""
    return _statistics(result) if args[-3] else result[0]


def _with_the_cpus_numbers(function):
    def randn(*shape, device, **options):
        return original(*shape, **options).to(device)

    original = torch.randn
    return mock.patch.object(torch, "randn", randn)(function)


# Where several answers are right.
DEFINED = {
    "topk": _top,
    "kthvalue": lambda result, x, k, *args: _chosen_values(result, x, *args),
    "median": _chosen_values,
    "nanmedian": _chosen_values,
    "mode": _chosen_values,
    "native_layer_norm": _statistics,
    "native_group_norm": _statistics,
    "_batch_norm_with_update": _statistics,
    "native_batch_norm": _batch_norm,
    "_native_batch_norm_legit": _batch_norm,
    "svd_lowrank": lambda result, *args, **kwargs: result[1],
    "pca_lowrank": lambda result, *args, **kwargs: result[1],
}


def _some(items, count, name):
    """A seeded choice, in their order."""
    if count is None or len(items) <= count:
        return items
    return [items[index] for index in sorted(random.Random(name).sample(range(len(items)), count))]


def _call_of(name, sample):
    op, args, kwargs = OPERATORS[name], (sample.input, *sample.args), dict(sample.kwargs)
    if name == "tensor_split" and isinstance(args[1], torch.Tensor):
        args[1].stays = True  # PyTorch wants it on the CPU
    if op.is_factory_function or not (tensors((args, kwargs)) or name == "broadcast_shapes"):
        kwargs["device"] = "cpu"
    function, differentiated = op.op, sample.output_process_fn_grad
    if name.endswith("_lowrank"):
        function, differentiated = _with_the_cpus_numbers(function), DEFINED[name]
    has_values = not name.startswith(_UNINITIALISED)
    is_elementwise = isinstance(op, core.UnaryUfuncInfo | core.BinaryUfuncInfo)
    how = differentiated, DEFINED.get(name), has_values, is_elementwise
    has_ties = name == "msort" and (sample.input.detach().msort().reshape(-1).diff() == 0).any()
    return Call(function, args, kwargs, op.supports_autograd and not has_ties, *how)


def _writing_forms(op, call, resizes):
    """In place, and into an `out` that has gaps or must be resized."""
    call = call._replace(backward=False, args=mapped(_detached, call.args))
    call = call._replace(kwargs=mapped(_detached, call.kwargs))
    yield call
    if op.inplace_variant:
        yield call._replace(function=op.inplace_variant)
    if op.supports_out:
        args, kwargs = moved((call.args, call.kwargs), "cpu")
        try:
            result = call.function(*args, **kwargs)
        except Exception:
            return
        if tensors(result) and all(each.layout == torch.strided for each in tensors(result)):
            result = result if isinstance(result, torch.Tensor) else tuple(result)
            resizes |= op.name == "nn.functional.avg_pool3d"  # whose CPU kernel ignores the strides of out
            out = mapped(lambda x: x.new_empty(0) if resizes else with_gaps(torch.ones_like(x)), result)
            yield call._replace(kwargs=call.kwargs | {"out": out})


def _detached(x):
    return x.detach() if isinstance(x, torch.Tensor) and x.requires_grad else x


def _operator_calls(name, dtype, count):
    op = OPERATORS[name]
    if dtype not in op.supported_dtypes("cpu"):
        return [], []
    has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=has_gradient and dtype.is_floating_point))
    calls = [_call_of(name, each) for each in _some(samples, count, name)]
    chosen = _some(calls, 2 if dtype == torch.float32 else 0, name)
    return calls, [form for index, call in enumerate(chosen) for form in _writing_forms(op, call, index)]


def _extreme_calls(name):
    """Forward only, of the element-wise operators' reference inputs: tiny, huge, infinite and NaN."""
    op = OPERATORS.get(name)
    if isinstance(op, core.BinaryUfuncInfo):
        kind = "binary"
    elif isinstance(op, core.UnaryUfuncInfo):
        kind = "unary"
    else:
        return []
    return [
        _call_of(name, sample)._replace(backward=False)
        for size in ("small", "large", "extremal")
        for sample in getattr(core, f"generate_elementwise_{kind}_{size}_value_tensors")(
            op, device="cpu", dtype=torch.float32
        )
    ]


def _forward(module, *args, **kwargs):
    return module(*args, **kwargs)


def _module_calls(name, dtype, count):
    info, calls = MODULES[name], []
    if not dtype.is_floating_point:
        return [], []
    for training in (True, False) if info.train_and_eval_differ else (True,):
        for sample in info.module_inputs_func(info, "cpu", dtype, requires_grad=True, training=training):
            made, given = sample.constructor_input, sample.forward_input
            module = info.module_cls(*made.args, **made.kwargs).to(dtype).train(training)
            if info.is_lazy:
                module(*given.args, **given.kwargs)
            calls.append(Call(_forward, (module, *given.args), given.kwargs))
    calls = _some(calls, count, name)
    in_eval = [call for call in calls if not call.args[0].training]  # where no_grad opens fast paths
    return calls, [call._replace(backward=False) for call in in_eval or calls[:1]]


def _relaid(call, layout):
    if isinstance(call.args[0], torch.nn.CTCLoss):  # the CPU misreads joined targets that have gaps
        return call._replace(args=(call.args[0], layout(call.args[1]), *call.args[2:]))
    args = tuple(each if isinstance(each, torch.nn.Module) else mapped(layout, each) for each in call.args)
    return call._replace(args=args, kwargs=mapped(layout, call.kwargs))


def _check(name, variant, count, tally):
    dtype = torch.float32 if variant in ("strided", "extremes") else getattr(torch, variant)
    if variant == "extremes":
        calls, forms = _extreme_calls(name), []
    else:
        calls, forms = (_module_calls if name in MODULES else _operator_calls)(name, dtype, count)
    if variant == "strided":
        calls = [_relaid(call, (transposed, with_gaps)[index % 2]) for index, call in enumerate(calls * 2)]
        calls, forms = calls[: max(2, len(calls) // 2)], []
    is_random = False
    for index, call in enumerate(calls + forms):
        tally["at"] = call
        try:
            seen = compare(call)
        except NoOracle:
            continue
        tally["samples"] += index < len(calls)
        is_random |= seen.is_random and not call.defined
        is_complex = any(each.is_complex() for each in tensors(seen.values))
        tally["is_complex"] |= is_complex and name != "view_as_complex"
    if is_random and variant not in ("strided", "extremes"):
        compare_distributions(DRAWS[name], dtype)


def _errors(name):
    """Of the bad arguments that the CPU refuses, how many the device refuses too."""
    op, raised = OPERATORS.get(name), []
    for bad in op.error_inputs("cpu") if op and op.error_inputs_func else ():
        call = _call_of(name, bad.sample_input)
        if _raises(call, "cpu"):
            raised.append((_raises(call, DEVICE), str(bad.error_regex)))
    if not raised:
        return {"outcome": "none", "samples": 0}
    missed = [message for does, message in raised if not does]
    outcome = {"outcome": "computes" if missed else "raises", "samples": len(raised)}
    return outcome | ({"reason": f"{len(missed)} of {len(raised)}", "details": missed} if missed else {})


def _raises(call, device):
    args, kwargs = moved((call.args, call.kwargs), device)
    try:
        call.function(*args, **kwargs)
        torch.opencl.synchronize()
    except Exception:
        return True
    return False


def _described(call):
    def brief(x):
        is_dense = isinstance(x, torch.Tensor) and x.layout == torch.strided
        return f"{x.dtype}{list(x.shape)}{x.stride()}" if is_dense else x

    args = [each if isinstance(each, torch.nn.Module) else mapped(brief, each) for each in call.args]
    return f"{getattr(call.function, '__name__', '')} {args} {mapped(brief, call.kwargs)}"


def _unseeded(op, *args, **kwargs):
    return op(*args, **kwargs)


@mock.patch.object(invocations, "wrapper_set_seed", _unseeded)
def outcome_of(name, variant, count=None):
    """On the "device", on the "cpu", "refused" or "wrong", or "none" if the CPU takes no sample.

    The variant is a dtype, "strided", "extremes" or "errors". All samples run, or `count` of them.
    """
    before, tally = fallbacks(), {"samples": 0, "is_complex": False, "at": None}
    with mock.patch.dict(os.environ, PUZZLELIB_TORCH_FALLBACK="allow"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        if variant == "errors":
            return _errors(name)
        try:
            _check(name, variant, count, tally)
        except Exception as error:
            is_clear = isinstance(error, NotImplementedError) or type(error) is DeviceError
            outcome = "refused" if is_clear and not isinstance(error, AssertionError) else "wrong"
            reason = re.split(r"\n|\. This could be", f"{type(error).__name__}: {error}")[0][:200]
            details = _described(tally["at"]) if tally["at"] else ""
            return {"outcome": outcome, "reason": reason, "samples": tally["samples"], "details": details}
    operators = [key.removeprefix("aten.") for key, calls in fallbacks().items() if calls != before.get(key)]
    if tally["is_complex"] and not operators:
        operators = ["copy_"]  # the host converts to complex numbers
    if operators:
        return {"outcome": "cpu", "reason": " ".join(sorted(operators)), "samples": tally["samples"]}
    return {"outcome": "device" if tally["samples"] else "none", "samples": tally["samples"]}
