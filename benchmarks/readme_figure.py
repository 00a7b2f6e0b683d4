"""Draw docs/defense.svg from a finished sweep of `robustness`.

Run: python benchmarks/readme_figure.py sweeps/robustness
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from fedward.reports.results import read_results
from fedward.sweeps.folder import SweepFolder

SEEDS = (0, 1, 2)
LINES = {
    "default": ("Default defense", "#0072B2"),
    "fedgreed": ("FedGreed", "#E69F00"),
    "mean": ("Plain averaging", "#D55E00"),
}


def main():
    folder = SweepFolder(Path(sys.argv[1]))
    cells = read_results(folder, folder.comparisons()[0]).cells
    figure = Figure((9, 2.6), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, attack in zip(panels, ("none", "gradient-noise", "adaptive"), strict=True):
        for defense, (label, color) in LINES.items():
            curves = np.array([cells[defense, attack].runs[seed].curve for seed in SEEDS])
            rounds, returns = curves[0, 0], curves[:, 1]
            axes.plot(rounds, returns.mean(axis=0), color=color, label=label)
            axes.fill_between(rounds, returns.min(0), returns.max(0), color=color, alpha=0.15, lw=0)
        axes.set(title=f"Attack: {attack}", xlabel="Round")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("CartPole return\n(mean and range, 3 seeds)")
    panels[0].legend(frameon=False, loc="lower right", fontsize=9)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fedward"}):
        target = Path(__file__).parents[1] / "docs/defense.svg"
        figure.savefig(target, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
