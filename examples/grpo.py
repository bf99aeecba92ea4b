"""The loss of GRPO, and its gradient: a clipped policy loss with an entropy bonus.

A group of completions answers one prompt, and each is pushed up or down by its reward relative to
the group's. All that the loss needs of the logits is two numbers for each token, which
`token_stats` finds in one read. In torch that takes several float32 tensors of the logits' size.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from timing import choose_device, microseconds, peak_bytes
from torch import Tensor

import cudacourse

PADDING = -100
CLIP, ENTROPY_BONUS, TEMPERATURE = 0.2, 0.01, 0.9

Stats = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


class Rollouts(NamedTuple):
    tokens: Tensor  # [completions, length], with PADDING after each one's end
    old_logprob: Tensor  # likewise, under the policy that sampled them
    advantages: Tensor  # [completions, 1]


def with_token_stats(logits: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    return cudacourse.token_stats(logits, tokens, temperature=TEMPERATURE, ignore_index=PADDING)


def with_torch(logits: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    wide = logits.to(torch.promote_types(logits.dtype, torch.float32))
    log_p = (wide / TEMPERATURE).log_softmax(-1)
    logprob = log_p.gather(-1, tokens.clamp_min(0)[..., None])[..., 0]
    return logprob, -(log_p.exp() * log_p).sum(-1)


def loss(stats: Stats, logits: Tensor, rollouts: Rollouts) -> Tensor:
    """The mean over each completion's tokens, and then over the completions."""
    logprob, entropy = stats(logits, rollouts.tokens)
    ratio = (logprob - rollouts.old_logprob).exp()
    clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
    gain = torch.minimum(ratio * rollouts.advantages, clipped * rollouts.advantages)
    is_token = rollouts.tokens != PADDING
    return -(((gain + ENTROPY_BONUS * entropy) * is_token).sum(1) / is_token.sum(1)).mean()


def sample(completions: int, length: int, vocabulary: int) -> tuple[Tensor, Rollouts]:
    """The logits of a policy that has moved a little since the rollouts, and those."""
    logits = torch.randn(completions, length, vocabulary, dtype=torch.bfloat16).mul_(3)
    tokens = torch.stack(
        [(each.float() / TEMPERATURE).softmax(-1).multinomial(1) for each in logits]
    )
    ends = torch.randint(length * 3 // 4 + 1, length + 1, (completions, 1))
    tokens = tokens[..., 0].masked_fill(torch.arange(length) >= ends, PADDING)
    old_logprob = with_token_stats(logits, tokens)[0] + 0.2 * torch.randn(tokens.shape)
    rewards = torch.rand(completions, 1)
    advantages = (rewards - rewards.mean()) / rewards.std()
    return logits.requires_grad_(), Rollouts(tokens, old_logprob, advantages)


def check(logits: Tensor, rollouts: Rollouts) -> None:
    """Against float64, which has room for only one completion at a time."""
    found = loss(with_token_stats, logits, rollouts)
    (gradient,) = torch.autograd.grad(found, logits)
    exact, error, size = 0.0, 0.0, 0.0
    for i in range(len(logits)):
        wide = logits[i, None].detach().double().requires_grad_()
        part = loss(with_torch, wide, Rollouts(*(each[i, None] for each in rollouts))) / len(logits)
        (wanted,) = torch.autograd.grad(part, wide)
        exact += part.item()
        error += (gradient[i] - wanted).square().sum().item()
        size += wanted.square().sum().item()
    loss_error, gradient_error = abs(found.item() - exact), (error / max(size, 1e-300)) ** 0.5
    assert loss_error < 1e-5, f"the loss is off by {loss_error}"
    assert gradient_error < torch.finfo(logits.dtype).eps, (
        f"the gradient is off by {gradient_error}"
    )
    print(f"The loss, {exact:.6f}, matches float64 to {loss_error:.0e},", end=" ")
    print(f"and its bfloat16 gradient to {gradient_error:.2%}")


def compare(logits: Tensor, rollouts: Rollouts) -> None:
    losses: dict[str, Callable[[Tensor, Rollouts], Tensor]] = {
        "cudacourse": partial(loss, with_token_stats),
        "torch.compile": torch.compile(partial(loss, with_torch)),
        "eager torch": partial(loss, with_torch),
    }
    print(f"{'loss and gradient':<18}{'ms':>9}{'peak MB':>10}")
    for name, function in losses.items():

        def step(function: Callable[[Tensor, Rollouts], Tensor] = function) -> Tensor:
            return torch.autograd.grad(function(logits, rollouts), logits)[0]

        try:
            time, peak = microseconds(step), peak_bytes(step, logits.device.type)
            print(f"{name:<18}{time / 1000:>9,.2f}{peak / 1e6:>10,.0f}")
        except torch.OutOfMemoryError:
            print(f"{name:<18} ran out of memory")


def main() -> None:
    device, place = choose_device()
    length, vocabulary = (1024, 151_936) if device == "cuda" else (64, 8000)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--completions", type=int, default=8, help="in the group; default: 8")
    parser.add_argument("--length", type=int, default=length, help=f"default here: {length}")
    parser.add_argument(
        "--vocabulary", type=int, default=vocabulary, help=f"default here: {vocabulary}"
    )
    args = parser.parse_args()
    if args.completions < 2 or min(args.length, args.vocabulary) < 1:
        parser.error("--completions must be at least 2, and --length and --vocabulary at least 1")

    torch.manual_seed(0)
    with torch.device(device):
        logits, rollouts = sample(args.completions, args.length, args.vocabulary)
    print(f"{args.completions} completions of up to {args.length:,} tokens, on {place}")
    print(f"A vocabulary of {args.vocabulary:,} makes {logits.nbytes / 1e6:,.0f} MB of logits")
    check(logits, rollouts)
    compare(logits, rollouts)


if __name__ == "__main__":
    main()
