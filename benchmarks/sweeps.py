"""Time a sweep on one core against two, and a report on 500 runs.

The sweep is `table4`, shortened. Starting the processes takes the same time on any number of cores,
so the ratio grows with the length of the sweep: `--rounds 5000` measures the whole study.
"""

import argparse
import json
import os
import subprocess
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import command, header, row

from fedward.sweeps.folder import Comparison, Entry, SweepFolder
from fedward.sweeps.study import Presentation


def seconds(*arguments: object, cores: int) -> float:
    """Wall time of a fedward command, held to `cores` where the system allows that."""

    def pin() -> None:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    start = time.perf_counter()
    subprocess.run(command(*arguments), check=True, stdout=subprocess.DEVNULL, preexec_fn=pin)
    return time.perf_counter() - start


def sweep(out: Path, rounds: int, seeds: str, cores: int) -> float:
    options = ("--set", f"num-server-rounds={rounds}", "--seeds", seeds, "--workers", cores)
    return seconds("sweep", "table4", *options, "--out", out, cores=cores)


def multiply(run: Path, out: Path, rules: int, attacks: int, seeds: int, rounds: int) -> None:
    """Make a large sweep from one real run, repeated up to `rounds` and with noisy returns."""
    rng = np.random.default_rng(0)
    columns, *rows = (line.split(",") for line in (run / "metrics.csv").read_text().splitlines())
    summary = json.loads((run / "summary.json").read_text())
    rows = [(rows[i % len(rows)][1], ",".join(rows[i % len(rows)][2:])) for i in range(rounds)]
    cells = [
        Entry(labels=(f"rule-{r}", f"attack-{a}"), runs={s: f"{r}-{a}-{s}" for s in range(seeds)})
        for r, a in product(range(rules), range(attacks))
    ]
    report = Presentation(baseline={"rule": "rule-0", "attack": "attack-0"}, share=True)
    study = Comparison(
        name="large",
        description="",
        overrides={},
        axes=("rule", "attack"),
        cells=cells,
        report=report,
    )
    folder = SweepFolder(out)
    with folder.claim([study]):
        for path in (folder.run(name) for cell in cells for name in cell.runs.values()):
            returns = np.linspace(20, rng.uniform(100, 500), rounds) + rng.normal(0, 10, rounds)
            lines = (
                f"{number},{evaluated and value},{rest}\n"
                for number, ((evaluated, rest), value) in enumerate(
                    zip(rows, returns, strict=True), 1
                )
            )
            path.mkdir()
            (path / "metrics.csv").write_text(",".join(columns) + "\n" + "".join(lines))
            results = {"final_return": returns[-1], "mean_return": returns.mean()}
            (path / "summary.json").write_text(json.dumps(summary | results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1500, help="rounds in each run of the sweep")
    parser.add_argument("--quick", action="store_true", help="only check that the script works")
    options = parser.parse_args()
    rounds, seeds = (20, "0") if options.quick else (options.rounds, "0-2")
    shape = (2, 2, 2, 100) if options.quick else (10, 10, 5, 5000)
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        if not options.quick:
            sweep(root / "warm", 2, "0", 1)  # Fills Numba's cache.
        one, two = (sweep(root / str(cores), rounds, seeds, cores) for cores in (1, 2))
        runs = sorted((root / "1" / "runs").iterdir())
        multiply(runs[0], root / "large", *shape)
        reporting = seconds("report", root / "large", cores=1)
        report = root / "large" / "report"
        page = (report / "index.html").stat().st_size / 1e6
        everything = sum(path.stat().st_size for path in report.rglob("*.*")) / 1e6
    count = shape[0] * shape[1] * shape[2]
    header("Measure", "Value", "Target")
    row(f"Sweep of {len(runs)} runs of {rounds:,} rounds, 1 core", f"{one:.1f} s")
    row("The same on 2 cores", f"{two:.1f} s", "≤ 300 s at 5,000 rounds")
    row("2 cores against 1", f"{one / two:.2f}×", "≥ 1.8×")
    row(f"Report on {count} runs of {shape[3]:,} rounds", f"{reporting:.1f} s", "< 60 s")
    row("Its page", f"{page:.1f} MB", "< 10 MB")
    row("With every table and figure", f"{everything:.1f} MB")


if __name__ == "__main__":
    main()
