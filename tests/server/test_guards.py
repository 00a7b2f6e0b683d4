"""Real guards in training: they catch attacks that nobody told them of, and spare the honest."""

import json

import numpy as np
import pytest

import fedward
from federation.errors import RunError
from strategies.contract import Inspection
from strategies.guards.replay import replay

JOB = {"num-clients": 12, "num-server-rounds": 80, "final-episodes": 1, "attack-intensity": 3}
OWN_GUARD = """
def everyone(updates, inspection):
    return inspection.clients >= 0
everyone.strength = 0.25
"""


def train(tmp_path, **settings):
    summary = fedward.train(JOB, out=tmp_path / "run", workers=1, **settings)
    lines = (tmp_path / "run/events.jsonl").read_text().splitlines()
    return summary, [json.loads(line) for line in lines]


def tally(events):
    """The checks of attacked clients and of honest ones, as lists of whether an alarm rang."""
    rang = {True: [], False: []}
    for event in events:
        for name in event.get("protected", ()):
            rang[name in event.get("attacked", ())].append(name in event.get("alarms", ()))
    return rang[True], rang[False]


@pytest.mark.parametrize(
    ("guard", "attack", "seeds", "least", "most_false"),
    [
        ("screen", "gradient-noise", 6, 0.9, 0.01),  # A rate needs more than one run's checks.
        ("replay", "action-flip", 1, 1, 0),
        ("replay", "alie(z=0.1)", 1, 1, 0),
    ],
)
def test_a_guard_catches_the_attacked_alone(tmp_path, guard, attack, seeds, least, most_false):
    settings = {"guard": guard, "attack": attack, "placement": "random"}
    runs = (train(tmp_path / str(seed), seed=seed, **settings)[1] for seed in range(seeds))
    attacked, honest = tally([event for events in runs for event in events])
    assert min(len(attacked), len(honest)) >= 10 * seeds
    assert np.mean(attacked) >= least
    assert np.mean(honest) <= most_false


def test_the_default_defense_stays_within_a_tenth_of_the_clients_steps(tmp_path):
    summary, _ = train(tmp_path, attack="adaptive")
    assert 0 < summary["server_steps"] <= 0.1 * summary["env_steps"]


def test_an_operators_guard_reaches_the_protected_alone(tmp_path, monkeypatch):
    (tmp_path / "own_guard.py").write_text(OWN_GUARD)
    monkeypatch.syspath_prepend(tmp_path)
    summary, events = train(tmp_path, guard="own_guard:everyone", placement="greedy")
    assert all(event["alarms"] == event["protected"] for event in events)
    shut_out = {name for name, row in summary["clients"].items() if row["accepted_share"] == 0}
    assert shut_out == set(events[0]["protected"])
    assert "defense-strength = 0.25" in (tmp_path / "run/config.toml").read_text()


def replayed(errors, amplification):
    """The last of five rounds' alarms, for clients whose updates are off by these shares."""
    clients, state = np.arange(len(errors)), {}

    def recompute(chosen, nudged=False):
        return np.full((len(chosen), 4), 1 + nudged * amplification, np.float32)

    known = (clients, clients >= 0, list(map(str, clients)), {"actor": slice(4)}, None)
    updates = recompute(clients) * (1 + np.array(errors, np.float32))[:, None]
    inspection = Inspection(*known, replay=recompute, state=state)
    return [replay(updates, inspection) for _ in range(5)][-1].tolist()


def test_replay_forgives_rounding_but_not_a_real_change():
    assert replayed([0, 1e-5, 0.05], amplification=1e-6) == [False, False, True]


def test_where_rounding_grows_replay_says_so_and_accuses_no_other_hardware(caplog):
    assert replayed([0, 0, 0.05], amplification=0.05) == [False, False, False]
    assert "amplifies rounding" in caplog.text


def test_replay_stops_a_run_that_it_cannot_reproduce():
    with pytest.raises(RunError, match="Use the guard 'screen'"):
        replayed([0.3, 0.2, 0.1], amplification=0)
