"""`fedward sweep`: run every cell of a study on every seed."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from federation.errors import UserError
from fedward.cli.job import SetOption

_MOST_SEEDS = 100_000


def sweep(
    study: Annotated[
        str, typer.Argument(metavar="STUDY|FILE.toml", help="A packaged study, or your own.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The sweep's folder. [default: sweeps/NAME]")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Runs at once. [default: every core]")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")
    ] = None,
    assignments: SetOption = None,
    seeds: Annotated[
        str | None, typer.Option(metavar="LIST", help="Replace the seeds, as in 0,1,2 or 0-9.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the study and show what would run.")
    ] = False,
) -> None:
    """Compare methods over seeds. Run it again to continue."""
    from fedward.presets import parse_assignments
    from fedward.sweeps.running import run_sweep

    try:
        run_sweep(
            study,
            out=out or Path("sweeps") / Path(study).stem,
            overrides=parse_assignments(assignments or []),
            seeds=None if seeds is None else _parse_seeds(seeds),
            workers=workers,
            ray=ray,
            dry_run=dry_run,
        )
    except KeyboardInterrupt:
        print("Interrupted. The same command continues the sweep.", file=sys.stderr)
        raise typer.Exit(130) from None


def _parse_seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in text.strip("[] ").split(","):
        match = re.fullmatch(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not span:
            raise UserError(f"Cannot read --seeds {text!r}. Write a list or range: 0,1,2 or 0-9.")
        if len(seeds) + len(span) > _MOST_SEEDS:
            raise UserError(f"--seeds {text} is over {_MOST_SEEDS:,} seeds. Give fewer.")
        seeds += span
    return seeds
