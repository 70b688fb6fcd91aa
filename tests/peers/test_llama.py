"""The Llama of the examples, with SmolLM2's weights, beside transformers."""

import numpy as np
import pytest

import puzzlelib as pz
from tests.project.test_examples import scores

pytestmark = pytest.mark.full

TEXT = "A graphics card runs thousands of threads at once, which is why neural networks are"


def test_logits_and_generated_tokens_match(any_driver, smollm):
    import torch
    import transformers

    from examples import llama

    net, tokenizer = llama.load(smollm)
    prompt = tokenizer.encode(TEXT).ids
    peer = transformers.AutoModelForCausalLM.from_pretrained(smollm, dtype=torch.float32)

    def logits():
        with pz.no_grad(), torch.no_grad():
            ours = net(pz.to_device(np.array([prompt]))).astype(np.float32).get()
            return ours, peer(torch.tensor([prompt])).logits.float().numpy()

    ours, exact = logits()
    np.testing.assert_allclose(ours, exact, rtol=0, atol=3e-4, equal_nan=False)
    written = peer.generate(torch.tensor([prompt]), max_new_tokens=8, do_sample=False, pad_token_id=0)
    assert llama.generate(pz.compile(net, replay=True), prompt, 8) == written[0, -8:].tolist()

    net.bfloat16(), peer.bfloat16()
    ours, theirs = (np.sqrt(np.mean((each - exact) ** 2)) for each in logits())
    assert ours < 1.25 * theirs


@pytest.mark.sweep
def test_lora_lowers_the_perplexity(smollm, tmp_path, monkeypatch):
    adapted, before = scores(tmp_path, monkeypatch, "lora_language_model", "--model", smollm, "--steps", "10")
    assert 1 < adapted < before - 0.3
