"""Each real guard's catch rate and false alarms, by attack, on the `robustness` preset.

A catch rate is the share of attacks on protected clients that raised an alarm: the game's δ.
"""

import argparse
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import header, row

import fedward
from client_app.attacks import ATTACKS


def rates(guard, attack, seeds):
    """The catch rate, and the share of checks on honest clients that raised an alarm."""
    total = Counter()
    for seed in range(seeds):
        with TemporaryDirectory() as scratch:
            # One plan for both guards, and one that the attacker cannot simply avoid.
            settings = {"guard": guard, "defense_strength": 0.4, "attack": attack, "seed": seed}
            total.update(
                fedward.train("robustness", out=Path(scratch), workers=1, **settings)["guard"]
            )
    honest = total["checks"] - total["attacks_checked"]
    return total["caught"] / total["attacks_checked"], total["false_alarms"] / honest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    seeds, found = parser.parse_args().seeds, []
    header("Attack", "`screen` catches", "False alarms", "`replay` catches", "False alarms")
    for attack in ATTACKS:
        found.append([*rates("screen", attack, seeds), *rates("replay", attack, seeds)])
        row(f"`{attack}`", *(f"{rate:.1%}" for rate in found[-1]))
    row("Mean", *(f"{rate:.1%}" for rate in np.mean(found, axis=0)))


if __name__ == "__main__":
    main()
