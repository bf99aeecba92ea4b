"""Discounted returns and generalised advantages (GAE) for a batch of rollouts.

Each environment's rollout holds several episodes. Both quantities are a recurrence backwards in
time whose factor is 0 where an episode ends, so each is one `linear_scan`.
"""

import argparse
from typing import NamedTuple

import torch
from timing import choose_device, microseconds
from torch import Tensor

import cudacourse

EPISODE_STEPS = 200  # on average


class Rollouts(NamedTuple):
    rewards: Tensor  # [steps, environments]
    goes_on: Tensor  # likewise: 0 at the last step of an episode, and otherwise 1
    values: Tensor  # a critic's estimates, with one more step for what follows the rollout


def make_rollouts(steps: int, environments: int, device: str) -> Rollouts:
    rewards = torch.randn(steps, environments, device=device)
    goes_on = (torch.rand_like(rewards) > 1 / EPISODE_STEPS).float()
    return Rollouts(rewards, goes_on, torch.randn(steps + 1, environments, device=device))


def surprises(rollouts: Rollouts, discounts: Tensor) -> Tensor:
    """The temporal-difference error of each step."""
    return rollouts.rewards + discounts * rollouts.values[1:] - rollouts.values[:-1]


def with_scans(rollouts: Rollouts, gamma: float, lam: float) -> Tensor:
    discounts = gamma * rollouts.goes_on
    returns = cudacourse.linear_scan(
        discounts, rollouts.rewards, 0, rollouts.values[-1], reverse=True
    )
    errors = surprises(rollouts, discounts)
    return torch.stack([returns, cudacourse.linear_scan(lam * discounts, errors, 0, reverse=True)])


def with_a_loop(rollouts: Rollouts, gamma: float, lam: float) -> Tensor:
    discounts = gamma * rollouts.goes_on
    errors, decays = surprises(rollouts, discounts), lam * discounts
    returns, advantages = results = errors.new_empty(2, *errors.shape)
    later_return, later_advantage = rollouts.values[-1], torch.zeros_like(errors[0])
    for t in reversed(range(len(errors))):
        later_return = torch.addcmul(
            rollouts.rewards[t], discounts[t], later_return, out=returns[t]
        )
        later_advantage = torch.addcmul(errors[t], decays[t], later_advantage, out=advantages[t])
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2048, help="default: 2048")
    parser.add_argument("--environments", type=int, default=1024, help="default: 1024")
    parser.add_argument("--gamma", type=float, default=0.99, help="the discount; default: 0.99")
    parser.add_argument("--lam", type=float, default=0.95, help="GAE's lambda; default: 0.95")
    args = parser.parse_args()
    if min(args.steps, args.environments) < 1:
        parser.error("--steps and --environments must be at least 1")
    if not (0 <= args.gamma <= 1 and 0 <= args.lam <= 1):
        parser.error("--gamma and --lam must be from 0 to 1")

    device, place = choose_device()
    torch.manual_seed(0)
    rollouts = make_rollouts(args.steps, args.environments, device)
    ends = int((1 - rollouts.goes_on).sum())
    print(f"{args.environments:,} rollouts of {args.steps:,} steps, on {place}")
    print(f"{ends:,} episodes end in them")

    arguments = (rollouts, args.gamma, args.lam)
    torch.testing.assert_close(with_scans(*arguments), with_a_loop(*arguments), rtol=0, atol=1e-3)
    time = microseconds(lambda: with_scans(*arguments))
    loop_time = microseconds(lambda: with_a_loop(*arguments))
    print(f"Returns and advantages match. cudacourse took {time / 1000:,.2f} ms,", end=" ")
    print(f"and the Python loop {loop_time / 1000:,.2f} ms")


if __name__ == "__main__":
    main()
