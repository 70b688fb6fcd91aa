"""torch.autocast("opencl"), with the rules that CUDA has."""

import threading
from collections.abc import Callable
from typing import Any

import torch

from .device import KEY, NAME
from .fallback import EVERY_OPERATOR, mapped, tensors_in
from .registry import ATEN
from .schemas import overloads

_AUTOCAST = f"Autocast{KEY}"
_OFF = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _AUTOCAST))

_NARROW = (
    "_convolution conv1d conv1d.padding conv2d conv2d.padding conv3d conv3d.padding conv_tbc "
    "conv_transpose1d conv_transpose2d.input conv_transpose3d.input convolution prelu addmm addmv addr "
    "matmul einsum mm mv linalg_vecdot linear addbmm baddbmm bmm chain_matmul linalg_multi_dot lstm_cell "
    "gru_cell rnn_tanh_cell rnn_relu_cell scaled_dot_product_attention"
)
_WIDE = (
    "acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow.Tensor_Scalar "
    "pow.Tensor_Tensor pow.Scalar softplus layer_norm native_layer_norm rms_norm group_norm "
    "frobenius_norm.dim nuclear_norm nuclear_norm.dim cosine_similarity poisson_nll_loss "
    "cosine_embedding_loss nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss smooth_l1_loss "
    "huber_loss mse_loss margin_ranking_loss multilabel_margin_loss soft_margin_loss triplet_margin_loss "
    "multi_margin_loss binary_cross_entropy binary_cross_entropy_with_logits dist pdist cdist renorm "
    "logsumexp upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
    "_upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d "
    "_upsample_bilinear2d_aa upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa"
)
_WIDE_UNLESS_TYPED = (
    "prod prod.dim_int softmax.int log_softmax.int cumprod cumsum linalg_vector_norm linalg_matrix_norm "
    "linalg_matrix_norm.str_ord sum sum.dim_IntList norm.Scalar norm.ScalarOpt_dim"
)
_WIDEST = "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"


def _is_eligible(x: torch.Tensor) -> bool:
    return bool(x.is_floating_point() and x.dtype != torch.float64 and x.device.type == NAME)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.casts: dict[Any, tuple[Any, ...]] = {}  # of weights, until the outermost block ends


_thread = _Thread()
_clear_their_cache = torch.clear_autocast_cache


def _clear_cache() -> None:
    _thread.casts.clear()
    _clear_their_cache()


torch.clear_autocast_cache = _clear_cache


def _is_transformed() -> bool:
    """Results are then fake or wrapped, and must not outlive that."""
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active())


def _converted(x: torch.Tensor, dtype: Any) -> torch.Tensor:
    """Unlike CUDA's cache, this one notices a weight that has changed, and a cast made under no_grad."""
    if x.dtype == dtype or not _is_eligible(x):
        return x
    is_weight = type(x) is torch.nn.Parameter and x.requires_grad and dtype != torch.float32
    if not is_weight or not torch.is_autocast_cache_enabled() or _is_transformed():
        return x.to(dtype)
    storage, key = x.untyped_storage().ours, (id(x), dtype, torch.is_grad_enabled())
    version = None if x.is_inference() else x._version
    content = storage.serial, storage.version, version, x.storage_offset(), x.shape, x.stride()
    if (known := _thread.casts.get(key)) is None or known[0] != content:
        known = _thread.casts[key] = content, x.to(dtype), x  # which keeps its id
    return known[1]


def cast(values: Any, dtype: Any) -> Any:
    return mapped(lambda x: _converted(x, dtype), values)


def narrow(*args: Any) -> Any:
    return torch.get_autocast_dtype(NAME)


def _widest(*args: Any) -> Any:
    has_wide = any(x.dtype == torch.float32 for x in tensors_in(args) if _is_eligible(x))
    return torch.float32 if has_wide else narrow()


def _unless_typed(*args: Any) -> Any:
    return None if any(isinstance(each, torch.dtype) for each in args) else torch.float32


def casting(op: Any, choose: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(_OFF):
            if (dtype := choose(*args, *kwargs.values())) is None:
                return op(*args, **kwargs)
            return op(*cast(args, dtype), **{name: cast(each, dtype) for name, each in kwargs.items()})

    return kernel


EVERY_OPERATOR.fallback(torch.library.fallthrough_kernel, _AUTOCAST)
_RULES = {
    _NARROW: narrow,
    _WIDE: lambda *_: torch.float32,
    _WIDE_UNLESS_TYPED: _unless_typed,
    _WIDEST: _widest,
}
for _names, _choose in _RULES.items():
    for _name in _names.split():
        (_op,) = overloads(_name if "." in _name else f"{_name}.default")
        ATEN.impl(_op, casting(_op, _choose), _AUTOCAST)
