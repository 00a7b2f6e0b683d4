import csv
import json
from pathlib import Path

import numpy as np
import pytest

import fedward
from client_app.attacks import ATTACKS
from federation.errors import RunError, UserError

TABLE = """client,damage,defense_cost,attack_cost,weight,cost_rate,min_effort,max_effort
big,10,1,1,5,1,1,10
007,4,1,1,3,1.5,1,12
NA,1,1,1,2,2,1,14
"""
PLUGINS = """
import numpy as np
seen = []

def spy(updates, context):
    seen.append(context)
    context.metrics["rows"] = len(updates)
    return updates.mean(axis=0)

def shun_first(updates, context):
    context.accepted = (context.clients > 0).astype("float32")
    return updates[1:].mean(axis=0)

def nobody(updates, context):
    return np.full(updates.shape[1], np.nan)

def suspect(updates, inspection):
    return np.ones(len(updates), bool)

def everybody(game, turn):
    return np.ones(len(game.damage), bool)
"""


@pytest.fixture
def train(tmp_path, monkeypatch):
    (tmp_path / "clients.csv").write_text(TABLE)
    (tmp_path / "game_plugins.py").write_text(PLUGINS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    base = {"clients": "clients.csv", "num-server-rounds": 6, "aggregator": "mean"}
    base |= {
        "guard": "modelled",
        "placement": "greedy",
        "defense-share": 0.34,
        "attack-share": 0.67,
    }

    def train(**settings):
        summary = fedward.train(base, workers=1, **settings)
        with Path(summary["out"], "events.jsonl").open() as events:
            return summary, [json.loads(line) for line in events]

    return train


def test_damage_is_that_of_the_attacks_that_no_guard_stopped(train):
    summary, events = train(attack="gradient-noise", num_server_rounds=300, local_work=1)
    damage = {"big": 10, "007": 4, "NA": 1}
    done = [sum(damage[n] for n in set(e["attacked"]) - set(e.get("caught", []))) for e in events]
    assert summary["mean_damage"] == pytest.approx(np.mean(done))
    assert all(event["protected"] == ["big"] for event in events)
    big = summary["clients"]["big"]
    assert big["caught"] / big["attacked"] == pytest.approx(0.8, abs=0.08)
    with Path(summary["out"], "metrics.csv").open() as file:
        assert [float(row["damage"]) for row in csv.DictReader(file)] == done


@pytest.mark.parametrize("attack", ATTACKS)
def test_an_attack_changes_the_policy_unless_it_is_stopped(train, attack):
    def policy(**settings):
        return Path(train(**settings)[0]["out"], "policy.safetensors").read_bytes()

    clean = policy()
    assert policy(attack=attack) != clean
    assert policy(attack=attack, defense_share=1, defense_strength=1) == clean


def test_a_guard_reaches_protected_clients_only_and_its_alarms_are_recorded(train):
    summary, events = train(guard="game_plugins:suspect")
    assert all(event["alarms"] == ["big"] and "dropped" not in event for event in events)
    shares = {name: client["accepted_share"] for name, client in summary["clients"].items()}
    assert shares == {"big": 0, "007": 1, "NA": 1}


def test_a_rule_gets_the_tables_weights_and_keeps_metrics(train):
    _, events = train(aggregator="game_plugins:spy")
    from game_plugins import seen

    np.testing.assert_allclose(seen[-1].weights, [0.3, 0.2, 0.5])  # 007, NA, big
    assert events[0]["metrics"] == {"rows": 3}


def test_a_rule_that_never_yields_a_step_fails_the_run(train):
    with pytest.raises(RunError, match="trusted no update"):
        train(aggregator="game_plugins:nobody")


def test_a_placement_cannot_overspend(train):
    with pytest.raises(RunError, match="defense budget"):
        train(placement="game_plugins:everybody")


def test_an_attack_needs_the_tables_stakes(train, tmp_path):
    (tmp_path / "clients.csv").write_text("client,weight\na,1\nb,2\n")
    assert list(train()[0]["clients"]) == ["a", "b"]
    with pytest.raises(UserError, match="damage"):
        train(attack="zero")


def test_effort_is_worked_and_paid_but_a_rejected_update_earns_nothing(train):
    """Above saturation everybody gives the most, and earns λ·s̄·sᵢ with s̄ = 11.4."""
    paid = {"incentive": "potential-game", "num_server_rounds": 2}
    summary, _ = train(reward_factor=5, aggregator="game_plugins:shun_first", **paid)
    payments = {name: client["payment"] for name, client in summary["clients"].items()}
    assert payments == pytest.approx({"007": 0, "NA": 2 * 5 * 11.4 * 14, "big": 2 * 5 * 11.4 * 10})
    assert summary["total_payment"] == pytest.approx(sum(payments.values()))
    least, _ = train(reward_factor=1, **paid)
    assert summary["env_steps"] / least["env_steps"] == pytest.approx(36 / 3, rel=0.5)


def test_protection_can_follow_effort(train, tmp_path):
    (tmp_path / "clients.csv").write_text(TABLE.replace("1,14", "1,40"))
    paid = {"incentive": "potential-game", "reward_factor": "above-saturation"}
    assert train(**paid)[1][0]["protected"] == ["big"]
    assert train(**paid, damage_follows_effort=True)[1][0]["protected"] == ["NA"]
