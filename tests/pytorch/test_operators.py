"""What op_db has no entry for, or only small and tame samples of."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import puzzlelib as pz
from tests.pytorch.conformance.calls import Call
from tests.pytorch.conformance.comparison import compare

aten = torch.ops.aten
NAN, INF = math.nan, math.inf


def same(function, *args, **how):
    compare(Call(function, args, **how))


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def with_ties(*shape, nans=0):
    x = torch.randint(-20, 20, shape).float()
    x.view(-1)[torch.randperm(x.numel())[:nans]] = NAN
    return x


@pytest.mark.parametrize("shape", [(2, 4111), (3, 70, 19)])
def test_running_extremes_keep_nan_and_the_last_of_equals(shape, driver):
    x = with_ties(*shape, nans=3) + torch.arange(shape[-1]) // 50
    same(lambda x: (x.cummax(1), (-x).cummin(1)), x)


def test_running_extremes_of_integers_reach_their_limits(driver):
    x = torch.tensor([-(2**63), -(2**63), 5, 2**63 - 1, 0])
    same(lambda x: (x.cummax(0), (~x).cummin(0)), x)


def test_logcumsumexp_bears_infinities_and_large_numbers(driver):
    x = torch.tensor(
        [[-INF, -INF, 1, 1000, 1000], [0, INF, INF, -INF, 1], [1, NAN, 2, INF, 3], [NAN, 1, 2, 3, 4]]
    )
    same(lambda x: x.logcumsumexp(1), x)
    same(lambda x: x.logcumsumexp(1), torch.randn(2, 3000) * 5)


def test_medians_with_nan(any_driver):
    x = with_ties(9, 30, nans=6)
    x[4] = NAN
    same(lambda x: (x.median(1), x.nanmedian(1)[0], x.nanmedian(0, True)[0], x.median(), x.nanmedian()), x)


def test_each_nan_is_unique(any_driver):
    x = with_ties(300, nans=2)
    values, inverse, counts = (each.cpu() for each in x.to("opencl").unique(True, True, True))
    expected, numbers = x[~x.isnan()].unique(return_counts=True)
    torch.testing.assert_close(values, torch.cat([expected, torch.full((2,), NAN)]), equal_nan=True)
    torch.testing.assert_close(values[inverse], x, equal_nan=True)
    assert counts.tolist() == [*numbers.tolist(), 1, 1]


@pytest.mark.parametrize("tests", [0, 5, 200])
def test_isin(tests, any_driver):
    x, among = torch.randint(-300, 300, (7, 50)), torch.randint(-200, 200, (tests,))
    same(lambda x, among: [torch.isin(x, among, invert=each) for each in (False, True)], x, among)
    same(lambda x, among: (torch.isin(x, 7), torch.isin(7, among)), x, among)


def test_histograms(any_driver):
    x = torch.randint(0, 40, (500,))
    same(lambda x, w: (x.bincount(), x.bincount(w, 50), x[:0].bincount(minlength=3)), x, torch.randn(500))
    got = torch.histc(x.int().to("opencl"), 40, 0, 39)
    assert torch.equal(got.cpu(), torch.histc(x.float(), 40, 0, 39).int())
    with pytest.raises(RuntimeError, match="non-negative"):
        (x.to("opencl") - 1).bincount()


@pytest.mark.parametrize("dim", [0, 1, None])
def test_weight_norm(dim, any_driver):
    v = leaf(5, 3, 4)
    g = torch.norm_except_dim(torch.randn(5, 3, 4), 2, -1 if dim is None else dim).requires_grad_()
    same(lambda v, g: torch._weight_norm(v, g, -1 if dim is None else dim), v, g)


def test_weight_norm_along_the_last_axis(any_driver):
    same(lambda v, g: torch._weight_norm(v, g, 2), leaf(5, 3, 4), leaf(1, 1, 4))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_that_are_empty_or_only_padding(mode, driver):
    indices, offsets = torch.tensor([3, 3, 1, 2, 2, 0, 3, 5]), torch.tensor([0, 0, 3, 5, 8])
    same(lambda *args: F.embedding_bag(*args, mode=mode, padding_idx=2), indices, leaf(6, 20), offsets)


@pytest.mark.parametrize(("indices", "offsets"), [([0, 4], [0]), ([0, 1], [1]), ([0, 1], [0, 3])])
def test_bad_bags_raise(indices, offsets, any_driver):
    indices, offsets = (torch.tensor(each, device="opencl") for each in (indices, offsets))
    with pytest.raises(pz.PuzzleError, match="out of range"):
        F.embedding_bag(indices, torch.ones(4, 2, device="opencl"), offsets).cpu()


def test_a_row_is_written_into_a_cache_in_one_launch(any_driver):
    cache, row = torch.zeros(1, 4, 100, 8, device="opencl"), torch.ones(1, 4, 1, 8, device="opencl")
    place = torch.tensor([7], device="opencl")
    with pz.profile() as profile:
        cache.index_copy_(2, place, row)
    assert len(profile.launches) == 1
    assert cache.cpu().sum((0, 1, 3)).tolist() == [32 * (each == 7) for each in range(100)]


@pytest.mark.parametrize("dim", [0, 1])
def test_index_add_into_a_view_with_repeated_indices(dim, driver):
    def add(x, indices, source):
        return x[1:, ::2].index_add_(dim, indices, source.movedim(0, dim), alpha=0.5)

    same(add, torch.randn(21, 40), torch.randint(20, (300,)), torch.randn(300, 20))


def test_special_functions_at_their_edges(any_driver):
    near_one = 1 - 2.0 ** -torch.arange(1, 25)
    x = torch.cat([near_one, -near_one, torch.linspace(-1, 1, 101), torch.tensor([1.5, NAN])])
    same(torch.erfinv, x)
    tiny = 10.0 ** -torch.arange(1.0, 30)
    torch.testing.assert_close(tiny.to("opencl").erfinv().cpu(), tiny.erfinv(), rtol=2e-6, atol=0)
    same(torch.digamma, torch.tensor([0.0, -0.0, -1, -2.5, -100.01, 1e-20, 1.4616, 1e20, INF, -INF, NAN]))
    same(torch.digamma, (torch.rand(200) * 20 - 8).requires_grad_())


@pytest.mark.parametrize("mask_type", [0, 1, 2])
def test_masked_softmax(mask_type, any_driver):
    mask = torch.rand([(5, 5), (2, 5), (2, 3, 5, 5)][mask_type]) < 0.3
    mask[..., 0] = False
    x = torch.randn(2, 3, 5, 5, requires_grad=mask_type == 2)
    same(lambda x, mask: aten._masked_softmax(x, mask, 3, mask_type), x, mask)


def masks(kind):
    padding, causal = torch.arange(6) >= torch.tensor([[6], [4]]), torch.ones(6, 6, dtype=torch.bool).triu(1)
    return padding if "padding" in kind else None, causal if "causal" in kind else None


def with_biases(module):
    for name, each in module.named_parameters():
        if "bias" in name:
            nn.init.normal_(each)
    return module.eval()


@pytest.fixture
def fast_paths(monkeypatch):
    """Those that were taken, on either device."""
    taken = []
    monkeypatch.setattr(torch.utils.backend_registration, "_privateuse1_backend_name", "opencl")
    for name in "_native_multi_head_attention", "_transformer_encoder_layer_fwd":
        original = getattr(torch, name)
        monkeypatch.setattr(
            torch, name, lambda x, *args, f=original: taken.append(x.device.type) or f(x, *args)
        )
    return taken


@pytest.mark.parametrize("kind", ["", "padding", "causal", "padding causal"])
@pytest.mark.parametrize(("with_weights", "averages"), [(False, True), (True, True), (True, False)])
def test_the_fast_path_of_attention(kind, with_weights, averages, fast_paths, any_driver):
    def attend(layer, x, padding, causal):
        return layer(x, x, x, padding, with_weights, causal, averages)

    layer = with_biases(nn.MultiheadAttention(8, 2, batch_first=True))
    same(attend, layer, torch.randn(2, 6, 8), *masks(kind), backward=False)
    assert "opencl" in fast_paths


@pytest.mark.parametrize(
    ("kind", "is_norm_first"), [("", False), ("padding", True), ("padding causal", False)]
)
def test_the_fast_path_of_an_encoder_layer(kind, is_norm_first, fast_paths, any_driver):
    activation = "gelu" if is_norm_first else "relu"
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.1, activation, batch_first=True, norm_first=is_norm_first)
    arguments = with_biases(layer), torch.randn(2, 6, 8), *masks(kind)[::-1]
    same(lambda layer, *args: layer(*args), *arguments, backward=False)
    assert "opencl" in fast_paths


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_an_encoder_agrees_where_there_is_no_padding(any_driver):
    def encode(net, x, padding):
        return net(x, src_key_padding_mask=padding)[~padding]

    net = with_biases(nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2))
    same(encode, net, torch.randn(2, 6, 8), masks("padding")[0], backward=False)


DRAWS = {
    "normal": lambda x, **how: torch.normal(x, x + 1, **how),
    "cauchy": lambda x, **how: x.cauchy_(**how),
    "geometric": lambda x, **how: x.geometric_(0.2, **how),
    "log_normal": lambda x, **how: x.log_normal_(**how),
    "truncated": lambda x, **how: nn.init.trunc_normal_(x, **how),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_follow_their_generator(name, any_driver):
    first, again, other = (
        DRAWS[name](torch.zeros(50, device="opencl"), generator=torch.Generator().manual_seed(seed)).tolist()
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_a_reduction_computes_in_the_type_of_its_out(any_driver):
    x = torch.tensor([2048.0, 1.0], dtype=torch.half)
    same(lambda x, out: torch.sum(x, 0, out=out), x, torch.zeros(()))


def test_an_assertion_on_the_device(any_driver):
    torch._assert_async(torch.ones((), device="opencl"), "it holds")
    with pytest.raises(RuntimeError, match="it fails"):
        torch._assert_async(torch.zeros((), device="opencl"), "it fails")


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    "how", [{"size": (5, 30)}, {"size": (16, 7), "align_corners": True}, {"scale_factor": 0.7}]
)
def test_antialiased_resizing(mode, how, any_driver):
    same(lambda x: F.interpolate(x, mode=mode, antialias=True, **how), leaf(2, 3, 16, 19))


def test_numbers_and_scalars_take_the_promoted_type_first(any_driver):
    x, wider = torch.tensor([0, 1, 200, 255], dtype=torch.uint8), torch.tensor(-7)
    same(lambda x, wider: (x == -1, x // -2, torch.maximum(x, wider), x > wider), x, wider)
    same(torch.eq, torch.tensor([0.1, 2048]).half(), torch.tensor(0.1))
    same(torch.eq, torch.tensor([0.1, 2048]).half(), torch.tensor([0, 2049]))


BAD_CALLS = {
    "overflow": lambda x: x.byte().clamp(0, 300),
    "unsigned": lambda x: F.hardtanh(x.byte(), -1, 3),
    "out of range": lambda x: x[0, 0].sum(5),
    "must match the existing size": lambda x: torch.addmm(x[:2, :3], x, x, beta=0),
    "opposites": lambda x: torch.searchsorted(x, x, right=True, side="left"),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_arguments_raise_what_the_cpu_does(message, any_driver):
    with pytest.raises((RuntimeError, IndexError), match=message):
        BAD_CALLS[message](torch.ones(4, 4, device="opencl"))


def test_masks_of_bytes_are_resized(any_driver):
    same(lambda x: F.interpolate(x, (7, 3)), torch.randint(256, (1, 2, 4, 5), dtype=torch.uint8))
