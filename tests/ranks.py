"""Processes that stay in one process group, and all run the function that a test hands them."""

import contextlib
import multiprocessing
import os
import tempfile
import traceback
from multiprocessing.connection import wait

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.utils._python_dispatch import TorchDispatchMode

PATIENCE = 300  # seconds


def _serve(pipe, store, device, shape, rank):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    if device == "cuda":
        torch.cuda.set_device(rank)
    backend, count = "nccl" if device == "cuda" else "gloo", torch.Size(shape).numel()
    dist.init_process_group(backend, f"file://{store}", rank=rank, world_size=count)
    mesh = init_device_mesh(device, shape)
    while True:
        function, arguments = pipe.recv()
        torch.manual_seed(0)
        try:
            function(mesh, *arguments)
            pipe.send(None)
        except BaseException:
            pipe.send(f"rank {rank}: {traceback.format_exc()}")


class Ranks:
    def __init__(self, device, shape):
        self.device, self.shape, self.pipes = device, shape, []
        self.cleanup = contextlib.ExitStack()

    def start(self):
        spawn = multiprocessing.get_context("spawn")
        store = self.cleanup.enter_context(tempfile.TemporaryDirectory()) + "/store"
        self.cleanup.callback(self.pipes.clear)
        for rank in range(torch.Size(self.shape).numel()):
            ours, theirs = spawn.Pipe()
            arguments = (theirs, store, self.device, self.shape, rank)
            process = spawn.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self.cleanup.callback(process.join)
            self.cleanup.callback(process.kill)
            self.pipes.append(ours)

    def run(self, function, *arguments):
        """Calls function(mesh, *arguments). A failure may leave some stuck, so it ends all."""
        if not self.pipes:
            self.start()
        with contextlib.ExitStack() as on_failure:
            on_failure.enter_context(self.cleanup)
            for pipe in self.pipes:
                pipe.send((function, arguments))
            waiting = list(self.pipes)
            while waiting:
                ready = wait(waiting, PATIENCE) or pytest.fail("the ranks hang")
                if failure := ready[0].recv():
                    pytest.fail(failure, pytrace=False)
                waiting.remove(ready[0])
            on_failure.pop_all()


def shard(tensor, mesh, *placements):
    """Of a tensor that every rank has."""
    return distribute_tensor(tensor.detach(), mesh, placements, src_data_rank=None)


class Collectives(TorchDispatchMode):
    """Lists each collective's name, and the most elements that one of its tensors has."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented
        name = op.name().partition("::")[2]
        if op.namespace.strip("_").startswith(("c10d", "dtensor")) and name[0] != "_":
            sizes = [x.numel() for x in args if isinstance(x, torch.Tensor)]
            if name != "wait_tensor":
                self.calls.append((name, max(sizes, default=0)))
        return op(*args, **(kwargs or {}))
