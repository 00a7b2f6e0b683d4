"""One node of three misbehaves. The round goes on with the other two, and says why."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from flwr.app import Context, RecordDict
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load, load_file, save

from client_app.app import app as client_app
from client_app.host import release
from federation.errors import RunError
from federation.grid import Answer, CarrierGrid, answer
from federation.messages import MalformedError, Order, Report
from federation.settings import Settings
from server_app.app import app as server_app


class Nodes:
    def __init__(self, config, corrupt, bad):
        self.contexts = {n: Context(-1, n, {}, RecordDict(), config) for n in (1, 2, 3)}
        self.corrupt, self.bad, self.answers, self.orders = corrupt, bad, [], []

    def nodes(self):
        return list(self.contexts)

    def send(self, node, ticket, payload):
        self.orders.append(payload)
        outcome = answer(client_app, self.contexts[node], ticket, payload).outcome
        self.answers.append(
            Answer(node, ticket, self.corrupt(outcome) if node in self.bad else outcome)
        )

    def receive(self, timeout):
        return self.answers.pop() if self.answers else None


def run(out, corrupt, bad=(3,), **changes):
    values = {"num-clients": 6, "num-server-rounds": 2, "aggregator": "mean", "guard": "modelled"}
    config = Settings.parse(values | {"out": str(out)} | changes).flat()
    nodes = Nodes(config, corrupt, bad)
    try:
        server_app(CarrierGrid(nodes), Context(0, 0, {"progress": False}, RecordDict(), config))
    finally:
        for context in nodes.contexts.values():
            release(context)
    return nodes, [json.loads(line) for line in (out / "events.jsonl").read_text().splitlines()]


def field(name, change):
    def corrupt(payload):
        arrays = load(payload)
        return save(arrays | {name: np.ascontiguousarray(change(arrays[name]))})

    return corrupt


def first(value):
    def change(array):
        array.flat[0] = value
        return array

    return change


BOTH = ("client-2", "client-5")


@pytest.mark.parametrize("attack", ["none", "alie"])
@pytest.mark.parametrize(
    ("corrupt", "dropped"),
    [
        (field("updates", first(np.nan)), {"client-2": "NaN"}),
        (field("updates", first(-np.inf)), {"client-2": "infinity"}),
        (field("updates", first(3e38)), {"client-2": "overflow"}),
        (field("steps", first(-1)), {"client-2": "impossible steps or return"}),
        (field("returns", first(np.inf)), {"client-2": "impossible steps or return"}),
        (field("clients", first(5)), {"client-2": "no reply", "client-5": "repeated client"}),
        (field("clients", first(0)), {"client-2": "no reply"}),
        (field("clients", first(-(2**63))), {"client-2": "no reply"}),
        (field("updates", lambda u: u[:, 1:]), dict.fromkeys(BOTH, "wrong shape")),
        (field("updates", np.ravel), dict.fromkeys(BOTH, "wrong shape")),
        (field("steps", lambda s: s[:1]), dict.fromkeys(BOTH, "wrong shape")),
        (field("updates", lambda u: u.astype(float)), dict.fromkeys(BOTH, "wrong type")),
        (lambda _: pickle.dumps([1]), dict.fromkeys(BOTH, "unreadable payload")),
        (lambda _: save({"x": np.zeros(1)}), dict.fromkeys(BOTH, "wrong fields")),
        (lambda _: "out of \x1b[2Jpower", dict.fromkeys(BOTH, "error: out of  [2Jpower")),
    ],
)
def test_a_bad_reply_is_dropped_with_its_reason(tmp_path, corrupt, dropped, attack):
    _, events = run(tmp_path, corrupt, attack=attack)
    assert [event["dropped"] for event in events] == [dropped] * 2
    assert json.loads((tmp_path / "summary.json").read_text())["skipped_rounds"] == 0
    assert all(np.isfinite(t).all() for t in load_file(tmp_path / "policy.safetensors").values())


def test_answering_for_anothers_client_changes_nothing_and_names_the_node(tmp_path):
    def also_for_client_0(payload):
        report = Report.decode(payload)
        more = {name: np.concatenate([rows, rows[:1]]) for name, rows in vars(report).items()}
        return replace(Report(**more), clients=np.array([2, 5, 0])).encode()

    run(tmp_path / "honest", lambda payload: payload)
    _, events = run(tmp_path / "forged", also_for_client_0)
    assert list(events[0]["dropped_nodes"].values()) == ["unknown client"]
    policies = [(tmp_path / n / "policy.safetensors").read_bytes() for n in ("honest", "forged")]
    assert policies[0] == policies[1]


@pytest.mark.parametrize("rounds", [3, 1000])
def test_a_run_without_usable_replies_fails_and_says_why(tmp_path, rounds):
    with pytest.raises(RunError, match="4 for error: no power"):
        run(tmp_path, lambda _: "no power", bad=(2, 3), **{"num-server-rounds": rounds})
    assert (tmp_path / "checkpoint.safetensors").exists()
    assert not (tmp_path / "summary.json").exists()


def test_nodes_are_sent_their_own_clients_and_no_secret(tmp_path):
    nodes, _ = run(tmp_path, lambda payload: payload, **{"fraction-train": 0.5})
    secret = bytes.fromhex((tmp_path / "secret").read_text())
    assert not any(secret in payload for payload in nodes.orders)
    orders = [Order.decode(payload) for payload in nodes.orders]
    assert sum(len(order.clients) for order in orders) == 2 * 3
    assert (tmp_path / "secret").stat().st_mode & 0o777 == 0o600


@given(st.integers(0, 400), st.binary(min_size=1, max_size=8))
def test_a_damaged_payload_is_read_or_refused(position, junk):
    ids = np.arange(2)
    payload = Report(ids, np.ones((2, 20), np.float32), ids, np.ones(2, np.float32)).encode()
    try:
        report = Report.decode(payload[:position] + junk + payload[position + len(junk) :])
    except MalformedError:
        return
    assert (report.updates.dtype, report.updates.ndim) == (np.float32, 2)
