"""Real weights, through transformers' own `generate` and Trainer."""

import numpy as np
import pytest
import torch
import transformers
from torch.testing import assert_close

from tests.pytorch.architectures import built, llama

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
    pytest.mark.usefixtures("any_driver"),
]
PROMPTS = "A graphics card runs thousands of threads at once, which is why", "The sea is"


@pytest.fixture
def tokenizer(smollm):
    return transformers.AutoTokenizer.from_pretrained(smollm, padding_side="left", pad_token="<|endoftext|>")


def loaded(folder, dtype=torch.float32, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, **options)


def test_generate_gives_the_tokens_of_the_cpu(smollm, tokenizer):
    net, batch = loaded(smollm), tokenizer(PROMPTS, padding=True, return_tensors="pt")
    settings = {"max_new_tokens": 12, "do_sample": False, "pad_token_id": 0}
    expected = net.generate(**batch, **settings)
    net.to("opencl")
    assert net.lm_head.weight is net.model.embed_tokens.weight
    assert_close(net.generate(**batch.to("opencl"), **settings).cpu(), expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 3, "no_repeat_ngram_size": 2},
        {"repetition_penalty": 1.3, "cache_implementation": "static", "disable_compile": True},
        {"do_sample": True, "top_k": 5, "top_p": 1e-6, "temperature": 0.7},  # which leaves one choice
    ],
    ids=["beams", "static cache", "sampling"],
)
def test_other_ways_to_generate(settings):
    net, inputs = built(llama)
    prompt = inputs["input_ids"][:2, :5]
    expected = net.eval().generate(prompt, max_new_tokens=6, **settings)
    assert_close(net.to("opencl").generate(prompt.to("opencl"), max_new_tokens=6, **settings).cpu(), expected)


def fine_tuned(net, samples, folder, **arguments):
    """The Trainer chooses the device by itself. Returns the loss of each step."""
    peft = pytest.importorskip("peft")
    net = peft.get_peft_model(
        net, peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    )
    quiet = {
        "report_to": [],
        "disable_tqdm": True,
        "logging_steps": 1,
        "per_device_train_batch_size": len(samples),
    }
    arguments = transformers.TrainingArguments(folder, **quiet, **arguments)
    trainer = transformers.Trainer(
        net, arguments, train_dataset=[{"input_ids": each, "labels": each} for each in samples]
    )
    trainer.train()
    assert {each.device.type for each in net.parameters()} == {"opencl"}
    return [each["loss"] for each in trainer.state.log_history if "loss" in each]


@pytest.mark.parametrize("precision", ["bf16", pytest.param("fp16", marks=pytest.mark.sweep)])
def test_the_trainer_fine_tunes_with_lora_under_autocast(smollm, tokenizer, tmp_path, precision):
    net, samples = loaded(smollm), [tokenizer(PROMPTS[0]).input_ids]
    with torch.no_grad():
        first = net(torch.tensor(samples), labels=torch.tensor(samples)).loss.item()
    dtypes = set()
    net.lm_head.register_forward_hook(lambda *args: dtypes.add(args[2].dtype))
    losses = fine_tuned(net, samples, tmp_path, max_steps=6, learning_rate=2e-3, **{precision: True})
    assert dtypes == {{"bf16": torch.bfloat16, "fp16": torch.float16}[precision]}
    np.testing.assert_allclose(losses[0], first, rtol=0.03)
    assert losses[-1] < losses[0] - 0.5
    assert (tmp_path / "checkpoint-6" / "adapter_model.safetensors").exists()


def test_the_trainer_keeps_to_the_cpu_if_it_is_told_to(tmp_path):
    chosen = [transformers.TrainingArguments(tmp_path, use_cpu=each).device.type for each in (True, False)]
    assert chosen == ["cpu", "opencl"]
