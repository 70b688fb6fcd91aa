"""Published architectures at small sizes, with random weights. Each gives a net and its inputs."""

import pytest
import torch
import transformers as hub

_ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
_WORDS = 50


def _pictures(size=32, count=4):
    return {"pixel_values": torch.randn(count, 3, size, size), "labels": torch.arange(count) % 2}


def _text(**more):
    """With padding, which no loss counts."""
    tokens, mask = torch.randint(3, _WORDS, (3, 12)), torch.arange(12) < torch.tensor([[12], [9], [5]])
    return {
        "input_ids": tokens,
        "attention_mask": mask.long(),
        "labels": tokens.masked_fill(~mask, -100),
    } | more


def _classifier(config, size=32):
    return hub.AutoModelForImageClassification.from_config(config), _pictures(size)


def _language_model(kind, **more):
    config = kind(vocab_size=_WORDS, bos_token_id=1, eos_token_id=2, pad_token_id=0, **_ENCODER | more)
    return hub.AutoModelForCausalLM.from_config(config), _text()


class _Supervised(torch.nn.Module):
    """For a net that has no loss of its own."""

    def __init__(self, net, loss):
        super().__init__()
        self.net, self.loss = net, loss

    def forward(self, labels, **inputs):
        return {"loss": self.loss(self.net(*inputs.values()), labels)}


def _of_torchvision(name, **settings):
    import torchvision

    net = torchvision.models.get_model(name, num_classes=2, **settings)
    return _Supervised(net, torch.nn.functional.cross_entropy), _pictures(64, 8)


def resnet50():
    return _classifier(hub.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32, 64, 128]), 64)


class _ExactHardsigmoid(torch.nn.Hardsigmoid):
    """The CPU's own derivative is a sixth rounded to float32, in float64 too."""

    def forward(self, x):
        return torch.nn.functional.relu6(x + 3) / 6 if x.is_cpu else super().forward(x)


def mobilenet_v3():
    net, inputs = _of_torchvision("mobilenet_v3_small")
    for module in net.modules():
        if hasattr(module, "scale_activation"):
            module.scale_activation = _ExactHardsigmoid()
    return net, inputs


def convnext():
    return _classifier(
        hub.ConvNextConfig(hidden_sizes=[8, 16, 24, 32], depths=[1, 1, 2, 1], layer_scale_init_value=0.5)
    )


def vit():
    return _classifier(hub.ViTConfig(image_size=32, patch_size=8, **_ENCODER))


def bert():
    return hub.BertForMaskedLM(hub.BertConfig(vocab_size=_WORDS, **_ENCODER)), _text()


def gpt2():
    config = hub.GPT2Config(vocab_size=_WORDS, n_embd=32, n_layer=2, n_head=2, bos_token_id=1, eos_token_id=2)
    return hub.GPT2LMHeadModel(config), _text()


def llama():
    return _language_model(hub.LlamaConfig, num_key_value_heads=1)


def t5():
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2}
    config = hub.T5Config(vocab_size=_WORDS, decoder_start_token_id=0, dropout_rate=0, **sizes)
    return hub.T5ForConditionalGeneration(config), _text()


def whisper():
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 64}
    config = hub.WhisperConfig(
        vocab_size=_WORDS,
        d_model=32,
        num_mel_bins=16,
        max_source_positions=20,
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
        **{f"{name}_token_id": 1 for name in ("pad", "bos", "eos", "decoder_start")},
    )
    inputs = {"input_features": torch.randn(3, 16, 40), "labels": _text()["labels"]}
    return hub.WhisperForConditionalGeneration(config), inputs


def unet():
    net = pytest.importorskip("diffusers").UNet2DConditionModel(
        block_out_channels=(16, 32),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        layers_per_block=1,
        norm_num_groups=4,
        attention_head_dim=2,
        cross_attention_dim=16,
    )
    noisy, noise = torch.randn(2, 2, 4, 12, 12)
    inputs = {"sample": noisy, "step": torch.tensor([3, 70]), "text": torch.randn(2, 5, 16), "labels": noise}
    return _Supervised(net, lambda y, noise: torch.nn.functional.mse_loss(y.sample, noise)), inputs


def swin():
    config = hub.SwinConfig(
        image_size=32,
        patch_size=2,
        embed_dim=16,
        depths=[2, 2],
        num_heads=[2, 2],
        window_size=4,
        drop_path_rate=0,
    )
    return _classifier(config)


def efficientnet():
    config = hub.EfficientNetConfig(
        width_coefficient=0.25,
        depth_coefficient=0.25,
        hidden_dim=320,
        drop_connect_rate=0,
        initializer_range=0.5,
    )
    return _classifier(config, 64)


def segformer():
    config = hub.SegformerConfig(
        hidden_sizes=[8, 16, 20, 32], depths=[1] * 4, decoder_hidden_size=16, drop_path_rate=0, num_labels=3
    )
    return hub.SegformerForSemanticSegmentation(config), _pictures(64) | {
        "labels": torch.randint(3, (4, 64, 64))
    }


def deberta():
    config = hub.DebertaV2Config(
        vocab_size=_WORDS,
        relative_attention=True,
        position_buckets=8,
        pos_att_type=["c2p", "p2c"],
        **_ENCODER,
    )
    return hub.DebertaV2ForMaskedLM(config), _text()


def mixtral():
    return _language_model(hub.MixtralConfig, num_key_value_heads=1, num_local_experts=4)


def gemma2():
    return _language_model(hub.Gemma2Config, num_key_value_heads=1, head_dim=16, sliding_window=8)


def mamba():
    return _language_model(hub.MambaConfig, state_size=4)


def bloom():
    config = hub.BloomConfig(vocab_size=_WORDS, hidden_size=32, n_layer=2, n_head=2)
    return hub.BloomForCausalLM(config), _text()


def clip():
    text = _ENCODER | {"vocab_size": _WORDS, "bos_token_id": 1, "eos_token_id": 3}
    config = hub.CLIPConfig(text_config=text, vision_config=_ENCODER | {"image_size": 32, "patch_size": 8})
    inputs = {
        "input_ids": _text()["input_ids"],
        "pixel_values": torch.randn(3, 3, 32, 32),
        "return_loss": True,
    }
    return hub.CLIPModel(config), inputs


def wav2vec2():
    stem = {
        "conv_dim": [16, 16],
        "conv_stride": [5, 2],
        "conv_kernel": [10, 3],
        "num_conv_pos_embeddings": 16,
    }
    config = hub.Wav2Vec2Config(vocab_size=_WORDS, mask_time_prob=0, layerdrop=0, **stem, **_ENCODER)
    return hub.Wav2Vec2ForCTC(config), {"input_values": torch.randn(3, 400), "labels": _text()["labels"]}


USUAL = resnet50, mobilenet_v3, convnext, vit, bert, gpt2, llama, t5, whisper, unet
OTHERS = swin, efficientnet, segformer, deberta, mixtral, gemma2, mamba, bloom, clip, wav2vec2
WITH_MANY_KINKS = resnet50, mobilenet_v3, segformer


def each_architecture(*, in_ci):
    def marks(each):
        return [pytest.mark.sweep] * (each not in in_ci) + [pytest.mark.torchvision] * (each is mobilenet_v3)

    cases = [pytest.param(each, marks=marks(each)) for each in (*USUAL, *OTHERS)]
    return pytest.mark.parametrize("architecture", cases)


def built(architecture):
    """Without dropout, whose masks differ between devices."""
    net, inputs = architecture()
    for module in net.modules():
        for name, value in vars(module).items():
            if isinstance(value, float) and ("dropout" in name or isinstance(module, torch.nn.Dropout)):
                setattr(module, name, 0.0)
    return net.train(), inputs
