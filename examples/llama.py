"""The Llama architecture, with transformers' parameter names, and generation with a key-value cache."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import puzzlelib as pz
from puzzlelib import functional as F
from puzzlelib import modules as nn


def rotated(heads, cos, sin):
    """Rotary positions. A head's two halves are the coordinates of the points that turn."""
    halves = heads.reshape(*heads.shape[:3], 2, -1)
    return (halves * cos + halves[..., ::-1, :] * sin).reshape(heads.shape)


class Attention(nn.Module):
    def __init__(self, c):
        self.head_dim = c.head_dim
        self.q_proj, self.o_proj = (nn.Linear(c.hidden_size, c.hidden_size, bias=False) for _ in "qo")
        width = c.num_key_value_heads * c.head_dim
        self.k_proj, self.v_proj = (nn.Linear(c.hidden_size, width, bias=False) for _ in "kv")

    def forward(self, x, turns, cache, start):
        layers, end = (self.q_proj, self.k_proj, self.v_proj), start + x.shape[1]
        query, key, value = (layer(x).reshape(*x.shape[:2], -1, self.head_dim) for layer in layers)
        query, key = rotated(query, *turns), rotated(key, *turns)
        if cache is not None:
            cache[0][:, start:end], cache[1][:, start:end] = key, value
            key, value = cache[0][:, :end], cache[1][:, :end]
        heads = (each.swapaxes(1, 2) for each in (query, key, value))
        y = F.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True, causal_offset=start)
        return self.o_proj(y.swapaxes(1, 2).reshape(x.shape))


class MLP(nn.Module):
    def __init__(self, c):
        self.gate_proj = nn.Linear(c.hidden_size, c.intermediate_size, bias=False)
        self.up_proj = nn.Linear(c.hidden_size, c.intermediate_size, bias=False)
        self.down_proj = nn.Linear(c.intermediate_size, c.hidden_size, bias=False)

    def forward(self, x):
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class Layer(nn.Module):
    def __init__(self, c):
        self.input_layernorm, self.self_attn = nn.RMSNorm(c.hidden_size, c.rms_norm_eps), Attention(c)
        self.post_attention_layernorm, self.mlp = nn.RMSNorm(c.hidden_size, c.rms_norm_eps), MLP(c)

    def forward(self, x, *positions):
        x = x + self.self_attn(self.input_layernorm(x), *positions)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(nn.Module):
    """Scores for the token after each one. With a cache, which holds `start` tokens, only the last."""

    def __init__(self, c):
        self.config, half = c, c.head_dim // 2
        self.model = nn.Module()
        self.model.embed_tokens = nn.Embedding(c.vocab_size, c.hidden_size)
        self.model.layers = nn.ModuleList([Layer(c) for _ in range(c.num_hidden_layers)])
        self.model.norm = nn.RMSNorm(c.hidden_size, c.rms_norm_eps)
        places = np.arange(c.max_position_embeddings).reshape(-1, 1, 1, 1)
        angles = places * c.rope_theta ** -(np.arange(half) / half) * [[-1], [1]]
        self.register_buffer("cos", np.cos(angles).astype(np.float32), persistent=False)
        self.register_buffer("sin", np.sin(angles).astype(np.float32), persistent=False)

    def forward(self, tokens, cache=None, start=0):
        turns = [table[start : start + tokens.shape[1]] for table in (self.cos, self.sin)]
        x = self.model.embed_tokens(tokens)
        for index, layer in enumerate(self.model.layers):
            x = layer(x, turns, cache and cache[index], start)
        return F.linear(self.model.norm(x[:, -1:] if cache else x), self.model.embed_tokens.weight)

    def empty_cache(self, length):
        shape = 1, length, self.config.num_key_value_heads, self.config.head_dim
        return [[pz.empty(shape, self.cos.dtype) for _ in "kv"] for _ in self.model.layers]


def load(name):
    """The net in float32 and its tokenizer, from a folder or the Hugging Face hub."""
    folder = Path(
        name if Path(name).is_dir() else snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])
    )
    config = SimpleNamespace(**json.loads((folder / "config.json").read_bytes()))
    if config.model_type != "llama" or config.rope_scaling or not config.tie_word_embeddings:
        raise SystemExit(f"{name} is not a Llama with tied embeddings and plain rotary positions")
    config.head_dim = config.hidden_size // config.num_attention_heads
    net = Llama(config)
    pz.load(folder / "model.safetensors", net)
    return net, Tokenizer.from_file(str(folder / "tokenizer.json"))


def generate(net, prompt, count):
    """The likeliest next token, `count` times. Tokens stay on the device, so the host waits only once."""
    tokens, cache = pz.to_device(np.array([prompt])), net.empty_cache(len(prompt) + count)
    start, written = 0, []
    with pz.no_grad():
        for _ in range(count):
            tokens, start = net(tokens, cache, start).argmax(-1), start + tokens.shape[1]
            written.append(tokens)
    return pz.cat(written, 1).get()[0].tolist()
