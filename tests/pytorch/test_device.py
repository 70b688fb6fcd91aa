"""The device as a program meets it: indices, seeds, memory, events, loaders, and what it refuses."""

import copy
import os
import pickle
import time

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import puzzlelib as pz
from puzzlelib.errors import OutOfMemoryError
from puzzlelib.pytorch import versions
from tests.pytorch.processes import allow_fallback, assert_same, own_process, python


@own_process
def test_there_is_one_index():
    x = torch.ones(2, device="opencl:0")
    assert x.to("opencl") is x.to(0) is x.opencl() is x
    for call in (
        lambda: torch.ones(2, device="opencl:1"),
        lambda: torch.tensor([1.0], device="opencl:1"),
        lambda: torch.arange(3, device=1),
        lambda: torch.ones(2).to("opencl:1"),
        lambda: x.to("opencl:1"),
        lambda: torch.zeros_like(x, device="opencl:1"),
        lambda: nn.Linear(2, 2).to("opencl:1"),
        lambda: torch.UntypedStorage(4, device="opencl:1"),
        lambda: torch.Generator("opencl:1"),
        lambda: torch.opencl.set_device(1),
        lambda: torch.accelerator.set_device_index(1),
        lambda: torch.accelerator.device_index(1).__enter__(),
    ):
        with pytest.raises(RuntimeError, match="there is no opencl:1"):
            call()


def draw(**options):
    return torch.randn(16, device="opencl", **options).cpu()


@own_process
def test_seeds_and_states():
    torch.manual_seed(5)
    first, state, second = draw(), torch.opencl.get_rng_state(), draw()
    assert not torch.equal(first, second)
    torch.manual_seed(5)
    with torch.random.fork_rng():
        assert torch.equal(draw(), first)
    assert torch.equal(draw(), first)
    torch.manual_seed(6)
    assert not torch.equal(draw(), first)
    torch.opencl.set_rng_state(state)
    assert torch.equal(draw(), second)
    assert torch.opencl.initial_seed() == 5
    with pytest.raises(RuntimeError, match="no state"):
        torch.opencl.set_rng_state(torch.get_rng_state())


@own_process
def test_a_generator():
    generator, state = torch.Generator("opencl").manual_seed(3), torch.opencl.get_rng_state()
    assert (generator.device, generator.initial_seed()) == (torch.device("opencl:0"), 3)
    assert all(isinstance(each, torch.Generator) for each in (generator, torch.default_generator))
    assert type(pickle.loads(pickle.dumps(torch.Generator()))) is torch._C.Generator
    first = draw(generator=generator)
    twins = copy.deepcopy(generator), pickle.loads(pickle.dumps(generator)), generator.clone_state()
    second = draw(generator=generator)
    assert not torch.equal(first, second)
    for twin in twins:
        assert twin.device == generator.device
        assert torch.equal(draw(generator=twin), second)
    assert torch.equal(draw(generator=torch.Generator(device="opencl").manual_seed(3)), first)
    assert torch.equal(torch.opencl.get_rng_state(), state)

    class Mine(torch.Generator):
        pass

    assert type(Mine()) is Mine
    assert isinstance(Mine(), torch.Generator)
    assert not isinstance(generator, Mine)


@pytest.mark.sweep
@own_process
def test_the_generators_of_diffusers():
    from diffusers.utils.torch_utils import randn_tensor

    generators = [torch.Generator("opencl").manual_seed(3) for _ in range(2)]
    noise = randn_tensor((2, 16), generators, torch.device("opencl"))
    assert_same(noise, draw(generator=generators[0].manual_seed(3)).expand(2, 16))


@own_process
def test_the_accelerators_functions():
    accelerator = torch.accelerator
    assert (accelerator.current_accelerator().type, accelerator.device_count()) == ("opencl", 1)
    x = torch.empty(1 << 18, device="opencl")
    assert accelerator.memory_reserved() >= accelerator.memory_allocated() >= x.nbytes
    free, total = accelerator.get_memory_info()
    assert 0 < free <= total - x.nbytes
    del x
    accelerator.synchronize()
    assert accelerator.memory_allocated() < 1 << 20 <= accelerator.max_memory_allocated()
    assert accelerator.max_memory_reserved() >= accelerator.memory_reserved() >= 1 << 20
    accelerator.empty_cache()
    accelerator.empty_host_cache()
    accelerator.reset_peak_memory_stats()
    accelerator.reset_accumulated_memory_stats()
    assert max(accelerator.memory_reserved(), accelerator.max_memory_allocated()) < 1 << 20
    assert torch.bfloat16 in accelerator.get_device_capability()["supported_dtypes"]


@own_process
def test_events_and_streams():
    x = torch.ones(1 << 20, device="opencl")
    for kind in torch.Event, torch.opencl.Event:
        start, end = kind(enable_timing=True), kind(enable_timing=True)
        assert isinstance(start, torch.Event)
        before = time.perf_counter()
        start.record()
        start.synchronize()
        with torch.Stream() as stream:
            x.add_(x).record_stream(stream)
        time.sleep(0.02)
        torch.accelerator.current_stream().wait_stream(stream)
        stream.record_event(end).wait()
        stream.synchronize()
        assert 2 < start.elapsed_time(end) < 2e3 * (time.perf_counter() - before)
        assert end.query()
        with pytest.raises(ValueError, match="enable_timing"):
            start.elapsed_time(stream.record_event())
    assert x[-1].item() == 4


@own_process
def test_out_of_memory_is_pytorchs_error():
    pz.default_driver().pool.limit = 5 << 20
    x = torch.ones(1 << 19, device="opencl", requires_grad=True)
    y = x * x
    for call in (
        lambda: torch.empty(1 << 50, device="opencl"),
        lambda: torch.ones(1 << 20).to("opencl"),
        lambda: y * y,
        lambda: y.backward(x.detach()),
    ):
        with pytest.raises(torch.OutOfMemoryError, match=r" out of memory\. .* asked for") as caught:
            call()
        assert isinstance(caught.value, OutOfMemoryError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert y[0].item() == 1


@own_process
def test_pinned_memory_and_copies_that_do_not_block():
    host = torch.randn(8)
    pinned = host.pin_memory()
    assert (host.is_pinned(), pinned.is_pinned(), pinned[2:].is_pinned()) == (False, True, True)
    assert pinned.pin_memory() is pinned
    x = pinned.to("opencl", non_blocking=True)
    pinned.zero_()
    assert torch.equal(x.to("cpu", non_blocking=True), host)
    assert torch.equal(pinned.copy_(x, non_blocking=True), host)
    assert not x.is_pinned()
    with pytest.raises(RuntimeError, match=r"(?i)pinned"):
        x.pin_memory()


@own_process
def test_a_loader_with_workers_and_pinned_memory():
    host, total = torch.randn(12, 4), torch.zeros(4, 4, device="opencl")
    for workers in {}, {"num_workers": 1, "multiprocessing_context": "fork"}:
        for (batch,) in DataLoader(TensorDataset(host), 4, pin_memory=True, **workers):
            assert batch.is_pinned()
            total += batch.to("opencl", non_blocking=True)
    torch.testing.assert_close(total.cpu(), 2 * host.view(3, 4, 4).sum(0))
    on_device = DataLoader(TensorDataset(total), num_workers=1, multiprocessing_context="fork")
    with pytest.raises(RuntimeError, match="does not survive a fork"):
        list(on_device)
    torch.testing.assert_close((total + total).cpu(), 2 * total.cpu())


@own_process
def test_the_default_device_and_inference_mode():
    torch.set_default_device("opencl")
    net, x = nn.Linear(4, 4), torch.randn(4, 4)
    net(x).backward(x)
    torch.testing.assert_close(net.bias.grad.cpu(), x.cpu().sum(0))
    assert_same(pickle.loads(pickle.dumps(x)), x)
    assert "opencl" in repr(x)
    with torch.inference_mode():
        y = net(x)
        assert y.is_inference()
        assert not x.view(-1).is_inference()
        assert_same(y.add_(y), 2 * net(x).cpu())
    with torch.device("meta"):
        lazy = nn.Linear(4, 4)
    lazy.to_empty(device="opencl").load_state_dict(net.state_dict())
    assert_same(lazy.weight, net.weight)


@own_process
def test_a_lazy_module_moves_before_it_has_its_shapes():
    net = nn.LazyLinear(4).to("opencl").cpu().to("opencl")
    x = torch.randn(4, 4)
    torch.testing.assert_close(net(x.to("opencl")).cpu(), net.cpu()(x))


@own_process
def test_other_layouts_are_refused():
    allow_fallback()
    x = torch.ones(2, 2, device="opencl")
    with pytest.warns(UserWarning):
        quantized = torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8)
        nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)])
        compressed = torch.eye(2).to_sparse_csr()
        for call in (
            x.to_sparse,
            lambda: torch.eye(2).to_sparse().to("opencl"),
            lambda: compressed.to("opencl").to_dense(),
            lambda: nn.Embedding(3, 2, sparse=True).to("opencl")(x[0].long()).backward(x),
            lambda: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
            lambda: quantized.to("opencl"),
            lambda: nested.to("opencl"),
            lambda: torch.nested.nested_tensor([x, x]) * 2,
        ):
            with pytest.raises(NotImplementedError, match="has no sparse"):
                call()


@pytest.mark.sweep
@own_process
def test_a_transformer_in_inference_takes_the_plain_path():
    net = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1).eval()
    x, padding = torch.randn(2, 4, 8), torch.arange(4) > torch.tensor([[3], [1]])
    expected = net(x, src_key_padding_mask=padding).detach()
    with torch.no_grad():
        found = net.to("opencl")(x.to("opencl"), src_key_padding_mask=padding.to("opencl"))
    torch.testing.assert_close(found.cpu(), expected)
    torch.testing.assert_close(torch.norm(x.to("opencl")).cpu(), torch.norm(x))


@own_process
def test_convolution_and_the_statistics_of_batch_norm():
    net, x = nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2)), torch.randn(2, 1, 3, 3)
    twin = copy.deepcopy(net).to("opencl")
    torch.testing.assert_close(twin(x.to("opencl")), net(x), check_device=False)
    torch.testing.assert_close(twin.state_dict(), net.state_dict(), check_device=False)


@own_process
def test_data_parallel_on_the_one_device():
    net, x, dy = nn.Linear(4, 4), torch.randn(4, 4, requires_grad=True), torch.randn(4, 4)
    expected = torch.autograd.grad(net(x), x, dy)
    torch.testing.assert_close(torch.autograd.grad(nn.DataParallel(net)(x), x, dy.to("opencl")), expected)


@own_process
def test_the_profiler_lists_operators():
    x = torch.ones(4, device="opencl")
    with torch.profiler.profile(record_shapes=True, profile_memory=True, acc_events=True) as profile:
        x + x
    assert "aten::add" in profile.key_averages().table()


@own_process
def test_a_program_for_the_cpu_never_opens_the_device(tmp_path):
    net = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
    optimizer = torch.optim.AdamW(net.parameters())
    for (x,) in DataLoader(TensorDataset(torch.randn(4, 4)), 2, shuffle=True, pin_memory=True):
        with torch.autocast("cpu"), torch.random.fork_rng():
            torch.utils.checkpoint.checkpoint(net, x, use_reentrant=False).sum().backward()
        optimizer.step()
    torch.save(copy.deepcopy(net).state_dict(), tmp_path / "net.pt")
    assert all(each.is_cpu for each in torch.load(tmp_path / "net.pt").values())
    torch.accelerator.synchronize()
    torch.accelerator.empty_cache()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group(store=torch.distributed.HashStore(), rank=0, world_size=1)
    torch.distributed.all_reduce(x)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    assert torch.accelerator.memory_allocated() == 0
    assert not torch.opencl.is_initialized()


_IMPORTS = """
import sys, puzzlelib
assert "torch" not in sys.modules
sys.modules["torch"] = None
try:
    import puzzlelib.pytorch
except ImportError as error:
    print(error)
del sys.modules["torch"]
import torch
from safetensors import safe_open
assert not hasattr(torch, "opencl") and torch.Generator is torch._C.Generator
version, torch.__version__ = torch.__version__, "2.12.1"
try:
    import puzzlelib.pytorch
except ImportError as error:
    print(error)
assert not hasattr(torch, "opencl")
torch.__version__ = version
torch.manual_seed(7)
import puzzlelib.pytorch, safetensors
assert torch.opencl.initial_seed() == 7 and safe_open is safetensors.safe_open
assert puzzlelib.ranks.other_local_rank == 1
x = torch.ones(8, device="opencl", requires_grad=True)
(x * x).backward(x)
"""


def test_importing_and_exiting():
    done = python("-W", "error", "-c", _IMPORTS, LOCAL_RANK="1")
    assert (done.returncode, done.stderr) == (0, "")
    assert "torch is needed for puzzlelib.pytorch" in done.stdout
    assert "supports PyTorch 2.13 to 2.14, and this is 2.12.1" in done.stdout


def test_versions():
    for version in "2.13.0+cpu", "2.14.1+rocm7.1", "2.14.0a0+git1234":
        versions.expect_supported(version)
    for version in "1.13.1", "2.9.0", "2.15.0.dev20261201", "3.0.0":
        with pytest.raises(ImportError, match=r"supports PyTorch 2\.13 to 2\.14"):
            versions.expect_supported(version)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_convolution_is_traced_by_torchscript(any_driver):
    layer, (x, other) = torch.nn.Conv2d(3, 4, 3).to("opencl"), torch.randn(2, 1, 3, 5, 5).to("opencl")
    torch.testing.assert_close(torch.jit.trace(layer, x)(other), layer(other))
