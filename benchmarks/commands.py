"""Every command as a whole process, and its Python call once warm, on small and large inputs.

The ratio sets each command against a process that only imports the libraries that it needs.
"""

import subprocess
import sys
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import header, row, run, timed

import fedward

PLANNING, LEARNING, DRAWING = (
    "numba",
    "flwr.serverapp, gymnasium, numba, torch",
    "matplotlib.figure",
)


def table(path, size):
    """Clients unlike those that the solvers were tuned on: every column is log-normal."""
    stakes = np.random.default_rng(size).lognormal(0, 0.7, (size, 5))
    lines = (f"c{i},{','.join(map(str, values))},1,{5 + i % 20}" for i, values in enumerate(stakes))
    names = "client,damage,defense_cost,attack_cost,weight,cost_rate,min_effort,max_effort"
    path.write_text("\n".join([names, *lines]))
    return path


def importing(modules):
    return timed(subprocess.check_call, [sys.executable, "-c", f"import {modules}"], repeats=3)[1]


def main():
    floors = {modules: importing(modules) for modules in ("typer", PLANNING, LEARNING, DRAWING)}

    def measure(label, needs, *arguments, call=None, **settings):
        _, seconds = timed(lambda: run(*arguments, **settings))
        warm = f"{timed(call)[1]:.2f}" if call else ""
        row(label, f"{seconds:.2f}", f"{seconds / floors[needs]:.1f}×", warm)

    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        new = (root / f"new-{number}" for number in count())
        tables = {size: table(root / f"{size}.csv", size) for size in (30, 1000, 10_000)}
        runs = {
            "CartPole, 30 clients, 100 rounds": {"num_server_rounds": 100},
            "CartPole, 3,000 clients, 10 rounds": {"num_clients": 3000, "num_server_rounds": 10},
            "Ant, 30 clients, 10 rounds": {"env": "Ant-v5", "num_server_rounds": 10},
        }
        for env in ("CartPole-v1", "Ant-v5"):  # Fills Numba's cache, and warms this process.
            fedward.train(out=next(new), env=env, num_server_rounds=2, final_episodes=1)
        fedward.plan(tables[30])
        run("incentives", tables[30])

        header("Command", "Seconds", "Against its imports", "From Python")
        measure("`--help`", "typer", "--help")
        measure("`list`", PLANNING, "list")
        measure(
            "`deploy init`, 100 nodes",
            "typer",
            "deploy",
            "init",
            "localhost",
            *range(100),
            "--out",
            next(new),
        )
        for size, path in tables.items():
            measure(
                f"`plan`, {size:,} clients",
                PLANNING,
                "plan",
                path,
                call=lambda path=path: fedward.plan(path),
            )
        for size in (30, 10_000):
            measure(f"`incentives`, {size:,} clients", PLANNING, "incentives", tables[size])
        folders = {label: next(new) for label in runs}
        for label, settings in runs.items():

            def train(settings=settings):
                fedward.train(out=next(new), **settings)

            measure(
                f"`train`, {label}",
                LEARNING,
                "train",
                "--out",
                folders[label],
                call=train,
                **settings,
            )
        small, crowded, ant = folders.values()
        measure(
            "`evaluate`, 10,000 episodes of CartPole",
            LEARNING,
            "evaluate",
            small,
            "--episodes",
            10_000,
        )
        measure("`evaluate`, 20 episodes of Ant", LEARNING, "evaluate", ant)
        measure("`export`, Ant", LEARNING, "export", ant, "--out", root / "policy.onnx")
        measure("`record`, CartPole", LEARNING, "record", small, "--out", root / "clip.mp4")
        measure("`report`, 30 clients", DRAWING, "report", small)
        measure("`report`, 3,000 clients", DRAWING, "report", crowded)
        measure(
            "`sweep paper --dry-run`", LEARNING, "sweep", "paper", "--dry-run", "--out", next(new)
        )
        measure(
            "`deploy local`, 100 rounds",
            LEARNING,
            "deploy",
            "local",
            "--out",
            next(new),
            num_server_rounds=100,
        )


if __name__ == "__main__":
    main()
