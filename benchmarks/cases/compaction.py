"""Compaction, beside boolean indexing and CUB."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

import cudacourse
from benchmarks.harness import cub
from benchmarks.harness.job import Job, Run

SECTOR = 32  # the least that a GPU reads from memory, in bytes
CLUSTER = 1000


def sector_bytes(x: Tensor, mask: Tensor) -> int:
    """The bytes of the sectors of `x` that hold a value of a kept row."""
    kept = mask.repeat_interleave(x.numel() // len(mask)) if x.dim() > 1 else mask
    per_sector = SECTOR // x.itemsize
    padded = functional.pad(kept, (0, -len(kept) % per_sector))
    return SECTOR * int(padded.view(-1, per_sector).any(1).sum())


def _with_cub(name: str, eager: Run, x: Tensor, *others: Tensor | int) -> dict[str, Run]:
    """CUB selects into room for everything, and leaves its count on the device."""
    peers = {"eager": eager}
    if x.is_cuda and x.dim() == 1:
        expected = eager()
        assert isinstance(expected, Tensor)
        out, count = expected.new_empty(len(x)), torch.empty(1, dtype=torch.int32)
        result = out[: len(expected)].view(expected.shape)
        peers["CUB"] = cub.prepare(name, result, x, *others, out, count)
    return peers


@dataclass
class Keep:
    """The jobs that keep a share of their input, at random or in runs."""

    density: float
    clustered: bool = False
    dtype: torch.dtype = torch.float32

    def mask(self, n: int) -> Tensor:
        run = CLUSTER if self.clustered else 1
        return (torch.rand(-(-n // run)) < self.density).repeat_interleave(run)[:n].clone()

    def masked_select(self, n: int) -> Job:
        x, mask = torch.randn(n), self.mask(n)
        peers = _with_cub("cub_select", lambda: torch.masked_select(x, mask), x, mask)
        moved = n + sector_bytes(x, mask) + x.itemsize * int(mask.sum())
        return Job(moved, lambda: cudacourse.masked_select(x, mask), peers)

    def select_if(self, n: int) -> Job:
        return _above_one(torch.rand(n) + 2 * self.mask(n))

    def nonzero(self, *shape: int) -> Job:
        mask = self.mask(torch.Size(shape).numel()).view(shape)
        peers = _with_cub("cub_nonzero", mask.nonzero, mask)
        moved = mask.nbytes + 8 * mask.dim() * int(mask.sum())
        return Job(moved, lambda: cudacourse.nonzero(mask), peers)

    def _rows(self, *shape: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        x, mask = torch.randn(shape, dtype=self.dtype), self.mask(shape[0])
        return x, mask, x[mask], mask.nonzero()[:, 0]

    def compact(self, *shape: int) -> Job:
        x, mask, rows, index = self._rows(*shape)
        moved = mask.nbytes + sector_bytes(x, mask) + rows.nbytes + index.nbytes
        capacity = len(index)
        return Job(
            moved, lambda: cudacourse.compact([x], mask, capacity)[0][0], {"eager": lambda: x[mask]}
        )

    def uncompact(self, *shape: int) -> Job:
        x, _, rows, index = self._rows(*shape)
        peers: dict[str, Run] = {
            "eager": lambda: torch.zeros_like(x).index_copy_(0, index, rows),
            "eager/put": lambda: torch.zeros_like(x).index_put_((index,), rows),
        }
        moved = rows.nbytes + index.nbytes + x.nbytes
        return Job(moved, lambda: cudacourse.uncompact(rows, index, len(x)), peers)


def _above_one(x: Tensor) -> Job:
    peers = _with_cub("cub_select_above", lambda: x[x > 1], x, 1)
    moved = x.nbytes + x.itemsize * int((x > 1).sum())
    return Job(moved, lambda: cudacourse.select_if(x, "gt", 1), peers)


def normal_above_one(n: int) -> Job:
    return _above_one(torch.randn(n))


def group(num_keys: int, n: int) -> Job:
    keys, every_key = torch.randint(num_keys, (n,)), torch.arange(num_keys + 1)

    def by_sorting() -> tuple[Tensor, Tensor]:
        ascending, order = keys.sort(stable=True)
        return order, torch.searchsorted(ascending, every_key)

    moved = 2 * keys.nbytes + every_key.nbytes
    return Job(moved, lambda: cudacourse.group_by_key(keys, num_keys), {"eager": by_sorting})
