"""How fast planning is: against the paper's algorithm in plain numpy, at scale, and in training."""

import argparse
import tempfile
from functools import wraps
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np
from timing import header, row

import fedward
from game.placements import PLACEMENTS
from game.population import generate
from game.protection import Game, Turn


def game_of(columns):
    return Game.from_shares(
        *columns, defense_share=0.3, attack_share=0.3, accuracy=0.8, strength=0.8
    )


def default_clients(size, seed=0):
    return generate(size, np.random.default_rng(seed))


def plain_knapsack(values, costs, budget):
    """Algorithm 1's dynamic program, on costs in hundredths."""
    best, taken = np.zeros(budget + 1), np.zeros((len(costs), budget + 1), dtype=bool)
    for item, (value, cost) in enumerate(zip(values, costs, strict=True)):
        with_item = best[: budget + 1 - cost] + value
        taken[item, cost:] = with_item > best[cost:]
        best[cost:] = np.maximum(best[cost:], with_item)
    chosen = np.zeros(len(costs), dtype=bool)
    for item in reversed(range(len(costs))):
        if taken[item, budget]:
            chosen[item], budget = True, budget - costs[item]
    return chosen


def plain_estimate(game, protected, rng):
    """The paper's estimate: 100 pilot signals, then enough for ±0.02, but at most 1,000."""
    costs, budget = np.rint(100 * game.attack_cost).astype(int), int(100 * game.attack_budget)
    values, harm = game.values(game.prior), game.exposure(protected)

    def sample():
        signal = protected ^ (rng.random(game.size) > game.accuracy)
        return harm @ plain_knapsack(np.where(signal, values[1], values[0]), costs, budget)

    damages = [sample() for _ in range(100)]
    needed = min(1000, int((1.96 * np.std(damages) / 0.02) ** 2))
    return np.mean(damages + [sample() for _ in range(needed - 100)])


def plain_seconds(game, timed):
    """The whole plain search, scaled up from `timed` of its candidates. All cost the same."""
    rng = np.random.default_rng(0)
    if game.size <= 15:
        every = np.array(list(product([False, True], repeat=game.size)))
        sets = every[every @ game.defense_cost <= game.defense_budget]
    else:
        sets = np.array([PLACEMENTS["random"](game, Turn(1, rng, {})) for _ in range(201)])
    start = perf_counter()
    for protected in rng.choice(sets, timed):
        plain_estimate(game, protected, rng)
    return (perf_counter() - start) * len(sets) / timed


def plan_seconds(columns, repeats):
    seconds = []
    for seed in range(repeats):
        start = perf_counter()
        PLACEMENTS["stackelberg"](game_of(columns), Turn(1, np.random.default_rng(seed), {}))
        seconds.append(perf_counter() - start)
    return float(np.median(seconds))


def share_of_training(folder, **settings):
    """The share of a `paper-cartpole` run that is spent inside the placement."""
    original, spent = PLACEMENTS["stackelberg"], []

    @wraps(original)
    def timed(*arguments, **options):
        start = perf_counter()
        protected = original(*arguments, **options)
        spent.append(perf_counter() - start)
        return protected

    PLACEMENTS["stackelberg"] = timed
    summary = fedward.train(
        "paper-cartpole", out=folder / "run", workers=1, placement="stackelberg", **settings
    )
    PLACEMENTS["stackelberg"] = original
    if len(spent) < summary["rounds"]:
        raise RuntimeError("The run did not go through the timed placement.")
    return sum(spent), summary["seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    for size in (15, 30):  # Load the compiled kernels.
        plan_seconds(default_clients(size), 1)

    header("Measure", "Fedward", "Beside", "Ratio", "Target")
    for size in (15, 30):
        columns = default_clients(size)
        ours, plain = plan_seconds(columns, 9), plain_seconds(game_of(columns), 2 if quick else 40)
        beside = f"{plain:.0f} s, the paper's search in numpy, scaled from a sample of its sets"
        ratio = f"{plain / ours:,.0f}×"
        row(f"One plan, {size} clients", f"{1e3 * ours:.1f} ms", beside, ratio, "≥ 50×")
    row("One exact plan, 20 clients", f"{plan_seconds(default_clients(20), 3):.2f} s")

    large = 100 if quick else 1000
    varied = plan_seconds(default_clients(large), 1)
    row(f"One plan, {large:,} clients", f"{varied:.2f} s", "", "", "≤ 10 s")
    ones, nearly, same_density = np.ones((3, large)), np.ones((3, large)), default_clients(large)
    nearly[0, 0] = 2  # Identical clients need no search, but these do.
    hard = {
        "identical": ones,
        "identical but for one": nearly,
        "damage equal to attack cost": (same_density[0], same_density[1], same_density[0]),
    }
    for label, columns in hard.items():
        ours = plan_seconds(columns, 1)
        times = (f"{ours:.3f} s", f"{varied:.2f} s")
        row(f"The same, {label}", *times, f"{ours / varied:.2f}×", "≤ 10×")

    with tempfile.TemporaryDirectory() as name:
        ours, whole = share_of_training(Path(name), **({"num_server_rounds": 300} if quick else {}))
    row("In `paper-cartpole`", f"{ours:.2f} s", f"{whole:.1f} s", f"{ours / whole:.1%}", "< 15%")


if __name__ == "__main__":
    main()
