import socket
import subprocess
import sys
import time

import psutil
import pytest

import fedward
from federation.errors import RunError, UserError
from fedward.reports import tables
from fedward.reports.formats import as_csv
from fedward.reports.results import read_results
from fedward.sweeps.folder import SweepFolder
from fedward.sweeps.imports import working_in
from fedward.sweeps.planning import plan
from fedward.sweeps.running import run_sweep
from fedward.sweeps.study import load

RULES = ["my_rules:scaled", "my_rules:scaled(by=5)"]
CLUSTER = """
import subprocess, sys
from ray.cluster_utils import Cluster

cluster = Cluster()
try:
    small = {"object_store_memory": 100_000_000}
    cluster.add_node(num_cpus=0, include_dashboard=False, **small)
    cluster.add_node(num_cpus=1, **small)
    status = subprocess.call([*sys.argv[1:], "--ray", cluster.address])
finally:
    cluster.shutdown()
sys.exit(status)
"""


def results_in(out):
    folder = SweepFolder(out)
    return read_results(folder, *folder.comparisons())


def contents(run):
    return [(run / name).read_bytes() for name in ("metrics.csv", "policy.safetensors")]


def assert_equal_to_plain_training(path, out):
    """Every run that has a result is, bit for bit, the one that `fedward.train` gives."""
    folder = SweepFolder(out)
    policies = set()
    for job in plan(load(str(path), {}), {}).jobs:
        if "raises" not in job.title:
            alone = out.with_name("alone") / job.id
            with working_in([path.parent]):
                fedward.train(job.recipe.settings, seed=job.seed, out=alone, workers=1)
            assert contents(folder.run(job.id)) == contents(alone)
            policies.add(contents(alone)[1])
    assert len(policies) == len(RULES) * 2


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_failures_stay_alone_and_are_shown(write_study, tmp_path, capsys):
    path = write_study(["my_rules:raises", "my_rules:dies", "mean"])
    out = tmp_path / "out"
    with pytest.raises(RunError, match="2 of 3 runs failed"):
        run_sweep(str(path), out=out, overrides={}, workers=1)
    printed = capsys.readouterr().out
    assert "[bold]oops" in printed
    assert "0 of 1" in printed
    raised, died, fine = (cell.runs[0] for cell in results_in(out).cells.values())
    assert (raised.status, died.status, fine.status) == ("failed", "failed", "finished")
    assert "status 7" in died.reason
    assert "about to fail" in SweepFolder(out).log(raised.path.name).read_text()

    run_sweep(str(write_study(["mean"])), out=out, overrides={})
    assert "1 finished, 0 to run" in capsys.readouterr().out


def test_a_killed_sweep_leaves_no_process_and_continues(write_study, tmp_path):
    path = write_study(RULES, seeds=[0, 1])
    out = tmp_path / "sweeps" / "tiny"
    (path.parent / "hold").touch()
    sweep = subprocess.Popen(["fedward", "sweep", path, "--workers", "1"], cwd=tmp_path)
    try:
        wait_until(lambda: (path.parent / "held").exists() or sweep.poll() is not None)
        children = psutil.Process(sweep.pid).children(recursive=True)
    finally:
        sweep.kill()
        sweep.wait()
    assert int((path.parent / "held").read_text()) in [child.pid for child in children]
    wait_until(lambda: all(map(gone, children)))
    statuses = [row[-2] for row in tables.every_run(results_in(out)).rows]
    assert statuses == ["finished", "missing", "unfinished", "missing"]
    [first] = out.glob("runs/*/summary.json")
    written = first.stat().st_mtime_ns

    (path.parent / "hold").unlink()
    run_sweep(str(path), out=out, overrides={}, workers=1)
    assert first.stat().st_mtime_ns == written
    assert_equal_to_plain_training(path, out)


def test_ray_gives_the_same_runs_from_inputs_that_it_was_sent(write_study, tmp_path):
    path = write_study([*RULES, "my_rules:raises"], seeds=[0, 1])
    out = tmp_path / "out"
    # A worker that ran beside the study file would stop at this.
    (path.parent / "hold").touch()
    command = [sys.executable, "-c", CLUSTER, "fedward", "sweep", path, "--out", out]
    done = subprocess.run(command, capture_output=True, text=True, timeout=500, check=False)
    assert "2 of 6 runs failed" in done.stderr, done.stderr
    assert done.returncode == 1
    problems = as_csv(tables.problems(results_in(out)))
    assert problems.count("[bold]oops") == 2
    for config in out.glob("runs/*/config.toml"):
        assert str(path.parent) not in config.read_text()
    (path.parent / "hold").unlink()
    assert_equal_to_plain_training(path, out)


def test_a_cluster_that_is_not_there_is_refused_at_once(write_study, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(UserError, match="ray start"):
            run_sweep(str(write_study(["mean"])), out=tmp_path / "out", overrides={}, ray=address)
