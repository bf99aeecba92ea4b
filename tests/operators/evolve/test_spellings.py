"""Other ways to spell the idioms. Tracing is the same for any device, so these use the CPU."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from problems import fused, loop
from torch.testing import assert_close

import cudacourse

H, W = 9, 12
GENERATOR = torch.Generator().manual_seed(0)
K, C = torch.rand(3, 3, generator=GENERATOR).double() / 9, torch.rand(H, W, generator=GENERATOR)
MASK, ROW, COLUMN = C < 0.3, C[0].double(), C[:, 0].double()
YS, XS, FLAT = torch.tensor([1, 8, 4]), torch.tensor([0, 11, 5]), torch.tensor([3, 50, 3])
KICKS, NUMPY_MASK = ROW[:3], MASK.numpy()

# Each is the body of a step that changes or replaces u, with a second field v beside it.
SPELLINGS = """
u = torch.special.erf(u) + torch.expm1(-v * v) + u.atan() + torch.cosh(v.tanh())
u = F.silu(u) + F.gelu(v) / 2 + F.elu(u) / 4 + F.hardtanh(v)
u = torch.nan_to_num(u / v.round(), 0.0, 1.0, -1.0)
u = torch.where(torch.isfinite(u.log()), u, 0.5)
u = torch.heaviside(u, v) + u.sgn() * v.frac()
u = torch.clamp(u, min=-v.abs(), max=v.abs()) + torch.clip(v, 0, None)
u = (u + math.pi) % (2 * math.pi) - math.pi + torch.fmod(v, 0.3)
u = 2**u.tanh() + (1 + v * v) ** -1.5 + 1 / (2 + u.abs()) + u.abs() ** 0.5
u = torch.addcdiv(u, v, 2 + u.square(), value=0.1) + torch.logaddexp(u, v)
u = torch.div(8 * u, 3, rounding_mode="floor") + v.int() + (u > v).long() * 0.5
u = np.float64(0.5) * u + float(np.sqrt(2)) * v * np.float32(0.25)
u = u * C + torch.tensor(0.5) + u.new_full((), 0.25) + torch.ones(W, dtype=u.dtype)
u = u + torch.sin(torch.linspace(0, 1, W, dtype=u.dtype)) * torch.arange(H)[:, None]
y, x = torch.meshgrid(COLUMN, ROW, indexing="ij"); u = u.roll(1, 0) * torch.exp(-x * y)
u = u * torch.outer(COLUMN, ROW) + ROW.expand(H, W) + COLUMN.unsqueeze(1).repeat(1, W)
u = u.detach().contiguous().type_as(v).to(v.device).clone() + v.data
torch.add(u, v, alpha=0.1, out=u); torch.mul(v, 0.5, out=v)
u.mul_(0.5).addcmul_(v, v, value=0.1).clamp_(-1, 1); v.copy_(u.roll(1, 1)).neg_()
u[:] = v.roll(-1, 0); v[...] = 0.5 * u
u = torch.roll(u, shifts=(2, -3), dims=(1, 0)) + v.roll(W - 1, 1) + v.roll(H, 0)
u = torch.vstack([u[-1:], u[:-1]]) + torch.hstack([v[:, 1:], v[:, :1]])
u = torch.cat([u[1].unsqueeze(0), u[1:-1], u[-2][None]]) + v
u = torch.cat([u.new_zeros(H, 1), u, torch.ones(H, 1, dtype=u.dtype)], 1).diff(n=2) / 4
u = F.pad(u[None], (2, 1, 0, 3), "reflect")[0, 3:, :-3] + F.pad(v, (1, 0), "circular")[:, :-1]
u = F.pad(F.pad(u[None], (1, 1, 0, 0), "circular"), (0, 0, 1, 1), "replicate")[0, 2:, :-2]
u = torch.nn.ReflectionPad2d(1)(u[None])[0, :-2, 2:] + torch.nn.ZeroPad2d(1)(v)[2:, 1:-1]
p = u.new_zeros(H + 2, W + 2); p[1:-1, 1:-1] = u; p[0] = p[-2]; u = p[:-2, 1:-1] + p[1:-1, 2:]
p = torch.empty_like(u); p[1:] = u[:-1]; p[0] = v[0]; u = p
u = sum(torch.gradient(u, spacing=2.0, edge_order=2)) + v
top, rest = u.split([1, H - 1]); u = torch.cat([rest, top])
u = torch.slice_scatter(u, v[2:], 0, 1, -1).select_scatter(v[:, 1], 1, 0)
u[0, :] = u[-1, :] = u[:, 0] = u[:, -1] = 0; u = u.roll(1, 0) + v
u[[0, -1]] = 0; u[:, [0, -1]] = v[:, [1, -2]]
u[0, 0] = (u[0, 1] + u[1, 0]) / 2; u[-1, -1] = v[-2, -2]
u[0] = ROW; u[:, -1] = COLUMN * u[:, -2]; u[1, 2:5] = 1
u[0] = 2 * u[1] - u[2]; u[-1] = (4 * u[-2] - u[-3]) / 3
u[3:6, 4:9] += 1; v[H // 2, W // 2] = 2; u[-1].zero_()
inner = u[1:-1, 1:-1]; inner += v[2:, 2:]; inner[0] *= 0.5
u[u > 0.5] = 0; v[v < u] -= 0.25
u[MASK] = v[MASK] * 0.5 + u[MASK].sin()
u[1:-1, 1:-1][MASK[1:-1, 1:-1]] = 0.5; u.masked_fill_(v > 1, -1)
u[COLUMN > 0.5] = 0; v[:, ROW > 0.5] *= 0.5
u = F.conv2d(u[None], K[None, None], padding="same")[0]
u = F.conv2d(u.view(1, 1, H, W), K.view(1, 1, 3, 3), KICKS[:1], 1, 2, 2).squeeze()
u = F.conv2d(u[None, None], K[None, None, :2], padding=(1, 1))[0, 0, 1:]
u[1:-1, 1:-1] = F.conv2d(u[None, None], K.flip(0, 1)[None, None])[0, 0]
u = F.conv1d(u[:, None], K[None, :1], padding=1)[:, 0] + v.roll(1, 0)
u, v = F.conv2d(torch.stack([u, v]), torch.stack([K, K.T])[:, None], padding=1, groups=2)
u = F.conv2d(u[None], torch.tensor([[[[0, 1, 0], [1, -4, 1], [0, 1, 0]]]]).to(u), padding=1)[0] / 8
u = -F.max_pool2d(-u[None], (3, 5), 1, (1, 2))[0]
u = F.avg_pool2d(u[None], 3, 1, 1, divisor_override=4)[0]
u[1:, 1:] = F.avg_pool2d(u[None], 2, stride=1)[0]
u = torch.stack([u.roll(1, 0), u.roll(-1, 1), v]).min(0).values
u = torch.stack([u > 0, v > 0]).any(0) * 0.5 + torch.stack([u, v]).prod(0).tanh()
u, v = F.normalize(torch.stack([u, v]), dim=0).flip(0)
u, v, _ = torch.tensordot(K, torch.stack([u, v, u * v]), 1)
u, v = F.linear(torch.stack([u, v], -1), K[:2, :2], KICKS[:2]).unbind(-1)
u, v = (x.squeeze(0) for x in torch.cat([u[None], v[None]]).roll((1, 1), (0, 2)).chunk(2))
s = torch.stack([u, v]); u = torch.einsum("iyx,jyx,ij->yx", s, s, K[:2, :2]).tanh()
u[YS, XS] = KICKS
u[YS, XS] += KICKS * v[YS, XS]
u[YS - 1, -XS] = 0
u[2, XS] -= KICKS; v[YS, 3] = u[YS, 3]
u[[1, 4], [2, 7]] += 1
u[YS, XS] += 1; u = u.roll(1, 0) + v.roll(1, 1)
u = u.roll(1, 0) + v.roll(1, 1); u[YS, XS] += 1
p = F.pad(u, (1, 1, 1, 1)); p[YS + 1, XS + 1] += KICKS; u = p[2:, 1:-1] - p[1:-1, :-2]
u[1:, 1:][YS - 1, XS - 1] = 0; v[NUMPY_MASK] = 1
"""
# These come close to an idiom without being one. They may take the loop.
NEAR_MISSES = """
u = torch.fmax(u, v) + torch.sinc(v) + torch.deg2rad(u) + F.softshrink(u, 0.1)
u = u / C.sum() + v * C.max() + C.flip(0) + C.roll(3, 1)
u = torch.cat([u[:2].flip(0), u, u[-2:].flip(0)])[:-4] + v
u = u[torch.arange(H).roll(1)] + v[:, (torch.arange(W) + 1) % W]
u = u[[0, *range(H - 1)]] + v.index_select(1, (torch.arange(W) + 1).clamp(max=W - 1))
u = torch.gradient(u, spacing=(ROW.cumsum(0) + torch.arange(W),), dim=1)[0]
u = u.T.roll(1, 0).T + v.transpose(0, 1).diff(dim=0, append=v.T[-1:]).permute(1, 0)
u[:2] = u[2:4].flip(0); u[:, -2:] = -u[:, -4:-2].flip(1)
u[torch.where(u > 0.5)] = 0.25
u = F.conv_transpose2d(u[None], K[None, None], padding=1)[0]
u = (F.pad(u, (1, 1, 1, 1)).unfold(0, 3, 1).unfold(1, 3, 1) * K).sum((-1, -2))
u = F.unfold(u[None, None], 3, padding=1).mean(1).view(H, W)
u = torch.stack([u, v, u.roll(1, 1)], -1).softmax(-1)[..., 0]
u = torch.stack([u, v, -u]).argmax(0) + torch.stack([u, v]).var(0).tanh()
u.view(-1).index_add_(0, FLAT, KICKS)
u = u.flatten().scatter_add(0, FLAT, KICKS).view(H, W)
u[YS] = 0; v[:, XS] *= 0.5
"""
OUTPUTS = """
u[3, 4]
u[3]
u[:, -1]
u[2:5, 3:9]
u[1:] - u[:-1]
u[YS, XS] * KICKS + v[YS, XS]
u[4, XS].float()
torch.stack([u[1, 1], v[5, 7]])
torch.stack([u, v], -1)
(u * u + v * v).half()
u > v
"""


def assert_means_the_loop(evolve, body, results="u, v"):
    names = dict(globals(), math=math, np=np, F=F)
    exec(f"def step(u, v):\n    {body}\n    return {results}", names)
    state = torch.randn(2, H, W, dtype=torch.float64).unbind()
    found = evolve(names["step"], state, steps=3)
    assert_close(found, loop(names["step"], state, steps=3))


@pytest.mark.parametrize("body", SPELLINGS.strip().splitlines())
def test_a_spelling_of_a_step(body):
    assert_means_the_loop(fused, body)


@pytest.mark.filterwarnings("ignore:.*evolve")
@pytest.mark.parametrize("body", NEAR_MISSES.strip().splitlines())
def test_a_near_miss(body):
    assert_means_the_loop(cudacourse.evolve, body)


@pytest.mark.parametrize("output", OUTPUTS.strip().splitlines())
def test_a_spelling_of_an_output(output):
    assert_means_the_loop(fused, "u = 0.5 * u.roll(1, 0) + v.roll(1, 1)", f"u, v, {output}")
