"""Greedy generation with SmolLM2-135M in bfloat16, beside transformers: python -m benchmarks.generation"""

import torch
import transformers

import puzzlelib as pz
from benchmarks.speed import announce, keep_freed_memory, nothing, report
from benchmarks.timing import medians
from examples import llama

MODEL = "HuggingFaceTB/SmolLM2-135M"
TEXT = (
    "The history of computing is longer than that of computers, and includes methods for pen and paper. " * 30
)
LENGTHS = (8, 64), (512, 64)  # of the prompt, and of what is written


def main():
    keep_freed_memory()
    net, tokenizer = llama.load(MODEL)
    net = pz.compile(net.bfloat16(), replay=True)
    peer = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    announce()
    for given, count in LENGTHS:
        prompt = tokenizer.encode(TEXT).ids[:given]

        def ours(prompt=prompt, count=count):
            return llama.generate(net, prompt, count)

        def theirs(prompt=prompt, count=count):
            lengths = {"min_new_tokens": count, "max_new_tokens": count}
            tokens = peer.generate(torch.tensor([prompt]), do_sample=False, pad_token_id=0, **lengths)
            return tokens[0, -count:].tolist()

        # In bfloat16 a near tie may fall either way, and the texts then part.
        assert ours()[:4] == theirs()[:4]
        report(f"{given} tokens given, {count} written", *medians([(ours, nothing), (theirs, nothing)], 5))


if __name__ == "__main__":
    main()
