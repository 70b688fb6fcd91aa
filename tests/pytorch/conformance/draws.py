"""The distributions of random operators, against the CPU's."""

import torch
import torch.nn.functional as F

from .calls import DEVICE

_COUNT = 20_000


def _attention(x):
    zeros, eye = x.new_zeros(_COUNT // 64, 1, 8, 8), torch.eye(8, dtype=x.dtype).to(x.device)
    return F.scaled_dot_product_attention(zeros, zeros, zeros + eye, dropout_p=0.3)


def _heads(x):
    zeros, weight = x.new_zeros(8, _COUNT // 64, 4), x.new_zeros(12, 4)
    arguments = 4, 1, weight, None, None, None, False, 0.3, weight[:4], None
    return F.multi_head_attention_forward(zeros, zeros, zeros, *arguments)[1]


def _fractional(pool, rank):
    def draw(x):
        ramp = torch.arange(8**rank).to(x.dtype).view(1, 1, *[8] * rank).repeat(2000, 1, *[1] * rank)
        return pool(ramp.to(x.device), 2, 5).flatten(1)[:, 5**rank // 2]

    return draw


# Each gets ones.
DRAWS = {
    "cauchy": lambda x: x.cauchy_(1, 2),
    "exponential": lambda x: x.exponential_(3),
    "geometric": lambda x: x.geometric_(0.3),
    "log_normal": lambda x: x.log_normal_(0.5, 0.25),
    "normal.in_place": lambda x: x.normal_(2, 3),
    "uniform": lambda x: x.uniform_(-2, 5),
    "randn": lambda x: torch.randn(x.shape, dtype=x.dtype, device=x.device),
    "randn_like": torch.randn_like,
    "rand_like": torch.rand_like,
    "randint": lambda x: torch.randint(0, 2, x.shape, dtype=x.dtype, device=x.device),
    "randint_like": lambda x: torch.randint_like(x, 0, 2 if x.dtype == torch.bool else 7),
    "multinomial": lambda x: torch.multinomial(x[:5].cumsum(0), _COUNT, True),
    "normal": lambda x: torch.normal(x * 2, x * 3),
    "normal.number_mean": lambda x: torch.normal(2.0, x * 3),
    "bernoulli": lambda x: torch.bernoulli(x * 0.25),
    "nn.functional.rrelu": lambda x: F.rrelu(-x, 0.2, 0.6, training=True),
    "nn.functional.dropout": lambda x: F.dropout(x, 0.3),
    "nn.functional.dropout2d": lambda x: F.dropout2d(x.view(2, -1, 1, 1), 0.3),
    "nn.functional.dropout3d": lambda x: F.dropout3d(x.view(2, -1, 1, 1, 1), 0.3),
    "nn.functional.alpha_dropout": lambda x: F.alpha_dropout(x, 0.3, True),
    "nn.functional.feature_alpha_dropout.with_train": lambda x: F.feature_alpha_dropout(
        x.view(2, -1, 1), 0.3, True
    ),
    "nn.functional.scaled_dot_product_attention": _attention,
    "nn.functional.multi_head_attention_forward": _heads,
    "nn.functional.fractional_max_pool2d": _fractional(F.fractional_max_pool2d, 2),
    "nn.functional.fractional_max_pool3d": _fractional(F.fractional_max_pool3d, 3),
}


def compare_distributions(draw, dtype):
    """By Kolmogorov and Smirnov's test, which bounds the range and every quantile. It errs once in 1e6."""
    torch.manual_seed(0)
    expected, got = (
        draw(torch.ones(_COUNT, dtype=dtype, device=device)).cpu().double().flatten().sort().values
        for device in ("cpu", DEVICE)
    )
    assert not got.isnan().any(), "it draws NaN"
    eps = torch.finfo(dtype).eps if dtype.is_floating_point else 0
    for a, b in (got, expected), (expected, got):
        places = torch.searchsorted(b, a + 2 * eps * a.abs().nan_to_num(posinf=0), right=True)
        gap = ((torch.arange(len(a)) + 1 - places) / len(a)).max()
        assert gap < (14.5 / len(a)) ** 0.5, f"its distribution is off by {gap:.3f}"
    if len(support := expected.unique()) < 10:
        assert torch.isclose(got[:, None], support, 2 * eps, 0).any(1).all(), "it draws other values"
