"""`fedward evaluate`, `export` and `record`."""

from pathlib import Path
from typing import Annotated

import typer

from fedward.cli.output import JsonFlag, print_json, reserved_stdout

Run = Annotated[Path, typer.Argument(help="A run folder.", show_default=False)]
Best = Annotated[bool, typer.Option("--best", help="Use the best-evaluated policy, not the last.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed of the episodes.")]


def evaluate(
    run: Run,
    episodes: Annotated[int, typer.Option(min=1, max=100_000, help="Episodes to play.")] = 20,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="Take the likeliest action, as `export` does.")
    ] = False,
    best: Best = False,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Score a run's policy on fresh episodes."""
    from fedward import policy

    with reserved_stdout():
        score = policy.evaluate(
            run, episodes=episodes, deterministic=deterministic, best=best, seed=seed
        )
    if as_json:
        print_json(score)
        return
    error = "" if episodes == 1 else f" ± {score['standard_error']:.1f} (standard error)"
    print(f"{score['env']}: return {score['mean_return']:.1f}{error} over {episodes} episodes")


def export(
    run: Run,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The ONNX file.")] = Path("policy.onnx"),
    best: Best = False,
) -> None:
    """Export a run's policy to ONNX."""
    from fedward import policy

    policy.export(run, out, best=best)
    print(f"Wrote {out.absolute()}")


def record(
    run: Run,
    out: Annotated[Path, typer.Option(metavar="FILE", help="An MP4 or GIF.")] = Path("clip.mp4"),
    steps: Annotated[int, typer.Option(min=1, max=100_000, help="The most steps to film.")] = 1000,
    best: Best = False,
    seed: Seed = 0,
) -> None:
    """Film an episode of a run's policy."""
    from fedward import policy

    total = policy.record(run, out, steps=steps, best=best, seed=seed)
    print(f"Wrote {out.absolute()} (return {total:.1f})")
