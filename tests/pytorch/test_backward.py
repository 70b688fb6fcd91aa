"""PyTorch's autograd engine on the device: errors, interrupts, threads, checkpoints and transforms."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from tests.pytorch.processes import allow_fallback, assert_same, own_process


def leaf(*shape):
    return torch.randn(shape).to("opencl").requires_grad_()


def assert_backward_works():
    x, dy = leaf(8), leaf(8).detach()
    (x * x).backward(dy)
    torch.testing.assert_close(x.grad.cpu(), 2 * x.detach().cpu() * dy.cpu())


@own_process
def test_an_exception_in_backward_reaches_the_caller():
    def fail(*_):
        raise KeyError("mine")

    class Failing(torch.autograd.Function):
        forward, backward = staticmethod(lambda _, x: x * x), staticmethod(fail)

    def with_callback(_):
        torch.autograd.Variable._execution_engine.queue_callback(fail)

    for place in (
        lambda x, y: x.register_hook(fail),
        lambda x, y: y.register_hook(fail),
        lambda x, y: y.register_hook(with_callback),
        lambda x, y: y.grad_fn.register_hook(fail),
        lambda x, y: y.grad_fn.register_prehook(fail),
        lambda x, y: x.register_post_accumulate_grad_hook(fail),
    ):
        x = leaf(8)
        place(x, y := x * x)
        with pytest.raises(KeyError, match="mine") as caught:
            y.backward(x.detach())
        assert caught.traceback[-1].name == "fail"
    with pytest.raises(KeyError, match="mine"):
        torch.autograd.grad(Failing.apply(x), x, x.detach())
    with torch.autograd.graph.saved_tensors_hooks(lambda x: x, fail):
        y = x * x
    with pytest.raises(KeyError, match="mine"):
        y.backward(x.detach())

    def nested(x):
        y = x * x
        if y.requires_grad:
            y.register_hook(fail)
        return y

    with pytest.raises(KeyError, match="mine"):
        checkpoint(nested, leaf(8), use_reentrant=True).backward(x.detach())
    assert_backward_works()


@own_process
def test_ctrl_c_at_any_moment():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    x = leaf(8)

    def forward():
        y = x
        for _ in range(100):  # views, so that most of the time is spent in PyTorch's C++
            y = y.view(8)
        return y

    y, interrupted = forward(), 0
    for work in forward, lambda: torch.autograd.grad(y, x, x, retain_graph=True):
        for moment in range(1, 101):
            try:
                signal.setitimer(signal.ITIMER_REAL, moment * 2e-5, 10)  # again, if a finalizer swallows it
                while True:
                    work()
            except KeyboardInterrupt:
                interrupted += 1
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert interrupted == 200
    assert_backward_works()


@own_process
def test_anomaly_mode():
    x = leaf(8)
    with pytest.warns(UserWarning), torch.autograd.detect_anomaly():
        assert_backward_works()
        with pytest.raises(RuntimeError, match="returned nan"):
            (x * x).backward(torch.full((8,), torch.nan, device="opencl"))


@own_process
def test_threads():
    start = threading.Barrier(3)

    def work(_):
        start.wait()
        for _ in range(20):
            assert_backward_works()

    with ThreadPoolExecutor(3) as pool:
        assert len(list(pool.map(work, range(3)))) == 3


@own_process
def test_checkpoints_draw_the_same_dropout_again():
    x, dy = leaf(256), leaf(256).detach()

    def block(x):
        return F.dropout(x * x, 0.5) * x

    def run(call):
        torch.manual_seed(1)
        y = call(x)
        between = torch.rand(4, device="opencl")
        y.backward(dy)
        results, x.grad = (y, x.grad, between, torch.rand(4, device="opencl")), None
        return results

    expected = run(block)
    for is_reentrant in True, False:
        found = run(lambda x, is_reentrant=is_reentrant: checkpoint(block, x, use_reentrant=is_reentrant))
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)


@own_process
def test_saving_activations_on_the_host():
    x = leaf(8)
    with torch.autograd.graph.save_on_cpu():
        y = x * x
    y.backward(torch.ones_like(x))
    assert_same(x.grad, 2 * x.detach().cpu())


@own_process
def test_function_transforms_and_forward_mode():
    def cube(x):
        return (x * x * x).sum()

    def dual(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(forward_ad.make_dual(x, x * x) * x).tangent

    host = torch.randn(3, 4)
    with pytest.warns((DeprecationWarning, FutureWarning)):  # PyTorch scripts its rules for forward mode
        dual(host)
    for transform in (
        dual,
        torch.func.grad(cube),
        torch.func.vmap(torch.func.grad(cube)),
        torch.func.hessian(cube),
        torch.func.functionalize(lambda x: x.clone().T.mul_(2)),
    ):
        torch.testing.assert_close(transform(host.to("opencl")).cpu(), transform(host))


@own_process
def test_complex_numbers_and_their_flags():
    allow_fallback()

    def results(z):
        z = z.clone().requires_grad_()
        (z.conj() * z * z).backward(z.detach() + 1)
        z, grad = z.detach(), z.grad
        written = torch.zeros_like(z)
        written.conj().copy_(z)
        written.conj().imag[0].fill_(3)
        negated = z.conj().imag
        return grad, z.conj(), z.conj().resolve_conj(), z.mH @ z, negated, negated + 1, negated[0, 0], written

    for dtype in torch.cfloat, torch.cdouble:
        host = torch.randn(3, 3, dtype=dtype)
        torch.testing.assert_close([each.cpu() for each in results(host.to("opencl"))], list(results(host)))
