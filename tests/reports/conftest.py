import json

import pytest

from fedward.reports.results import read_results
from fedward.sweeps.folder import Comparison, Entry, SweepFolder
from fedward.sweeps.study import Presentation


@pytest.fixture
def sweep_of(tmp_path):
    """Make a sweep from {labels: a value per seed}. Text is a failure, and None a missing run.

    A run's return rises to its value in ten equal steps, and it pays 2 a round.
    """

    def make(axes, cells, **report):
        folder = SweepFolder(tmp_path / "sweep")
        entries = [
            Entry(labels=labels, runs={seed: f"{place}-{seed}" for seed in range(len(values))})
            for place, (labels, values) in enumerate(cells.items())
        ]
        report = {"baseline": dict(zip(axes[:1], next(iter(cells)), strict=False))} | report
        study = Comparison(
            name="study",
            description="<i>A study</i>",
            overrides={},
            axes=axes,
            cells=entries,
            report=Presentation(**{key.replace("_", "-"): v for key, v in report.items()}),
        )
        with folder.claim([study]):
            for entry, values in zip(entries, cells.values(), strict=True):
                for name, value in zip(entry.runs.values(), values, strict=True):
                    if isinstance(value, str):
                        folder.conclude(name, value)
                    elif value is not None:
                        write_run(folder.run(name), value)
        return read_results(folder, study)

    return make


def write_run(path, value):
    path.mkdir()
    rows = "".join(f"{step},{value * step / 10},,2\n" for step in range(1, 11))
    (path / "metrics.csv").write_text("round,return,client_return,payment\n" + rows)
    summary = {"final_return": value, "mean_return": value / 2, "mean_damage": value}
    (path / "summary.json").write_text(json.dumps(summary | {"total_payment": 20}))
