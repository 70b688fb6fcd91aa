"""The cnn's step on tinygrad's OpenCL back end, with its JIT and without its kernel search."""

import os
import re
from pathlib import Path

from benchmarks.workloads import LEARNING_RATE, MOMENTUM


def _use_our_opencl():
    """The loader that pyopencl has mapped also finds the embedded PoCL."""
    loader = re.search(r"/\S*/libOpenCL\S*", Path("/proc/self/maps").read_text())
    os.environ.setdefault("OPENCL_PATH", loader[0])
    os.environ["DEV"] = "CL"


def step_and_wait(weights, x, labels):
    _use_our_opencl()
    from tinygrad import Context, Device, Tensor, TinyJit, nn

    layers = {
        "conv1": nn.Conv2d(1, 32, 3, padding=1),
        "bn1": nn.BatchNorm(32),
        "conv2": nn.Conv2d(32, 64, 3, padding=1),
        "bn2": nn.BatchNorm(64),
        "fc1": nn.Linear(3136, 128),
        "fc2": nn.Linear(128, 10),
    }
    nn.state.load_state_dict(layers, {key: Tensor(array) for key, array in weights.items()}, verbose=False)
    optimizer = nn.optim.SGD(nn.state.get_parameters(layers), LEARNING_RATE, MOMENTUM)
    x, labels = Tensor(x).realize(), Tensor(labels.astype("int32")).realize()

    @TinyJit
    @Context(TRAINING=1)
    def step():
        optimizer.zero_grad()
        y = x
        for block in "12":
            y = layers[f"bn{block}"](layers[f"conv{block}"](y)).relu().max_pool2d(2)
        loss = layers["fc2"](layers["fc1"](y.flatten(1)).relu()).sparse_categorical_crossentropy(labels)
        loss.backward()
        return loss.realize(*optimizer.schedule_step())

    return step, Device["CL"].synchronize
