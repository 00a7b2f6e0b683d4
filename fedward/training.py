"""`fedward.train`: the ServerApp and the ClientApp on this machine, with no runtime between."""

import os
from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import Any

from flwr.app import Context, RecordDict

from federation.errors import UserError
from federation.settings import Settings
from fedward import presets
from fedward.local_grid import local_grid
from server_app.app import anchored, app, folder_for
from server_app.preparation import Prepared, prepare
from server_app.resuming import continued
from server_app.run_folder import RunFolder

MAX_WORKERS = 1024


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def job(
    source: presets.Source = None,
    *,
    out: str | Path | None = None,
    resume: bool = False,
    **settings: Any,
) -> Prepared:
    """Check and resolve the arguments of `train`. In the result, `out` is an absolute folder."""
    given = presets.load(source) | {key.replace("_", "-"): v for key, v in settings.items()}
    given |= {key: value for key, value in (("out", out), ("resume", resume)) if value}
    given = {key: str(v) if isinstance(v, Path) else v for key, v in given.items()}
    chosen = anchored(Settings.parse(given), Path.cwd())
    if chosen.resume and source is None and (stored := RunFolder(Path(chosen.out))).started:
        chosen = anchored(Settings.parse(stored.settings().flat() | given), Path.cwd())
    prepared = prepare(continued(chosen))
    folder = folder_for(prepared.settings, Path.cwd())
    placed = prepared.settings.model_copy(update={"out": str(folder.path)})
    return replace(prepared, settings=placed)


def train(
    source: presets.Source = None,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    resume: bool = False,
    progress: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train a policy, and return what `summary.json` holds.

    Args:
        source: A preset's name, a TOML file, or a mapping of settings.
        out: The run folder. By default a new one under `runs/`.
        workers: Processes that host clients, this one included. By default one per core.
        resume: Continue the run in `out`. Without `source`, its own settings are the base.
        progress: Show progress on standard error.
        settings: Overrides, with `_` for `-`, as in `attack="gradient-noise", num_clients=10`.
    """
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise UserError(f"Cannot use {workers} workers. Give a number from 1 to {MAX_WORKERS}.")
    resolved = job(source, out=out, resume=resume, **settings).settings
    folder, config = RunFolder(Path(resolved.out)), resolved.flat()
    with local_grid(config, min(workers or cores(), resolved.num_clients)) as grid:
        try:
            app(grid, Context(0, 0, {"progress": progress}, RecordDict(), config))
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(
                f"Continue with: fedward train --resume --out {quote(str(folder.path))}"
            )
            raise
    return folder.summary() or {}
