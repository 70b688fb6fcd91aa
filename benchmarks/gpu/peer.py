"""PyTorch's side: eager, on CUDA or ROCm. For a check without a GPU, on the CPU."""

import contextlib
import gc
import os
import pickle
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks import timing, torch_models
from benchmarks.gpu.cards import Card
from benchmarks.gpu.comparing import first_results, relative_errors
from benchmarks.gpu.workers import Unavailable

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

# NVIDIA's containers set the first. Either would overrule the choice between strict and fast.
for _name in "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "NVIDIA_TF32_OVERRIDE":
    os.environ.pop(_name, None)


def describe():
    """Its version, and its cards. ROCm's are "cuda" devices too."""
    version, cards = f"PyTorch {torch.__version__}", []
    if not (torch.version.cuda or torch.version.hip):
        return f"{version} (no GPU build)", cards
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        own = torch.cuda.get_device_properties(index)
        chip = own.gcnArchName.partition(":")[0] if torch.version.hip else None
        # Older releases do not tell the bus.
        cards.append(
            Card(own.name, getattr(own, "pci_bus_id", None), getattr(own, "pci_domain_id", None), chip)
        )
    if torch.version.hip:
        return f"{version}, HIP {torch.version.hip}, with MIOpen's usual search", cards
    cudnn = "unusable"
    with contextlib.suppress(RuntimeError):  # rows without it still work
        cudnn = torch.backends.cudnn.version()
    return f"{version}, CUDA {torch.version.cuda}, cuDNN {cudnn} with benchmark=True", cards


class Setup:
    """Makes the namesakes of gpu_workloads.py. Each returns a call, and its optimizer or None."""

    def __init__(self, row, variant, device, state, inputs):
        self.device, self.dtype, self.state = torch.device(device), _DTYPES[row.precision], state
        self.layout = torch.channels_last if variant.channels_last else torch.contiguous_format
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        # On ROCm, `benchmark` asks for an exhaustive search, which takes minutes for one layer.
        if not torch.version.hip:
            torch.backends.cudnn.benchmark = True
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = variant.is_fast
        self.inputs = [torch.from_numpy(each).to(self.device) for each in inputs]

    def wait(self):
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def _net(self, make):
        with self.device:
            net = make()
        if self.state:
            torch_models.with_state(self.state, net)
        return net.to(memory_format=self.layout)

    def _step(self, net, cost, x, targets):
        optimizer, kind = torch.optim.SGD(net.parameters(), 1e-3, 0.9), self.device.type
        scaler = torch.amp.GradScaler(kind, enabled=self.dtype == torch.float16)
        is_mixed = self.dtype != torch.float32

        def step():
            optimizer.zero_grad()
            with torch.autocast(kind, self.dtype if is_mixed else None, enabled=is_mixed):
                loss = cost(net(x), targets)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            return loss.detach()

        return step, optimizer

    def classifier(self, name, *shape):
        x, labels = self.inputs[0].contiguous(memory_format=self.layout), self.inputs[1]
        return self._step(self._net(getattr(torch_models, name)), nn.CrossEntropyLoss(), x, labels)

    def inference(self, name, *shape):
        net, x = (
            self._net(getattr(torch_models, name)).eval(),
            self.inputs[0].contiguous(memory_format=self.layout),
        )
        return torch.inference_mode()(lambda: net(x)), None

    def recurrent(self, steps, batch, width):
        net = self._net(lambda: torch_models.Outputs(nn.LSTM(width, width, 2)))
        return self._step(net, nn.MSELoss(), *self.inputs)

    def encoder(self, batch, length, width, heads):
        def make():
            layer = nn.TransformerEncoderLayer(width, heads, 4 * width, dropout=0.0, batch_first=True)
            return nn.TransformerEncoder(layer, 4)

        return self._step(self._net(make), nn.MSELoss(), *self.inputs)

    def product(self, m, n, k, form):
        a, b = (x.to(self.dtype) for x in self.inputs)
        a, b = (x.T if letter == "T" else x for x, letter in zip((a, b), form, strict=True))
        return lambda: a @ b, None

    def attention(self, *shape):
        dy, *operands = (x.to(self.dtype) for x in self.inputs)
        return _both_passes(
            lambda: nn.functional.scaled_dot_product_attention(*operands, is_causal=True), operands, dy
        )

    def dcn(self, *shape):
        try:
            from torchvision.ops import deform_conv2d
        except (ImportError, RuntimeError):  # it loads only beside the build that it was made for
            raise Unavailable("torchvision is not installed, or not for this PyTorch") from None
        dy, *operands = self.inputs
        x, offset, mask, weight, bias = operands
        return _both_passes(
            lambda: deform_conv2d(x, offset, weight, bias, padding=1, mask=mask), operands, dy
        )


def _both_passes(forward, operands, dy):
    for each in operands:
        each.requires_grad_()

    def both():
        y = forward()
        return y, *torch.autograd.grad(y, operands, dy)

    return both, None


def warm_up(row, variant, device):
    """The search for a net's convolutions, whose winners this process then keeps."""
    shape = row.sizes[1:]
    inputs = np.random.default_rng(0).standard_normal(shape, np.float32), np.zeros(shape[0], np.int64)
    setup = Setup(row, variant, device, None, inputs)
    getattr(setup, row.kind)(*row.sizes)[0]()
    setup.wait()


def measure(row, variant, device, file, seconds):
    """Its time, and the relative errors of our results, which `file` holds with their inputs."""
    with Path(file).open("rb") as stream:
        state, inputs, ours = pickle.load(stream)
    setup = Setup(row, variant, device, state, inputs)
    call, optimizer = getattr(setup, row.kind)(*row.sizes)
    errors = relative_errors(ours, first_results(call, optimizer, lambda x: x.detach().float().cpu().numpy()))
    return timing.in_a_stream(call, setup.wait, seconds), errors


def tidy():
    gc.collect()
    torch.cuda.empty_cache()  # which does nothing before CUDA's first use
