"""`fedward train` on CartPole against two plain trainers, and how it scales.

Fedward's time is its whole process on every core, with the default defense. The plain trainers
have no defense and no start-up, and begin from a trained policy, whose long episodes suit them.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import gymnasium
import numpy as np
import torch
from safetensors.torch import load_file
from timing import header, row, train
from torch import nn

EPISODES, DISCOUNT = 30 * 4, 0.99


def network_in(run):
    network = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))
    stored = load_file(run / "policy.safetensors")
    names = [f"actor.{layer}.{kind}" for layer in (0, 1) for kind in ("weight", "bias")]
    network.load_state_dict(dict(zip(network.state_dict(), map(stored.get, names), strict=True)))
    return network


def numpy_policy(network, rng):
    first, bias, second, last_bias = (p.detach().numpy() for p in network.parameters())

    def act(observation):
        logits = np.maximum(observation @ first.T + bias, 0) @ second.T + last_bias
        return rng.logistic(size=logits.shape[:-1]) < logits[..., 1] - logits[..., 0]

    return act


def backward(network, observations, actions, lengths):
    """REINFORCE on (time, episodes) arrays, with returns standardized within each episode."""
    left = (torch.tensor(lengths) - torch.arange(len(actions))[:, None]).clamp(min=0)
    share = (left > 0) / torch.tensor(lengths)
    returns = (1 - DISCOUNT**left) / (1 - DISCOUNT)
    centered = (returns - (returns * share).sum(0)) * (left > 0)
    credit = centered / ((centered**2 * share).sum(0).sqrt() + 1e-8)
    logs = network(torch.from_numpy(observations)).log_softmax(-1)
    (
        -logs.gather(-1, torch.from_numpy(actions).long()[..., None])[..., 0] * credit
    ).sum().backward()


def loop(network, act):
    """A `gym.make` loop, a numpy policy and one backward pass per episode. Yields each round."""
    env = gymnasium.make("CartPole-v1")
    while True:
        steps = 0
        for _ in range(EPISODES):
            observation, seen, done = env.reset()[0], [], False
            while not done:
                seen.append((observation, action := int(act(observation))))
                observation, _, terminated, truncated, _ = env.step(action)
                done = terminated or truncated
            columns = (np.array(column)[:, None] for column in zip(*seen, strict=True))
            backward(network, *columns, [len(seen)])
            steps += len(seen)
        yield steps


def batched(network, act):
    """Gymnasium's `CartPoleVectorEnv`, and one backward pass for all episodes of a round."""
    env = gymnasium.make_vec("CartPole-v1", EPISODES, vectorization_mode="vector_entry_point")
    while True:
        observation, seen = env.reset()[0], []
        alive, lengths = np.ones(EPISODES, bool), np.zeros(EPISODES, int)
        while alive.any():
            seen.append((observation, action := act(observation).astype(int)))
            observation, _, terminated, truncated, _ = env.step(action)
            lengths += alive
            alive &= ~(terminated | truncated)
        backward(network, *map(np.array, zip(*seen, strict=True)), lengths)
        yield lengths.sum()


def rate_of(trainer, network, seconds):
    optimizer, steps, start = torch.optim.Adam(network.parameters(), 3e-3), 0, perf_counter()
    for taken in trainer(network, numpy_policy(network, np.random.default_rng(0))):
        optimizer.step()
        optimizer.zero_grad()
        steps += taken
        if (spent := perf_counter() - start) > seconds:
            break
    return steps / spent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the rounds")
    rounds = 200 if parser.parse_args().quick else 2000
    train(num_server_rounds=2)  # Fills Numba's cache.
    header("Measure", "Value", "Ratio", "Target")
    with TemporaryDirectory() as scratch:
        ours = train(out=Path(scratch), num_server_rounds=rounds)
        row(f"{rounds:,} rounds, in {ours.seconds:.1f} s", f"{ours.rate:,.0f} steps/s", "", "")
        for name, trainer, target in (("Loop", loop, 40), ("`CartPoleVectorEnv`", batched, 4)):
            rate = rate_of(trainer, network_in(Path(scratch)), rounds / 250)
            row(name, f"{rate:,.0f} steps/s", f"{ours.rate / rate:.1f}×", f"≥ {target}×")

    short, long = (train(num_server_rounds=n, watch_memory=True) for n in (rounds // 10, rounds))
    row(f"Peak memory, {rounds // 10} rounds", f"{short.megabytes:.0f} MB", "", "< 600 MB")
    growth = long.megabytes / short.megabytes
    row("At ten times the rounds", f"{long.megabytes:.0f} MB", f"{growth:.3f}×", "≤ 1.05×")
    few, many = (train(num_server_rounds=rounds // 8, num_clients=n) for n in (30, 300))
    times = f"{many.seconds:.1f} s and {few.seconds:.1f} s"
    row("300 clients and 30", times, f"{many.seconds / few.seconds:.1f}×", "≤ 11×")
    times = [run.summary["seconds"] for run in (many, few)]
    shown = "{:.1f} s and {:.1f} s".format(*times)
    row("The same without Python's start", shown, f"{times[0] / times[1]:.1f}×", "")


if __name__ == "__main__":
    main()
