"""PyTorch on "opencl", beside its CPU and our own modules: python -m benchmarks.pytorch_device

Results are compared before anything is timed. Nothing else should be running.
"""

import argparse
import copy

import numpy as np
import torch
import transformers

import puzzlelib as pz
import puzzlelib.pytorch
from benchmarks import torch_models, workloads
from benchmarks.speed import PHOTOS, keep_freed_memory, nothing
from benchmarks.timing import medians
from puzzlelib import functional as F
from puzzlelib import modules as nn

TOKENS = 8, 128


class Bert(nn.Module):
    """transformers' BertForSequenceClassification, without dropout, in our layers."""

    def __init__(self, c):
        width = c.hidden_size
        sizes = c.vocab_size, c.max_position_embeddings, c.type_vocab_size
        self.word, self.position, self.token_type = (nn.Embedding(size, width) for size in sizes)
        self.norm = nn.LayerNorm(width, c.layer_norm_eps)
        shape = width, c.num_attention_heads, c.intermediate_size
        layer = nn.TransformerEncoderLayer(*shape, 0, "gelu", c.layer_norm_eps, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, c.num_hidden_layers)
        self.pooler, self.classifier = nn.Linear(width, width), nn.Linear(width, c.num_labels)

    def forward(self, tokens):
        places = pz.arange(tokens.shape[1])
        x = self.word(tokens) + self.token_type(0 * places) + self.position(places)
        return self.classifier(F.tanh(self.pooler(self.encoder(self.norm(x))[:, 0])))


def renamed(state):
    """For Bert."""
    names = {
        "bert.embeddings.LayerNorm": "norm",
        "bert.embeddings.": "",
        "_embeddings": "",
        "bert.encoder.layer": "encoder.layers",
        "attention.output.dense": "self_attn.out_proj",
        "attention.output.LayerNorm": "norm1",
        "intermediate.dense": "linear1",
        "output.dense": "linear2",
        "output.LayerNorm": "norm2",
        "bert.pooler.dense": "pooler",
        "attention.self.query.": "self_attn.in_proj_",
    }
    result = {}
    for key, array in state.items():
        if ".query." in key:
            array = torch.cat([state[key.replace("query", each)] for each in ("query", "key", "value")])
        if ".key." not in key and ".value." not in key:
            for theirs, ours in names.items():
                key = key.replace(theirs, ours)
            result[key] = array.numpy()
    return result


class Logits(torch.nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, tokens):
        return self.net(tokens).logits


def bert():
    config = transformers.BertConfig(hidden_dropout_prob=0, attention_probs_dropout_prob=0, num_labels=10)
    theirs, ours = transformers.BertForSequenceClassification(config), Bert(config)
    ours.load_state_dict(renamed(theirs.state_dict()))
    random = np.random.default_rng(0)
    return (
        ours,
        Logits(theirs),
        random.integers(1, config.vocab_size, TOKENS),
        random.integers(10, size=TOKENS[0]),
    )


def resnet18():
    ours = workloads.our_net("resnet18")
    return ours, torch_models.with_weights_of(ours, torch_models.resnet18()), *workloads.batch_of(PHOTOS)


def compare(build, options):
    ours, theirs, x, labels = build()
    plain = torch.contiguous_format
    layouts = workloads.LAYOUTS.values() if x.ndim == 4 else [plain]
    on_cpu = [
        workloads.their_step(copy.deepcopy(theirs).to(memory_format=each), x, labels, each)
        for each in layouts
    ]
    eager, compiled = (copy.deepcopy(theirs).to("opencl") for _ in range(2))
    nets = eager, torch.compile(compiled, backend="puzzlelib")
    steps = [
        *(workloads.their_step(net, x, labels, plain, "opencl") for net in nets),
        workloads.our_step(ours, x, labels, replay=True),
    ]
    workloads.expect_same_losses(steps[-1], [*steps[:-1], *on_cpu])
    contestants = [*((step, pz.synchronize) for step in steps), *((step, nothing) for step in on_cpu)]
    times = medians(contestants, options.rounds)
    cpu, own = min(times[len(steps) :]), times[len(steps) - 1]
    print(f"| {build.__name__}, PyTorch's CPU | {cpu * 1e3:.0f} | | | |")
    for name, step, time in zip(("eager", "compiled", "our modules"), steps, times, strict=False):
        with pz.profile() as profile:
            step()
        figures = f"{time * 1e3:.0f} | {cpu / time:.2f}× | {time / own:.2f} | {len(profile.launches)}"
        print(f"| {build.__name__}, {name} | {figures} |")
        if options.profile:
            print(profile.table("kernel"))


def main():
    torch.manual_seed(0)
    nets = {each.__name__: each for each in (resnet18, bert)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=nets)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    keep_freed_memory()
    x = torch.ones(8, device="opencl")
    (add,) = medians([(lambda: x + x, pz.synchronize)], options.rounds)
    print(f"{pz.default_driver()}, PyTorch {torch.__version__}. An add takes {add * 1e6:.0f} µs\n")
    print("| A step of | ms | Speed over PyTorch's CPU | Time over our modules' | Launches |")
    print("|---|---|---|---|---|")
    for name in [options.only] if options.only else nets:
        compare(nets[name], options)
    assert not puzzlelib.pytorch.fallbacks()


if __name__ == "__main__":
    main()
