import errno
import os
import signal
import subprocess
import time
from threading import Timer

import pytest
from filelock import FileLock

import fedward
from federation.errors import RunError, UserError
from server_app import rounds
from server_app.run_folder import RunFolder

ATTACKED = {"attack": "gradient-noise", "reshuffle-every": 7, "num-clients": 8, "local-work": 2}
RESULTS = ("policy.safetensors", "best-policy.safetensors", "metrics.csv", "events.jsonl")


def train(out, settings=ATTACKED, rounds=20, **options):
    return fedward.train(settings, out=out, num_server_rounds=rounds, **{"workers": 1} | options)


def results(folder):
    return {name: (folder / name).read_bytes() for name in RESULTS}


def contents(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir() if p.name != ".lock"}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"placement": "thompson", "attacker": "learning", "aggregator": "centered-clip"},
        {"placement": "ucb", "attack": "adaptive", "fraction-train": 0.7},
        {"incentive": "potential-game", "reward-factor": "below-jump", "attack": "action-flip"},
        {"env": "Pendulum-v1", "restart-every": 4, "fragment-steps": 16, "final-episodes": 1},
    ],
    ids=lambda changes: "-".join(map(str, changes.values())),
)
def test_workers_and_interruptions_change_nothing(tmp_path, changes):
    whole = train(tmp_path / "whole", ATTACKED | changes, workers=2)
    train(tmp_path / "parts", ATTACKED | changes, rounds=10)
    resumed = fedward.train(out=tmp_path / "parts", resume=True, num_server_rounds=20, workers=1)
    assert results(tmp_path / "parts") == results(tmp_path / "whole")
    for key in ("env_steps", "final_return", "mean_return", "mean_damage", "guard"):
        assert resumed[key] == whole[key]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_to_the_same_bytes(tmp_path, stop):
    folder = tmp_path / "killed"
    options = [f"--set={key}={value}" for key, value in ATTACKED.items()]
    (tmp_path / "stall.py").write_text(STALLING_RULE)
    command = ["fedward", "train", *options, "--set=aggregator=stall:median", "--workers=2"]
    command += ["--set=num-server-rounds=20"]
    run = subprocess.Popen([*command, "--out", folder], cwd=tmp_path, stderr=subprocess.PIPE)
    while not (tmp_path / "stalled").exists():
        assert run.poll() is None
        time.sleep(0.05)
    run.send_signal(stop)
    _, said = run.communicate()  # Ends only once the worker has let go of the pipe too.
    assert stop == signal.SIGKILL or b"--resume" in said
    assert not (folder / "summary.json").exists()
    resumed = subprocess.run(
        [*command, "--out", folder, "--resume"], cwd=tmp_path, capture_output=True
    )
    assert b"Resuming after round" in resumed.stderr
    train(tmp_path / "whole", ATTACKED | {"aggregator": "median"})
    assert results(folder) == results(tmp_path / "whole")


STALLING_RULE = """
import pathlib, time
from strategies.rules import AGGREGATORS

def median(updates, context):
    flag = pathlib.Path("stalled")
    if context.round == 5 and not flag.exists():
        time.sleep(2.1)  # Makes a checkpoint due.
    if context.round == 9 and not flag.exists():
        flag.touch()
        time.sleep(600)
    return AGGREGATORS["median"](updates, context)
"""


def test_a_damaged_checkpoint_falls_back_on_the_one_before(tmp_path):
    train(tmp_path / "whole", rounds=12)
    train(tmp_path / "run", rounds=4)
    train(tmp_path / "run", rounds=8, resume=True)
    os.truncate(tmp_path / "run/checkpoint.safetensors", 100)
    train(tmp_path / "run", rounds=12, resume=True)
    assert results(tmp_path / "run") == results(tmp_path / "whole")


def test_a_full_disk_is_explained_and_costs_nothing(tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def play_then_fill(self, round_, play=rounds.Rounds.play):
        patch.setattr(os, "fsync", full)
        return play(self, round_)

    train(tmp_path / "whole")
    train(tmp_path / "run", rounds=10)
    with monkeypatch.context() as patch:
        patch.setattr(rounds.Rounds, "play", play_then_fill)
        with pytest.raises(RunError, match="No space left"):
            train(tmp_path / "run", resume=True)
    train(tmp_path / "run", resume=True)
    assert results(tmp_path / "run") == results(tmp_path / "whole")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "already holds a run"),
        ({"resume": True, "seed": 1}, "seed was 0 and is now 1"),
        ({"resume": True, "rounds": 2}, "may grow"),
    ],
)
def test_a_run_is_never_overwritten(tmp_path, options, message):
    train(tmp_path, rounds=3)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=message):
        train(tmp_path, **{"rounds": 3} | options)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_with_other_files_is_left_alone(tmp_path, resume):
    (tmp_path / "config.toml").write_text("mine")
    with pytest.raises(UserError, match="not empty"):
        train(tmp_path, resume=resume)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_run_in_progress_keeps_others_out(tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(UserError, match="Another process"):
        train(tmp_path)


def test_a_run_resumes_at_once_after_waiting_for_its_last_holder(tmp_path):
    train(tmp_path, rounds=2)
    holder = FileLock(tmp_path / ".lock", thread_local=False)
    holder.acquire()
    Timer(0.5, holder.release).start()
    RunFolder(tmp_path).await_release(60)
    with FileLock(tmp_path / ".lock", blocking=False) as lock:
        assert lock.is_locked
    assert train(tmp_path, rounds=3, resume=True)["rounds"] == 3


@pytest.mark.parametrize("message", ["table", "code"])
def test_an_edited_table_or_plugin_cannot_resume(tmp_path, monkeypatch, message):
    name = f"{message}_rule"
    monkeypatch.syspath_prepend(tmp_path)
    table, plugin = tmp_path / "t.csv", tmp_path / f"{name}.py"
    table.write_text("client,damage,defense_cost,attack_cost\na,1,1,1\nb,2,1,1\n")
    plugin.write_text("def first(updates, context):\n    return updates[0] * 2\n")
    settings = {"clients": str(table), "aggregator": f"{name}:first"}
    train(tmp_path / "run", settings, rounds=2)
    file = table if message == "table" else plugin
    file.write_text(file.read_text().replace("2", "3"))
    with pytest.raises(UserError, match=f"{message}.* differs"):
        train(tmp_path / "run", settings, resume=True)
