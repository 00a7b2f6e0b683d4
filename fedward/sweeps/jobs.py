"""One run of a sweep: what identifies it, and how a worker carries it out."""

import json
import os
import sys
import traceback
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any

from federation.errors import RunError, UserError
from fedward.sweeps.imports import working_in


@dataclass(frozen=True)
class Recipe:
    """Checked settings, which with a seed make a run."""

    settings: Mapping[str, Any]
    folders: tuple[Path, ...]
    """Where relative paths start, then further places for plug-ins."""
    modules: Mapping[str, Path]
    """The user's source files, by module name."""
    table: Path | None
    digest: str
    """Of all that affects the results, but for the seed."""


@dataclass(frozen=True)
class Job:
    """A run to be done."""

    recipe: Recipe
    seed: int
    title: str

    @property
    def id(self) -> str:
        """The name of its folder."""
        return f"{self.recipe.digest}-{self.seed}"


Outcomes = Generator[tuple[Job, str | None], None, None]
"""Each job as it ends, with the reason if it failed. Closing the generator stops the rest."""


def examine(settings: Mapping[str, Any], folders: tuple[Path, ...]) -> Recipe:
    """Check settings as a run would, and digest them with their table, plug-ins and versions."""
    from federation.settings import Settings
    from server_app.preparation import prepare

    with working_in(folders) as imported:
        prepared = prepare(Settings.parse(settings))
    modules = {**prepared.plugin_files, **imported}
    sources = {name: blake2b(path.read_bytes()).hexdigest() for name, path in modules.items()}
    identity = json.dumps([prepared.identity, sources], sort_keys=True)
    table = Path(prepared.settings.clients) if prepared.table else None
    digest = blake2b(identity.encode(), digest_size=8).hexdigest()
    return Recipe(settings, folders, modules, table, digest)


def execute(job: Job, out: Path, log: Path) -> str | None:
    """Start or continue the run in `out`, printing to `log`. Returns why it failed, if it did."""
    from fedward.training import train

    recipe = job.recipe
    with _output_to(log):
        try:
            if examine(recipe.settings, recipe.folders).digest != recipe.digest:
                raise RunError(
                    "Its plug-ins, client table or package versions differ from those that the "
                    "sweep started with. Run the sweep again, with equal versions on every node."
                )
            with working_in(recipe.folders):
                train({**recipe.settings, "seed": job.seed}, out=out, workers=1, resume=True)
        except (Exception, SystemExit) as error:  # A plug-in may raise anything, or call exit().
            traceback.print_exc()
            ours = isinstance(error, UserError | RunError)
            return str(error) if ours else f"{type(error).__name__}: {error}"
    return None


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Redirect the descriptors, so that simulators written in C are caught too."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("wb") as file:
        for descriptor in saved:
            os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)
