"""Enrolment and both transports, against a stand-in for the SuperLink that can misbehave."""

import time
from dataclasses import dataclass, field
from itertools import count
from threading import Thread
from types import SimpleNamespace

import pytest
from flwr.app import ConfigRecord, Error, Message, MessageType, Metadata, RecordDict

from client_app.dial import attend
from federation.errors import RunError, UserError
from federation.grid import instruction
from federation.messages import unwrap, wrap
from federation.network import SITE_VARIABLE, Site
from federation.settings import Settings
from federation.stream import Invitation
from fedward.deployment.folders import free_ports
from server_app.connection.opening import connect, is_simulation

SUPERLINK, LAB, PLANT = 1, 2**63 + 5, 7
PATIENCE = 60


@dataclass
class Link:
    """Each online node is a function from a message to what pulling its reply gives."""

    nodes: dict
    kind: str = "flwr-serverapp"
    last_left: str = ""
    pushed: dict = field(default_factory=dict)
    ids: count = field(default_factory=count)

    @property
    def run(self):
        return SimpleNamespace(primary_task_type=self.kind)

    def get_nodes(self):
        fields = {"name": "", "last_deactivated_at": self.last_left}
        return [SimpleNamespace(node_id=node, **fields) for node in list(self.nodes)]

    def push_messages(self, messages):
        self.pushed[key := str(next(self.ids))] = messages[0]
        return [key]

    def pull_messages(self, keys):
        message = self.pushed[keys[0]]
        return list(filter(None, [self.nodes[message.metadata.dst_node_id](message)]))


def reply(message, body, source=None):
    source = source or message.metadata.dst_node_id
    metadata = Metadata(0, "", source, SUPERLINK, "", "", time.time(), 60, MessageType.TRAIN)
    return Message(body, metadata=metadata)


def echo(message):
    return reply(message, message.content)


def dialling():
    heard = []

    def node(message):
        if not heard:
            heard.append(invitation := Invitation.read(message.content))
            arguments = (invitation, message.metadata.dst_node_id, bytes)
            Thread(target=attend, args=arguments, daemon=True).start()

    return node


def silent(message):
    return None


def ask(connection, node):
    order = instruction(wrap(b"order"), node, MessageType.TRAIN)
    (got,) = connection.grid.send_and_receive([order], timeout=PATIENCE)
    assert got.metadata.src_node_id == node
    return got.error.reason if got.has_error() else unwrap(got)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def connected(link, **changes):
    values = {key.replace("_", "-"): value for key, value in changes.items()}
    return connect(link, None, Settings.parse(values), max_reply_bytes=100)


@pytest.fixture(autouse=True)
def _as_under_deploy_server(inside_flower, monkeypatch, tmp_path):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    site = Site(stream_address=address, nodes={LAB: "lab", PLANT: "plant"})
    (tmp_path / "site.json").write_text(site.model_dump_json())
    monkeypatch.setenv(SITE_VARIABLE, str(tmp_path / "site.json"))


def test_no_reply_on_flowers_messaging_harms_the_server_or_another_node():
    def undecodable(message):
        raise KeyError

    link = Link({LAB: echo, PLANT: echo})
    faults = {
        "unreadable reply (KeyError)": undecodable,
        "no payload": lambda m: reply(m, RecordDict({"payload": ConfigRecord({"payload": 1})})),
        "oversized reply": lambda m: reply(m, wrap(bytes(101))),
        "broken": lambda m: reply(m, Error(0, "broken")),
        "not connected": lambda m: reply(m, m.content, source=LAB),
    }
    with connected(link, transport="flower") as connection:
        for reason, fault in faults.items():
            link.nodes[PLANT] = fault
            assert (ask(connection, PLANT), ask(connection, LAB)) == (reason, b"order")
        link.nodes[PLANT] = echo
        until(lambda: ask(connection, PLANT) == b"order")


def test_a_node_that_starts_late_or_restarts_is_invited():
    link = Link({LAB: dialling()})
    with connected(link, min_nodes=1) as connection:
        assert connection.nodes == {LAB: "lab", PLANT: "plant"}
        assert connection.grid.get_node_ids() == [LAB]
        link.nodes[PLANT] = silent
        until(lambda: len(link.pushed) == 2)
        link.last_left = "just now"
        until(lambda: len(link.pushed) == 3)
        link.nodes[PLANT] = dialling()
        until(lambda: ask(connection, PLANT) == b"order")
    tokens = {Invitation.read(message.content).token for message in link.pushed.values()}
    assert len(tokens) == 2


def test_the_wait_at_the_start_is_bounded_and_names_the_missing():
    missing = r"lab \(online but silent\); plant \(offline\)"
    with pytest.raises(RunError, match=missing), connected(Link({LAB: silent}), node_wait=0.5):
        pass


def test_a_node_that_cannot_join_ends_the_wait_with_its_reason_made_printable():
    link = Link({LAB: silent, PLANT: lambda message: reply(message, Error(0, "no\x1b[2Jrobot"))})
    with pytest.raises(RunError, match=r"plant \(error: no \[2Jrobot\)"), connected(link):
        pass


def test_waiting_for_more_nodes_than_exist_is_refused():
    with pytest.raises(UserError, match="min-nodes is 3"), connected(Link({}), min_nodes=3):
        pass


def test_a_simulation_stays_on_loopback_and_uses_the_nodes_that_dial():
    link = Link({LAB: dialling(), PLANT: silent}, kind="flwr-simulation")
    with connected(link, stream_address="hub.example.org:9093") as connection:
        assert connection.nodes == {LAB: "node-1"}
        assert Invitation.read(link.pushed["0"].content).address.startswith("127.0.0.1:")
    assert is_simulation(link, None)
    assert not is_simulation(Link({}, kind=""), None)


@pytest.mark.parametrize("address", ["hub", "hub:0", "hub:99999", "https://hub:1", "hub:1/x", ":1"])
def test_a_bad_stream_address_is_refused(address):
    with pytest.raises(UserError, match="stream-address"):
        Settings.parse({"stream-address": address})
