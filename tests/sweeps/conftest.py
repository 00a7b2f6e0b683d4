import pytest

RULES = """
import os
import time
from pathlib import Path

from helper import SCALE

calls = []


def scaled(updates, context, *, by=1.0):
    calls.append(context.round)
    assert calls.count(context.round) == 1, "globals survived from another run"
    if by > 1 and context.round == 4 and Path("hold").exists():
        Path("pid").write_text(str(os.getpid()))
        Path("pid").rename("held")
        time.sleep(600)
    return (updates[1:].mean(axis=0) + updates[0] * by) * SCALE


def raises(updates, context):
    print("about to fail")
    raise KeyError("[bold]oops")


def dies(updates, context):
    os._exit(7)
"""
TABLE = "client,damage,defense_cost,attack_cost\nann,5,2,1\nbob,1,1,1\ncy,2,1,1\n"
SETTINGS = """
[settings]
clients = "clients.csv"
num-server-rounds = 6
evaluate-every = 2
evaluation-episodes = 4
final-episodes = 4
learning-rate = 0.05
attack = "gradient-noise"
guard = "modelled"
"""


@pytest.fixture
def write_study(tmp_path, monkeypatch):
    """Write a tiny study, with its table and plug-ins, outside the working directory."""
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "lab"
    folder.mkdir()
    (folder / "my_rules.py").write_text(RULES)
    (folder / "helper.py").write_text("SCALE = 1\n")
    (folder / "clients.csv").write_text(TABLE)

    def write(aggregators, seeds=(0,), name="tiny"):
        path = folder / f"{name}.toml"
        path.write_text(f"seeds = {list(seeds)}\n{SETTINGS}\n[axes]\naggregator = {aggregators}\n")
        return path

    return write
