"""Turn studies into distinct jobs, checking every cell before any run starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from federation.errors import UserError
from fedward.sweeps.folder import Comparison, Entry, title
from fedward.sweeps.jobs import Job, examine
from fedward.sweeps.study import Study, label


@dataclass(frozen=True)
class Plan:
    """What to run, and where each run belongs in the tables."""

    comparisons: list[Comparison]
    jobs: list[Job]
    """Without repeats, and seed by seed, so that a sweep cut short is still a fair comparison."""


def plan(studies: Sequence[Study], overrides: Mapping[str, Any]) -> Plan:
    """Cells that resolve to the same settings share their runs, within a study and across them."""
    jobs: dict[str, Job] = {}
    comparisons = []
    for study in studies:
        runs: dict[tuple[str, ...], dict[int, str]] = {}
        for cell in study.cells:
            name = f"{study.name} ({title(study.axes, cell.labels)})" if study.axes else study.name
            try:
                recipe = examine(cell.settings, (study.folder, Path.cwd()))
            except UserError as error:
                raise UserError(f"{name}: {error}") from None
            for seed in cell.seeds:
                job = Job(recipe, seed, f"{name}, seed {seed}")
                jobs.setdefault(job.id, job)
                if runs.setdefault(cell.labels, {}).setdefault(seed, job.id) != job.id:
                    raise UserError(
                        f"{job.title} is in two grids with different settings. Give one of them "
                        "another label."
                    )
        comparisons.append(
            Comparison(
                name=study.name,
                description=study.description,
                overrides={key: label(value) for key, value in overrides.items()},
                axes=study.axes,
                cells=[Entry(labels=labels, runs=by_seed) for labels, by_seed in runs.items()],
                report=study.report,
            )
        )
    return Plan(comparisons, sorted(jobs.values(), key=lambda job: job.seed))
