"""Adapt SmolLM2-135M to a text with LoRA in bfloat16, and let it write."""

import argparse
import math
from pathlib import Path

import llama
import numpy as np
from characters import read_text

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn

BATCH, LENGTH, RANK, HELD_OUT = 2, 64, 8, 16


class LoRA(nn.Module):
    """A frozen Linear, plus a product of two thin matrices that starts at zero."""

    def __init__(self, base):
        self.base = base
        self.down = nn.Linear(base.in_features, RANK, bias=False)
        self.up = nn.Linear(RANK, base.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))

    def merged(self):
        weight = self.base.weight
        with pz.no_grad():
            weight[:] = weight + self.up.weight @ self.down.weight
        return self.base


def replace_projections(net, change):
    for layer in net.model.layers:
        attention = layer.self_attn
        attention.q_proj, attention.v_proj = change(attention.q_proj), change(attention.v_proj)


class NextToken(costs.CrossEntropyLoss):
    def forward(self, scores, following):
        return super().forward(scores.reshape(-1, scores.shape[-1]), following.reshape(-1))


def windows(tokens, starts):
    rows = tokens[np.add.outer(starts, np.arange(LENGTH + 1))]
    return pz.to_device(rows[:, :-1]), pz.to_device(rows[:, 1:])


def perplexity(net, tokens):
    starts = np.linspace(0, len(tokens) - LENGTH - 1, HELD_OUT, dtype=int).reshape(-1, BATCH)
    with pz.no_grad():
        batches = (windows(tokens, each) for each in starts)
        return math.exp(np.mean([float(NextToken()(net(x).astype(np.float32), y)) for x, y in batches]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M", help="a folder, or a name on the hub"
    )
    parser.add_argument("--text", type=Path, help="a UTF-8 file (default: Python's help texts)")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--prompt", default='The "with" statement')
    options = parser.parse_args()

    net, tokenizer = llama.load(options.model)
    net.bfloat16().requires_grad_(False)
    tokens = np.array(tokenizer.encode(read_text(parser, options.text)).ids)
    training, held_out = np.split(tokens, [len(tokens) * 9 // 10])
    before = perplexity(net, held_out)

    pz.manual_seed(0)
    replace_projections(net, LoRA)  # the new weights are float32, which keeps small updates
    optimizer = optim.AdamW([each for each in net.parameters() if each.requires_grad], 1e-3)
    trainer = pz.Trainer(net, NextToken(), optimizer, precision="bf16", replay=True)
    random = np.random.default_rng(0)
    for step in range(1, options.steps + 1):
        loss = trainer.step(*windows(training, random.integers(len(training) - LENGTH, size=BATCH)))
        if step % 10 == 0:
            print(f"step {step}: loss {loss:.3f}", flush=True)
    replace_projections(net, LoRA.merged)

    written = llama.generate(pz.compile(net, replay=True), tokenizer.encode(options.prompt).ids, 48)
    print("sample:", repr(options.prompt + tokenizer.decode(written)))
    print(f"held-out perplexity: with LoRA {perplexity(net, held_out):.2f}, before {before:.2f}")


if __name__ == "__main__":
    main()
