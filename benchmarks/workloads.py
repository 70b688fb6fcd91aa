"""The same work in puzzlelib and in PyTorch. Each function compares the results, then returns the calls."""

import numpy as np
import torch

import puzzlelib as pz
from benchmarks import torch_models
from puzzlelib import costs, kernels, models, optim
from puzzlelib import modules as nn

LAYOUTS = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}
LEARNING_RATE, MOMENTUM = 1e-3, 0.9


def product(batch, rows, columns, depth, form):
    random = np.random.default_rng(0)
    flip_a, flip_b = (letter == "T" for letter in form)
    stack = (batch,) if batch > 1 else ()
    a = random.standard_normal(stack + ((depth, rows) if flip_a else (rows, depth)), np.float32)
    b = random.standard_normal(stack + ((columns, depth) if flip_b else (depth, columns)), np.float32)
    our_a, our_b, out = pz.to_device(a), pz.to_device(b), pz.empty((*stack, rows, columns))
    their_a, their_b = (
        torch.tensor(x).mT if flip else torch.tensor(x) for x, flip in ((a, flip_a), (b, flip_b))
    )
    their_out = torch.empty(out.shape)

    def ours():
        return kernels.matmul(our_a, our_b, transpose_a=flip_a, transpose_b=flip_b, out=out)

    def theirs():
        return torch.matmul(their_a, their_b, out=their_out)

    np.testing.assert_allclose(ours().get(), theirs().numpy(), atol=1e-4 * depth**0.5, equal_nan=False)
    return ours, {"": theirs}


def our_net(name):
    pz.manual_seed(0)
    net = torch_models.odd(nn) if name == "odd" else getattr(models, name)()
    if name == "mobilenet_v2":
        net.classifier[0].p = 0  # the two libraries would draw different masks
    return net


def their_net(name, ours, layout):
    net = torch_models.odd(torch.nn) if name == "odd" else getattr(torch_models, name)()
    return torch_models.with_weights_of(ours, net).to(memory_format=layout)


def batch_of(shape):
    random = np.random.default_rng(0)
    return random.standard_normal(shape, np.float32), random.integers(10, size=shape[0])


def our_step(net, x, labels, **options):
    optimizer = optim.SGD(net.parameters(), LEARNING_RATE, MOMENTUM)
    trainer = pz.Trainer(net, costs.CrossEntropyLoss(), optimizer, **options)
    batch = pz.to_device(x), pz.to_device(labels)
    return lambda: trainer.step(*batch)


def their_step(net, x, labels, layout, device="cpu"):
    x, labels = torch.tensor(x).contiguous(memory_format=layout).to(device), torch.tensor(labels).to(device)
    optimizer = torch.optim.SGD(net.parameters(), LEARNING_RATE, MOMENTUM)

    def step():
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(net(x), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def expect_same_losses(ours, peers):
    for _ in range(2):  # the second loss depends on every gradient of the first step
        np.testing.assert_allclose([float(peer()) for peer in peers], float(ours()), 2e-3, equal_nan=False)


def training(name, shape):
    net, batch = our_net(name), batch_of(shape)
    peers = {key: their_step(their_net(name, net, each), *batch, each) for key, each in LAYOUTS.items()}
    ours = our_step(net, *batch)
    expect_same_losses(ours, peers.values())
    return ours, peers


def inference(name, shape):
    net, (x, _) = our_net(name), batch_of(shape)
    with pz.no_grad():
        net(pz.to_device(batch_of((2, *shape[1:]))[0]))  # moves the running statistics off 0 and 1
    fast, images = pz.compile(net.eval()), pz.to_device(x)

    def ours():
        with pz.no_grad():
            return fast(images)

    def peer(layout):
        net, images = their_net(name, fast, layout).eval(), torch.tensor(x).contiguous(memory_format=layout)
        return torch.inference_mode()(lambda: net(images))

    peers, scores = {key: peer(layout) for key, layout in LAYOUTS.items()}, ours().get()
    for each in peers.values():
        np.testing.assert_allclose(each().numpy(), scores, atol=1e-4 * abs(scores).max(), equal_nan=False)
    return ours, peers


def lstm(layers):
    return layers.LSTM(256, 256, 2)


def transformer(layers):
    layer = layers.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True)
    return layers.TransformerEncoder(layer, 4)


def sequences(build, shape, updates):
    """`build` makes a net of either library's layers."""
    pz.manual_seed(0)
    net, (x, _) = build(nn), batch_of(shape)
    peer = torch_models.with_weights_of(net, build(torch.nn))

    def step_of(net, optimizers, cost, put):
        optimizer = optimizers.SGD(net.parameters(), LEARNING_RATE, MOMENTUM)
        inputs, target = put(x), put(x[::-1].copy())

        def step():
            optimizer.zero_grad()
            y = net(inputs)
            loss = cost(y[0] if isinstance(y, tuple) else y, target)
            loss.backward()
            if updates:
                optimizer.step()
            return loss.detach()

        return step

    ours = step_of(pz.compile(net), optim, costs.MSELoss(), pz.to_device)
    theirs = step_of(peer, torch.optim, torch.nn.MSELoss(), torch.tensor)
    np.testing.assert_allclose(float(ours()), float(theirs()), rtol=1e-4, equal_nan=False)
    gradient, expected = (np.asarray(next(iter(each.parameters())).grad) for each in (net, peer))
    np.testing.assert_allclose(gradient, expected, atol=5e-3 * abs(expected).max(), equal_nan=False)
    return ours, {"": theirs}
