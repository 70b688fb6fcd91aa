"""`python -m puzzlelib.pytorch`, on programs that say cuda."""

import copy
import os
import pickle
import sys
import zipfile

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from puzzlelib.pytorch.__main__ import main
from puzzlelib.pytorch.as_cuda import stand_in_for_cuda
from tests.pytorch.processes import allow_fallback, assert_same, in_processes, own_process, python

_SCRIPT = """
import sys, torch
from torch.utils.data import DataLoader
from beside import SIZE

IS_AVAILABLE = torch.cuda.is_available()

class Samples:
    def __len__(self):
        return 4
    def __getitem__(self, index):
        assert IS_AVAILABLE
        return torch.full((SIZE,), float(index))

if __name__ == "__main__":
    device = torch.device("cuda" if IS_AVAILABLE else "cpu")
    weight = torch.ones(2, SIZE, device=device, requires_grad=True)
    loader = DataLoader(Samples(), 2, num_workers=1, pin_memory=True, multiprocessing_context=sys.argv[1])
    for batch in loader:
        (weight * batch.cuda(non_blocking=True)).backward(torch.ones_like(weight))
    print(weight.device, weight.is_cuda, weight.grad[:, 0].tolist(), sys.argv[2:])
    sys.exit(3)
"""


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.sweep)])
def test_a_script(tmp_path, start):
    (tmp_path / "train.py").write_text(_SCRIPT)
    (tmp_path / "beside.py").write_text("SIZE = 4")
    done = python("-m", "puzzlelib.pytorch", tmp_path / "train.py", start, "-m", "--help")
    assert (done.returncode, done.stdout) == (3, "opencl:0 True [2.0, 4.0] ['-m', '--help']\n"), done.stderr


@own_process
def test_a_module_and_bad_commands(tmp_path):
    for arguments, message in ([], "usage"), (["-m"], "usage"), (["--fast"], "usage"), (["no.py"], "no file"):
        with pytest.raises(SystemExit, match=message):
            main(arguments)
    (tmp_path / "program.py").write_text(
        "import sys, torch; sys.exit(f'{__name__} {sys.argv[1:]} {torch.empty(1).cuda().device}')"
    )
    sys.path.append(str(tmp_path))
    with pytest.raises(SystemExit, match=r"__main__ \['a'\] opencl:0"):
        main(["-m", "program", "a"])


@own_process
def test_each_way_to_name_the_device():
    stand_in_for_cuda()
    host = torch.ones(4)
    x = host.cuda()
    for device in "cuda", "cuda:0", torch.device("cuda"), torch.device("cuda", 0), 0:
        assert x.to(device) is x.cuda(device) is x.to(device=device, dtype=torch.float32) is x
        with torch.cuda.device(device):
            torch.cuda.set_device(device)
        for made in (
            host.to(device, torch.float32, non_blocking=True),
            torch.ones(4, device=device),
            torch.tensor([1.0] * 4, device=device),
            torch.as_tensor(host, device=device),
            torch.ones_like(host, device=device),
            host.new_ones(4, device=device),
            nn.LayerNorm(4, device=device).weight,
            nn.LayerNorm(4).to(device).weight,
            nn.LayerNorm(4).cuda(device).weight,
        ):
            assert_same(made, host)
        assert torch.Generator(device).device == x.device
    for made in torch.cuda.FloatTensor([1] * 4), host.type(torch.cuda.FloatTensor), host.type_as(x):
        assert_same(made, host)
        assert isinstance(made, torch.cuda.FloatTensor)
    assert (x.is_cuda, host.is_cuda, x.type(torch.FloatTensor).is_cpu) == (True, False, True)
    assert pickle.loads(pickle.dumps(torch.ones)) is torch.ones
    assert torch.zeros(4, pin_memory=True).is_pinned()
    with torch.device("cuda"):
        assert_same(torch.ones(4), host)
    torch.set_default_device("cuda")
    assert_same(torch.ones(4), host)
    with pytest.raises(RuntimeError, match="there is no opencl:1"):
        host.to("cuda:1")
    with pytest.raises(RuntimeError, match="needs CUDA itself"):
        torch._C._VariableFunctions.ones([4], device="cuda")


@own_process
def test_torch_cuda():
    stand_in_for_cuda()
    cuda = torch.cuda
    assert (cuda.is_available(), cuda.device_count(), cuda.current_device()) == (True, 1, 0)
    assert torch._utils._get_available_device_type() == "opencl"  # PyTorch is not misled
    assert cuda.get_device_name(0) == cuda.get_device_properties(0).name
    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    start.record()
    cuda.manual_seed_all(1)
    state, x = cuda.random.get_rng_state_all(), torch.randn(16, device="cuda")
    cuda.set_rng_state_all(state)
    with cuda.stream(cuda.Stream()), cuda.nvtx.range("again"):
        assert_same(torch.randn(16, device="cuda"), x)
    end.record()
    cuda.synchronize()
    assert start.elapsed_time(end) > 0
    assert cuda.max_memory_allocated() >= cuda.memory_allocated() >= x.nbytes
    assert cuda.mem_get_info()[1] == cuda.get_device_properties().total_memory
    with pytest.raises(cuda.OutOfMemoryError):
        torch.empty(1 << 50, device="cuda")


@own_process
def test_mixed_precision():
    stand_in_for_cuda()
    allow_fallback()
    net, x = nn.Linear(4, 4).cuda(), torch.randn(4, 4).cuda()
    with pytest.warns(FutureWarning):
        older = torch.cuda.amp.autocast(), torch.cuda.amp.GradScaler()
    for autocast, scaler in older, (torch.autocast(device_type="cuda"), torch.amp.GradScaler("cuda")):
        with autocast:
            y = net(x)
            assert torch.is_autocast_enabled()
            assert y.dtype == torch.get_autocast_dtype("cuda") == torch.half
        assert not torch.is_autocast_enabled("cuda")
        before, optimizer = net.bias.detach().cpu(), torch.optim.SGD(net.parameters(), 1, foreach=False)
        optimizer.zero_grad()
        scaler.scale(y.float().sum() / 1024).backward()
        assert net.bias.grad[0].item() == 256
        scaler.step(optimizer)
        scaler.update()
        assert_same(net.bias.detach(), before - 4 / 1024)


@own_process
def test_checkpoints_of_cuda(tmp_path):
    host, path = torch.randn(4), tmp_path / "saved.pt"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:3")
        torch.save(host, path)
    assert_same(torch.load(path, map_location="opencl"), host)
    stand_in_for_cuda()
    for where in None, "cuda", torch.device("cuda:0"), {"cuda:3": "cuda:0"}, lambda x, _: x.cuda(0):
        assert_same(torch.load(path, map_location=where), host)
    torch.save(host.cuda(), path)
    assert b"cuda:0" in zipfile.ZipFile(path).read("saved/data.pkl")
    assert_same(copy.deepcopy(torch.load(path)), host)
    from safetensors.torch import load_file, save_file

    save_file({"x": host.cuda()}, path)
    assert_same(load_file(path, device="cuda")["x"], host)


def with_nccl(rank, folder):
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "LOCAL_RANK": str(rank)}
    stand_in_for_cuda()
    device = torch.device(f"cuda:{rank}")
    torch.cuda.set_device(rank)
    store = (folder / "store").as_uri()
    torch.distributed.init_process_group("nccl", store, rank=rank, world_size=2, device_id=device)
    net = nn.parallel.DistributedDataParallel(nn.Linear(4, 4).to(rank), [rank], output_device=rank)
    net(torch.ones(4, 4)).backward(torch.full((4, 4), float(rank), device=device))
    torch.distributed.barrier(device_ids=[rank])
    assert_same(net.module.bias.grad, torch.full((4,), 2.0))
    torch.distributed.destroy_process_group()


def test_nccl_means_gloo(tmp_path):
    in_processes(with_nccl, *({"rank": rank, "folder": tmp_path} for rank in range(2)))


def scaled(x: torch.Tensor) -> torch.Tensor:
    return x * torch.ones(4, device=x.device).to(x.dtype)


@pytest.mark.sweep
@own_process
def test_the_compilers_still_know_the_wrapped_functions():
    stand_in_for_cuda()
    x = torch.randn(4, device="cuda")
    with pytest.warns((DeprecationWarning, FutureWarning)):
        assert_same(torch.jit.script(scaled)(x), x)

    def with_names(x):
        with torch.autocast("cuda"):
            return scaled(x) * torch.ones(4, device="cuda") * torch.ones(4).cuda().to("cuda")

    assert_same(torch.compile(with_names, mode="max-autotune", fullgraph=True)(x), x)


@pytest.mark.sweep
@own_process
def test_accelerate_and_transformers(tmp_path):
    stand_in_for_cuda()
    allow_fallback()
    os.environ["HF_HUB_OFFLINE"] = "1"
    import accelerate
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    net, tokens = transformers.LlamaForCausalLM(config), torch.randint(16, (4, 4))
    expected = net(tokens, labels=tokens).loss.item()
    net.save_pretrained(tmp_path)
    net = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, device_map="cuda")
    assert net(tokens.cuda(), labels=tokens.cuda()).loss.item() == pytest.approx(expected, rel=1e-5)

    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=2, save_steps=1, bf16=True, learning_rate=0.01, dataloader_num_workers=0
    )
    samples = [{"input_ids": each, "labels": each} for each in tokens]
    trainer = transformers.Trainer(net, arguments, train_dataset=samples)
    trainer.train()
    trainer.train(resume_from_checkpoint=str(tmp_path / "checkpoint-1"))
    assert net.device.type == "opencl"
    assert net(tokens.cuda(), labels=tokens.cuda()).loss.item() < expected - 0.01

    ((batch,),) = accelerate.Accelerator(mixed_precision="bf16").prepare(DataLoader(TensorDataset(tokens), 4))
    assert_same(batch, tokens)
