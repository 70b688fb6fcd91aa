"""Two processes over gloo, on the loopback interface."""

import copy
import os

import pytest
import torch
from torch import distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

from tests.pytorch.processes import assert_same, in_processes


def join(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)


def collectives(rank, folder):
    join(rank, folder)
    parts = torch.randn(2, 4, 2)

    def mine():
        return parts[rank].to("opencl")

    def blank(*shape):
        return torch.full(shape, torch.nan).to("opencl")

    dist.all_reduce(x := mine())
    assert_same(x, parts.sum(0))
    work = dist.all_reduce((x := mine()).T[0], dist.ReduceOp.MAX, async_op=True)
    assert work.wait()
    assert_same(work.get_future().value()[0], parts.amax(0)[:, 0])
    assert_same(x[:, 1], parts[rank, :, 1])
    dist.broadcast(x := mine().requires_grad_(), 1)
    assert_same(x, parts[1])
    dist.reduce(x := mine(), 0)
    if rank == 0:
        assert_same(x, parts.sum(0))
    dist.all_gather(list(x := blank(2, 4, 2)), mine())
    assert_same(x, parts)
    dist.all_gather_single(x := blank(8, 2), mine())
    assert_same(x, parts.view(8, 2))
    dist.gather(mine(), list(x := blank(2, 4, 2)) if rank == 1 else None, 1)
    if rank == 1:
        assert_same(x, parts)
    dist.scatter(x := blank(4, 2), list(parts.to("opencl")) if rank == 0 else None, 0)
    assert_same(x, parts[rank])
    dist.reduce_scatter_single(x := blank(2, 2), mine())
    assert_same(x, parts.sum(0).chunk(2)[rank])
    dist.all_to_all_single(x := blank(4, 2), mine())
    assert_same(x, parts.chunk(2, 1)[rank].reshape(4, 2))
    for work in [dist.irecv(x := blank(4, 2), 1 - rank), dist.isend(mine(), 1 - rank)]:
        work.wait()
    assert_same(x, parts[1 - rank])
    with pytest.raises(NotImplementedError, match="name the rank"):
        dist.recv(x)
    dist.all_gather_object(objects := [None, None], {"x": mine()})
    assert_same(objects[1 - rank]["x"], parts[1 - rank])
    dist.broadcast_object_list(objects := [rank], 1)
    assert objects == [1]
    dist.barrier(device_ids=[0])
    dist.barrier()
    dist.destroy_process_group()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(4, 4), nn.Linear(4, 4)
        self.register_buffer("scale", torch.rand(4))

    def forward(self, x):
        return self.last(self.first(x) * self.scale)


def training(rank, folder):
    join(rank, folder)
    for options in (
        {},
        {"gradient_as_bucket_view": True, "device_ids": [0]},
        {"find_unused_parameters": True},
        {"static_graph": True},
        {"bucket_cap_mb": 1e-5},
    ):
        alone = Net()
        if "find_unused_parameters" in options:
            alone.unused = nn.Parameter(torch.ones(4))
        other = Net()
        net = copy.deepcopy(alone)
        if rank == 1:  # it must get the first rank's
            net.load_state_dict(other.state_dict(), strict=False)
        shared = DistributedDataParallel(net.to("opencl"), **options)
        if "bucket_cap_mb" in options:
            shared.register_comm_hook(None, allreduce_hook)
        for step in range(3):
            x, dy = torch.randn(2, 2, 2, 4, 4)  # by rank and by part of its batch
            alone(x).backward(dy / 2)
            x, dy = x[rank].to("opencl"), dy[rank].to("opencl")
            if rank == 1:
                net.scale.zero_()
            if step == 2:
                with shared.no_sync():
                    shared(x[0]).backward(dy[0])
                shared(x[1]).backward(dy[1])
            else:
                shared(x).backward(dy)
            for each in net, alone:
                torch.optim.SGD(each.parameters(), 0.1, foreach=False).step()
                each.zero_grad()
            torch.testing.assert_close(net.state_dict(), alone.state_dict(), check_device=False)
    dist.destroy_process_group()


@pytest.mark.parametrize("work", [collectives, training])
def test_two_ranks(work, tmp_path):
    in_processes(work, *({"rank": rank, "folder": tmp_path} for rank in range(2)))
