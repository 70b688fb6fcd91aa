"""The published weights from the hub, here and in PyTorch."""

from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import puzzlelib as pz
from puzzlelib import models
from puzzlelib.cli import main
from puzzlelib.models.pretrained import PUBLISHED
from tests.peers.test_torch_models import mirror

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("any_driver")]

PICTURE = Path(__file__).parents[2] / "examples" / "data" / "nuclei.png"


def vit_logits(torch, state, x):
    """From the keys of the transformers library, as they are in the file."""
    functional = torch.nn.functional

    def apply(function, name, x, *shape, **settings):
        return function(x, *shape, state[f"{name}.weight"], state[f"{name}.bias"], **settings)

    def linear(name, x):
        return apply(functional.linear, name, x)

    def norm(name, x):
        return apply(functional.layer_norm, name, x, [768], eps=1e-12)

    x = apply(functional.conv2d, "vit.embeddings.patch_embeddings.projection", x, stride=16).flatten(2).mT
    x = torch.cat([state["vit.embeddings.cls_token"], x], 1) + state["vit.embeddings.position_embeddings"]
    for block in (f"vit.encoder.layer.{number}" for number in range(12)):
        h = norm(f"{block}.layernorm_before", x)
        parts = [linear(f"{block}.attention.attention.{part}", h) for part in ("query", "key", "value")]
        h = functional.scaled_dot_product_attention(
            *(p.unflatten(2, (12, 64)).transpose(1, 2) for p in parts)
        )
        x = x + linear(f"{block}.attention.output.dense", h.transpose(1, 2).flatten(2))
        h = linear(f"{block}.intermediate.dense", norm(f"{block}.layernorm_after", x))
        x = x + linear(f"{block}.output.dense", functional.gelu(h))
    return linear("classifier", norm("vit.layernorm", x)[:, 0])


@pytest.mark.parametrize("name", PUBLISHED)
def test_logits_and_the_top_five(torch, name, capsys):
    from safetensors.torch import load_file

    net = getattr(models, name)(pretrained=True).eval()
    state = load_file(hf_hub_download(PUBLISHED[name].repository, "model.safetensors"))
    x = net.preprocessing.read_image(PICTURE)[np.newaxis]
    with torch.no_grad(), pz.no_grad():
        if name == "vit":
            expected = vit_logits(torch, state, torch.from_numpy(x))
        else:
            peer = mirror(torch, net).eval()
            peer.load_state_dict(state)
            expected = peer(torch.from_numpy(x))
        np.testing.assert_allclose(net(pz.to_device(x)), expected, rtol=0, atol=1e-3, equal_nan=False)

    assert (len(net.class_names), net.class_names[207]) == (1000, "golden retriever")
    if name == "resnet18":
        assert main(["predict", name, str(PICTURE)]) == 0
        best = zip(*(each.tolist() for each in expected[0].softmax(0).topk(5)), strict=True)
        text = ", ".join(f"{net.class_names[index]} ({chance:.0%})" for chance, index in best)
        assert capsys.readouterr().out == f"{PICTURE}: {text}\n"
