"""Heat spreads on a plate whose rows are shared among ranks. Start it with

torchrun --standalone --nproc-per-node=2 examples/heat_distributed.py
"""

import argparse
import os
import time

import torch
import torch.distributed as dist
from heat import IDENTITY, LAPLACIAN, make_plate
from timing import choose_device
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Shard, distribute_tensor

import cudacourse

WEIGHTS = IDENTITY + 0.2 * LAPLACIAN


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def diffuse(plate: DTensor, steps: int, fused: int | None = None) -> DTensor:
    return cudacourse.distributed.stencil(
        plate, WEIGHTS, "replicate", hold=plate > 0, steps=steps, steps_per_exchange=fused
    )


def milliseconds(plate: DTensor, steps: int, fused: int | None) -> float:
    """Until every rank is done, the second time round."""
    for _ in range(2):
        start = time.perf_counter()
        diffuse(plate, steps, fused).to_local().sum().item()
        dist.barrier()
    return 1000 * (time.perf_counter() - start)


def simulate(mesh: DeviceMesh, side: int, steps: int) -> None:
    # Each rank makes the whole plate, so that it can check the result.
    whole = make_plate(side, mesh.device_type)
    plate = distribute_tensor(whole, mesh, [Shard(0)], src_data_rank=None)
    warm = diffuse(plate, steps)
    alone = cudacourse.stencil(whole, WEIGHTS, "replicate", hold=whole > 0, steps=steps)
    torch.testing.assert_close(warm.full_tensor(), alone, rtol=0, atol=0)
    say(f"{steps:,} steps have the bits of one device's")

    counts = cudacourse.histc(warm, 5)  # each rank counts its rows, between the same bounds
    assert isinstance(counts, DTensor)
    say(f"Cells from coldest to hottest: {counts.full_tensor().tolist()}")
    say(f"A halo for each step: {milliseconds(plate, steps, 1):,.1f} ms")
    say(f"A halo for several:   {milliseconds(plate, steps, None):,.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1024, help="cells; default: 1024")
    parser.add_argument("--steps", type=int, default=200, help="default: 200")
    args = parser.parse_args()
    if args.side < 16 or args.steps < 1:
        parser.error("--side must be at least 16, and --steps at least 1")
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this with torchrun, or with `make heat_distributed`")

    device, place = choose_device()
    if device == "cuda" and torch.cuda.device_count() < int(os.environ["LOCAL_WORLD_SIZE"]):
        device, place = "cpu", "the CPU: there are more ranks than GPUs"
    if device == "cuda":
        gpu = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(gpu)
        dist.init_process_group("nccl", device_id=gpu)
    else:
        dist.init_process_group("gloo")
    try:
        ranks = dist.get_world_size()
        say(f"A plate of {args.side} x {args.side}, {ranks} {dist.get_backend()} ranks, on {place}")
        simulate(init_device_mesh(device, (ranks,)), args.side, args.steps)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
