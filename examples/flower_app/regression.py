"""An ordinary Flower app that fits a line. One client is poisoned, and FedGreed defeats it."""

import numpy as np
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from strategies import FedGreed, StackelbergProtection

SLOPES, INTERCEPT = np.array([2.0, -1.0, 0.5]), 3.0
CLIENTS, EXAMPLES = 5, 200

client = ClientApp()
server = ServerApp()


@client.train()
def train(message: Message, context: Context) -> Message:
    """One gradient step on this client's data. Client 0 goes ten times as far the wrong way."""
    partition = int(context.node_config["partition-id"])
    slopes, intercept = message.content.array_records["arrays"].to_numpy_ndarrays()
    inputs = np.random.default_rng(partition).standard_normal((EXAMPLES, len(SLOPES)))
    errors = inputs @ (slopes - SLOPES) + intercept - INTERCEPT
    rate = -5.0 if partition == 0 else 0.5
    arrays = model(slopes - rate * errors @ inputs / EXAMPLES, intercept - rate * errors.mean())
    metrics = MetricRecord({"num-examples": EXAMPLES})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    """Train twice, changing nothing but the strategy."""
    sampling = {"min_available_nodes": CLIENTS, "min_train_nodes": CLIENTS, "fraction_evaluate": 0}
    for name, strategy in (
        ("FedAvg", FedAvg(**sampling)),
        ("FedGreed", StackelbergProtection(FedGreed(**sampling))),
    ):
        result = strategy.start(grid, model(np.zeros(len(SLOPES)), np.zeros(1)), num_rounds=8)
        slopes, _ = result.arrays.to_numpy_ndarrays()
        print(f"{name}: the slopes are off by {np.linalg.norm(slopes - SLOPES):.3f}", flush=True)


def model(slopes: np.ndarray, intercept: np.ndarray) -> ArrayRecord:
    return ArrayRecord({"slopes": Array(slopes), "intercept": Array(intercept)})
