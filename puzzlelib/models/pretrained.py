"""Weights that were trained on ImageNet-1k, with the preprocessing and the class names that go with them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..data import Preprocessing
from ..errors import ArgumentError, DTypeError, FileError
from ..extras import require
from ..modules import Module
from ..storage.weights import read_state

Pretrained: TypeAlias = bool | str | os.PathLike[str]
State: TypeAlias = dict[str, NDArray[Any]]


class Published(NamedTuple):
    repository: str  # on Hugging Face
    preprocessing: Preprocessing


_TIMM = Preprocessing(
    (3, 224, 224), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), crop=0.95, interpolation="bicubic"
)
PUBLISHED = {
    "resnet18": Published("timm/resnet18.a1_in1k", _TIMM),
    "resnet50": Published("timm/resnet50.a1_in1k", _TIMM),
    "vit": Published("google/vit-base-patch16-224", Preprocessing((3, 224, 224), (0.5,) * 3, (0.5,) * 3)),
}
_IMAGENET_CLASSES = 1000


class Classifier(Module):
    """Pretrained weights bring their `preprocessing` and, if it keeps their head, their `class_names`."""

    preprocessing: Preprocessing | None = None
    class_names: tuple[str, ...] | None = None


def fetch_state(model: str, pretrained: Pretrained) -> State:
    """From the hub, or from a safetensors file or a folder with model.safetensors."""
    if isinstance(pretrained, str | os.PathLike):
        path = Path(pretrained).expanduser()
        return read_state(path / "model.safetensors" if path.is_dir() else path)
    if pretrained is not True:
        raise DTypeError(f"pretrained is True, False or the path of a safetensors file, got {pretrained!r}")
    hub, repository = require("huggingface_hub"), PUBLISHED[model].repository
    try:
        path = Path(hub.hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # each of its HTTP clients has classes of its own
        reason = str(error).strip().partition("\n")[0]
        raise FileError(
            f"cannot download {repository} from Hugging Face ({reason}). "
            "Without a network, give the path of its model.safetensors instead"
        ) from error
    return read_state(path)


def fill(net: Classifier, model: str, state: State, head: str) -> None:
    """`head` names the last layer, which stays as it is if the net has another number of classes."""
    own = {f"{head}.{name}": parameter for name, parameter in getattr(net, head).named_parameters()}
    classes, stored = len(own[f"{head}.bias"]), state.get(f"{head}.bias")
    keeps_head = stored is not None and stored.size == classes
    if stored is not None and not keeps_head and stored.size != _IMAGENET_CLASSES:
        raise ArgumentError(
            f"these weights have {stored.size} classes, not ImageNet's: pass num_classes={stored.size}, "
            "or on the command line give their run's folder as the model"
        )
    net.load_state_dict(
        state if keeps_head or stored is None else state | {key: p.get() for key, p in own.items()}
    )
    net.preprocessing = PUBLISHED[model].preprocessing
    if keeps_head and classes == _IMAGENET_CLASSES:
        net.class_names = tuple(
            Path(__file__).with_name("imagenet-classes.txt").read_text("utf-8").splitlines()
        )


# From the keys of a ViT in the transformers library to timm's, in this order.
_RENAMED = (
    (r"^vit\.(embeddings\.)?", ""),
    (r"^encoder\.layer\.", "blocks."),
    (r"^position_embeddings", "pos_embed"),
    (r"^patch_embeddings\.projection", "patch_embed.proj"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"^layernorm", "norm"),
    (r"^classifier", "head"),
)


def with_timms_keys(state: Mapping[str, NDArray[Any]]) -> State:
    renamed = {}
    for key, array in state.items():
        for pattern, replacement in _RENAMED:
            key = re.sub(pattern, replacement, key)
        renamed[key] = array
    for key in [key for key in renamed if ".attention.attention.query." in key]:
        parts = [key.replace(".query.", f".{part}.") for part in ("query", "key", "value")]
        if all(part in renamed and renamed[part].shape == renamed[key].shape for part in parts):
            renamed[key.replace("attention.attention.query", "attn.qkv")] = np.concatenate(
                [*map(renamed.pop, parts)]
            )
    return renamed
