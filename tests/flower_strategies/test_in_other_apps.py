"""Our strategies under the stock `Strategy.start()`, with clients that return model weights."""

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Error, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg, FedMedian

from federation.errors import UserError
from federation.grid import PollingGrid
from strategies import FLTG, FedGreed, RobustStrategy, StackelbergProtection
from strategies.rules import AGGREGATORS

START = {
    "weight": np.full((3, 2), 100, np.float32),
    "bias": np.array([100.0, 100.0]),
    "batches": np.array(2**40 + 1),
}
NODES = [2**63 + n for n in range(9)]
BAD = NODES[4]

pytestmark = pytest.mark.usefixtures("inside_flower")


def record(arrays):
    return ArrayRecord(
        {k: v if isinstance(v, Array) else Array(np.asarray(v)) for k, v in arrays.items()}
    )


def trained(arrays, seed, scale=1.0):
    """One step of about `scale` in every weight."""
    rng = np.random.default_rng(seed)
    moved = {key: array.numpy() for key, array in arrays.items()}
    for key in ("weight", "bias"):
        moved[key] += scale * rng.normal(1, 0.1, moved[key].shape)
    return moved | {"batches": moved["batches"] + 5}


class Clients(PollingGrid):
    def __init__(self, misbehave=None):
        self.misbehave = misbehave or (lambda arrays: trained(arrays, BAD))

    def get_node_ids(self):
        return NODES

    push_messages = pull_messages = None

    def send_and_receive(self, messages, *, timeout=None):
        return [self.reply(message) for message in messages]

    def reply(self, message):
        node, arrays = message.metadata.dst_node_id, message.content["arrays"]
        metrics = MetricRecord({"num-examples": 10, "loss": 1e9 if node == BAD else 1.0})
        if message.metadata.message_type == "evaluate":
            return Message(RecordDict({"metrics": metrics}), reply_to=message)
        result = self.misbehave(arrays) if node == BAD else trained(arrays, node)
        if isinstance(result, Error):
            return Message(result, reply_to=message)
        return Message(RecordDict({"arrays": record(result), "metrics": metrics}), reply_to=message)


def start(strategy, misbehave=None, rounds=1):
    result = strategy.start(Clients(misbehave), record(START), num_rounds=rounds)
    return {key: array.numpy() for key, array in result.arrays.items()}, result


@pytest.mark.parametrize(
    "make", [FLTG, FedGreed, RobustStrategy, lambda: StackelbergProtection(FedGreed())]
)
def test_a_poisoned_client_is_defeated_and_the_model_keeps_its_form(make):
    model, result = start(make(), lambda arrays: trained(arrays, 0, scale=-10), rounds=3)
    np.testing.assert_allclose(model["weight"], 103, atol=0.7)
    assert {k: (v.dtype, v.shape) for k, v in model.items()} == {
        k: (v.dtype, v.shape) for k, v in START.items()
    }
    assert model["batches"] == START["batches"]
    assert dict(result.evaluate_metrics_clientapp[3]) == {"loss": 1.0}


@pytest.mark.parametrize(("ours", "flowers"), [("mean", FedAvg), ("median", FedMedian)])
def test_on_clean_replies_we_agree_with_flower(ours, flowers):
    np.testing.assert_allclose(
        start(RobustStrategy(ours))[0]["weight"], start(flowers())[0]["weight"], rtol=1e-6
    )


@pytest.mark.parametrize("name", [n for n in AGGREGATORS if n not in ("clip", "nnm", "bucket")])
def test_every_rule_learns_here(name):
    strategy = RobustStrategy(
        name,
        train_fn=lambda round_, arrays: record(trained(arrays, round_)),
        loss_fn=lambda arrays: float(np.square(arrays["bias"].numpy() - 110).sum()),
    )
    np.testing.assert_allclose(start(strategy, rounds=2)[0]["bias"], 102, atol=0.7)


def test_a_rule_that_needs_the_servers_update_asks_for_it():
    with pytest.raises(UserError, match="train_fn"):
        RobustStrategy("fltrust")


@pytest.mark.parametrize(
    "make", [lambda: RobustStrategy("mean"), lambda: StackelbergProtection(FedAvg())]
)
@pytest.mark.parametrize(
    "misbehave",
    [
        lambda _: START | {"bias": np.array([np.nan, 0])},
        lambda _: START | {"bias": np.array([1e300, 0])},
        lambda _: START | {"bias": np.zeros(3)},
        lambda _: START | {"bias": np.array(["a", "b"])},
        lambda _: START | {"bias": Array("float64", (2,), "numpy.ndarray", b"\x80\x04N.")},
        lambda _: {"weight": START["weight"]},
        lambda _: Error(0, "crashed"),
    ],
)
def test_an_invalid_reply_is_left_out(make, misbehave):
    np.testing.assert_allclose(start(make(), misbehave)[0]["bias"], 101, atol=0.15)


def test_the_costliest_node_is_the_one_protected():
    protection = StackelbergProtection(FLTG(), {BAD: (50, 1, 1)}, defense_share=0.12)
    start(protection)
    assert protection.protected.nonzero()[0].tolist() == [NODES.index(BAD)]
