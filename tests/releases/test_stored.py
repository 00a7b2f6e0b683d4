"""What earlier releases stored still opens. Each folder here is named for its writer."""

import json
import shutil
from pathlib import Path

import pytest

import fedward
from fedward import policy
from fedward.reports.writing import write_report

RELEASES = sorted(path.name for path in Path(__file__).parent.glob("[0-9]*"))


@pytest.fixture(params=RELEASES)
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "stored")


def summary(run):
    return json.loads((run / "summary.json").read_text())


def test_a_policy_scores_what_it_scored(stored):
    score = policy.evaluate(stored / "cartpole", episodes=400)
    assert score["mean_return"] == pytest.approx(summary(stored / "cartpole")["final_return"], 0.1)


@pytest.mark.parametrize("name", ["cartpole", "halfcheetah"])
def test_a_run_goes_on_from_its_checkpoint(stored, name):
    run = stored / name
    before, rows = summary(run), (run / "metrics.csv").read_text()
    after = fedward.train(out=run, resume=True, num_server_rounds=before["rounds"] + 2, workers=1)
    assert (after["rounds"], after["skipped_rounds"]) == (before["rounds"] + 2, 0)
    assert (run / "metrics.csv").read_text().startswith(rows)
    assert after["guard"]["checks"] > before["guard"]["checks"]


def test_the_command_that_started_a_run_resumes_it_though_a_default_has_changed(stored):
    run = stored / "halfcheetah"
    settings = {"num_clients": 4, "hidden_sizes": 2, "final_episodes": 1}
    after = fedward.train("halfcheetah", out=run, resume=True, num_server_rounds=3, **settings)
    assert after["env_steps"] == 3 * 4 * 64


def test_a_sweep_is_reported_in_full(stored):
    assert "2 of 2" in write_report(stored / "sweep").read_text()
