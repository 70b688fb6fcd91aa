"""Files, copies and storages, where PyTorch's C++ would read our addresses or ask for an allocator."""

import copy
import io
import itertools
import os
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from torch import nn

from tests.pytorch.processes import assert_same, own_process


def tied():
    net = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5))
    net[1].weight = net[0].weight
    return net


def views():
    base = torch.randn(4, 6).to("opencl")
    others = [torch.randn(3).to(each).to("opencl") for each in (torch.bfloat16, torch.bool, torch.cfloat)]
    return [base, base.T, base[1:, ::2], base[0, 0], torch.empty(0, 3, device="opencl"), *others]


def assert_copies_of_views(copies, originals):
    for each, original in zip(copies, originals, strict=True):
        assert_same(each, original)
        assert each.stride() == original.stride()
    copies[0].zero_()
    assert not any(each.cpu().any() for each in copies[:4])
    assert originals[0].cpu().all()


@own_process
def test_moving_a_module_keeps_its_weights_tied():
    net = tied()
    weight, values = net[0].weight, net[0].weight.detach().clone()
    assert net.to("opencl")[0].weight is net[1].weight is weight
    assert_same(weight.detach(), values)
    assert net.cpu()[0].weight is net[1].weight is weight
    assert weight.is_cpu


@own_process
def test_deepcopy():
    originals = views()
    assert_copies_of_views(copy.deepcopy(originals), originals)
    net = tied().to("opencl")
    net[0].weight.grad = torch.ones(5, 4, device="opencl")
    twin = copy.deepcopy(net)
    assert twin[0].weight is twin[1].weight is not net[0].weight
    assert_same(twin[0].weight, net[0].weight)


@own_process
def test_pickle():
    for original in (*views(), nn.Parameter(torch.randn(3).to("opencl"))):
        loaded = pickle.loads(pickle.dumps(original))
        assert (type(loaded), loaded.requires_grad) == (type(original), original.requires_grad)
        assert_same(loaded, original)


@own_process
def test_save_and_load(tmp_path):
    originals, path = views(), tmp_path / "saved.pt"
    for is_zip, weights_only in itertools.product((True, False), repeat=2):
        torch.save(originals, path, _use_new_zipfile_serialization=is_zip)
        for mmap in {False, is_zip}:
            assert_copies_of_views(torch.load(path, weights_only=weights_only, mmap=mmap), originals)
        on_host = torch.load(path, map_location="cpu")
        assert all(each.is_cpu for each in on_host)
        torch.save(on_host, file := io.BytesIO(), _use_new_zipfile_serialization=is_zip)
        for where in "opencl", torch.device("opencl:0"), {"cpu": "opencl:0"}, lambda x, _: x.to(device=0):
            file.seek(0)
            assert_copies_of_views(torch.load(file, map_location=where), originals)


@own_process
def test_safetensors(tmp_path):
    from safetensors import safe_open
    from safetensors import torch as files

    tensors, path = {"a": torch.randn(3, 4), "b": torch.randn(5).bfloat16()}, tmp_path / "saved.safetensors"
    files.save_file({name: each.to("opencl") for name, each in tensors.items()}, path)
    assert files.load_file(path)["a"].is_cpu
    for device in "opencl", "opencl:0", torch.device("opencl"):
        for name, each in files.load_file(path, device=device).items():
            assert_same(each, tensors[name])
    with safe_open(path, "pt", "opencl") as file:
        assert isinstance(file, safe_open)
        assert_same(file.get_slice("a")[1:, :2], tensors["a"][1:, :2])
    net, other = tied().to("opencl"), tied().to("opencl")
    files.save_model(net, path)
    files.load_model(other, path, device="opencl")
    assert_same(other[1].weight, net[0].weight)


@pytest.mark.sweep
@own_process
def test_transformers_loads_straight_to_the_device(tmp_path):
    os.environ["HF_HUB_OFFLINE"] = "1"
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    net = transformers.LlamaForCausalLM(config)
    net.save_pretrained(tmp_path)
    for where in "opencl", "auto":
        loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, device_map=where)
        assert_same(loaded.lm_head.weight, net.lm_head.weight)


@own_process
def test_resizing_a_storage():
    x = torch.tensor([1.0, 2, 3, 4], device="opencl")
    view, storage = x[2:], x.untyped_storage()
    assert storage.resize_(32).nbytes() == view.untyped_storage().nbytes() == 32
    x.resize_(5, 2)[1].fill_(7)
    assert_same(x[:2], torch.tensor([[1.0, 2], [7, 7]]))
    assert view.tolist() == [7, 7]
    before = torch.opencl.memory_allocated()
    storage.resize_(0)  # as code does that frees sharded weights
    assert torch.opencl.memory_allocated() < before
    with pytest.raises(RuntimeError, match="resized to 0"):
        x.fill_(1)
    storage.resize_(40)
    x.fill_(3)
    assert view.tolist() == [3, 3]
    assert x.new_empty(0).set_(storage, 2, (4, 4)).untyped_storage().nbytes() == 72
    assert view.tolist() == [3, 3]


@own_process
def test_the_methods_of_a_storage():
    storage = torch.UntypedStorage([1, 2, 3, 4], device="opencl")
    storage[1] = 9
    assert (storage[1], storage.tolist(), storage.cpu().tolist()) == (9, [1, 9, 3, 4], [1, 9, 3, 4])
    assert storage.clone().fill_(5).tolist() == [5] * 4
    storage.byteswap(torch.int16)
    assert repr(storage).split()[:4] == ["9", "1", "4", "3"]
    assert (storage.new().device, storage.new().nbytes()) == (storage.device, 0)
    assert storage.to(device="cpu", non_blocking=True).tolist() == [9, 1, 4, 3]
    with pytest.raises(NotImplementedError, match="cannot be sliced"):
        storage[1:]
    with pytest.raises(RuntimeError, match="device"):
        torch.empty(0, device="opencl").set_(torch.UntypedStorage(4))


@own_process
def test_what_would_hand_out_our_addresses_is_refused():
    x = torch.ones(3, device="opencl")
    assert_same(x.share_memory_(), torch.ones(3))
    assert_same(torch._lazy_clone(x), x)
    with pytest.raises(RuntimeError, match="cannot share"):
        ForkingPickler.dumps(x)
    for convert in np.asarray, torch.Tensor.numpy:
        with pytest.raises(TypeError, match=r"Tensor\.cpu\(\)"):
            convert(x)
    with pytest.raises((RuntimeError, BufferError), match="device"):
        np.from_dlpack(x)
    with pytest.raises(ValueError, match="opencl"):
        torch.from_dlpack(x)
    with pytest.raises(RuntimeError, match="DLPack"):
        torch.from_dlpack(torch.to_dlpack(x)).cpu()
    assert x.numpy(force=True).tolist() == [1, 1, 1]


@own_process
def test_conversions_and_printing():
    host = torch.randn(40, 50)
    x = host.to("opencl")
    assert x.T.tolist() == host.T.tolist()
    assert torch.tensor([x[0, 0], x[1, 1]]).tolist() == [host[0, 0], host[1, 1]]
    assert_same(torch.tensor([[x[0, 0]], [2.0]], device="opencl"), torch.tensor([[host[0, 0]], [2.0]]))
    assert_same(torch.as_tensor(host.numpy(), device="opencl"), host)
    assert_same(torch.asarray(x, copy=True), host)
    assert_same(x.new_tensor([1, 2]), torch.tensor([1.0, 2]))
    assert_same(x.new([1, 2]), torch.tensor([1.0, 2]))
    assert_same(x.new(2, 3).zero_(), torch.zeros(2, 3))
    assert x.new().device == x.device
    assert_same(host.type(x.type()), host)
    assert f"{x[0, 0]:.3f}" == f"{host[0, 0]:.3f}"
    assert "".join(repr(x).split()) == "".join(repr(host).split())[:-1] + ",device='opencl:0')"


@own_process
def test_torchscript():
    net, x = nn.Linear(4, 4), torch.randn(4, 4)
    expected = net(x)
    with pytest.warns((DeprecationWarning, FutureWarning)):
        torch.jit.save(torch.jit.trace(net.to("opencl"), x.to("opencl")), file := io.BytesIO())
        file.seek(0)
        loaded = torch.jit.load(file)
    for _ in range(3):  # it profiles, and then optimizes
        torch.testing.assert_close(loaded(x.to("opencl")).cpu(), expected)
