"""How fast an equilibrium is found, against plain best-response sweeps near the jump."""

import argparse

import numpy as np
from timing import header, row, timed

from game.effort import EffortGame, Workers
from game.equilibrium import equilibrium, thresholds
from game.incentives import response_curve


def plain_sweeps(workers, factor):
    """Each client in turn takes its best response, with s̄ kept current, until none moves 1e-9."""
    columns = (workers.weight, workers.cost_rate, workers.min_effort, workers.max_effort)
    clients = np.transpose(columns).tolist()
    efforts, mean = workers.min_effort.tolist(), float(workers.weight @ workers.min_effort)
    sweeps, moved = 0, 1.0
    while moved > 1e-9:
        sweeps, moved = sweeps + 1, 0.0
        for i, (weight, cost_rate, least, most) in enumerate(clients):
            others = mean - weight * efforts[i]
            best = min(max(factor * others / (2 * (cost_rate - factor * weight)), least), most)
            moved = max(moved, abs(best - efforts[i]))
            efforts[i], mean = best, others + weight * best
    return np.array(efforts), sweeps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    size = 1000 if parser.parse_args().quick else 10_000
    rng = np.random.default_rng(0)
    workers = Workers(
        np.ones(size), rng.uniform(1, 2, size), np.ones(size), rng.uniform(20, 30, size)
    )
    marks = thresholds(workers)

    header(f"{size:,} clients", "Fedward", "Plain sweeps", "Ratio", "Efforts differ by", "Target")
    for ratio in (0.999, 1.001, 1.01):
        factor = ratio * marks.critical
        found, ours = timed(equilibrium, EffortGame(workers, factor), repeats=21)
        (efforts, sweeps), plain = timed(plain_sweeps, workers, factor)
        gap = np.abs(found.efforts[:, 0] - efforts).max()
        times = (f"{1e3 * ours:.2f} ms", f"{plain:.2f} s, {sweeps:,} sweeps")
        row(f"Equilibrium at {ratio} λ*", *times, f"{plain / ours:,.0f}×", f"{gap:.0e}", "≥ 100×")
    factors = np.linspace(0.8 * marks.activation, 1.1 * marks.saturation, 500)
    _, seconds = timed(response_curve, workers, factors, repeats=3)
    row("A curve of 500 points", f"{seconds:.2f} s", "", "", "", "about 1 s")


if __name__ == "__main__":
    main()
