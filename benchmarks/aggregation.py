"""Each rule against Flower's strategy and ByzFL's aggregator, where they have it.

ByzFL is optional: `pip install --no-deps byzfl`. It runs on numpy and on torch, and the faster
counts. Flower's rules exist only inside strategies, so its time includes reading the replies, and
is set against ours inside `RobustStrategy`, which validates them too. All run on one thread.
"""

import argparse
import logging
import sys
from functools import partial
from importlib import import_module, util

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower
from threadpoolctl import threadpool_limits
from timing import header, row, timed

from federation.grid import instruction
from strategies import RobustStrategy
from strategies.contract import Context, Trusted
from strategies.rules import AGGREGATORS
from strategies.weights import WeightsExchange

MOST_BYTES = 4e9
# Ours iterates to a tolerance, and ByzFL's three times.
OPTIONS = {"geometric-median": {"iterations": 3}}


def flowers(n, f):
    return {
        "mean": flower.FedAvg(),
        "median": flower.FedMedian(),
        "trimmed-mean": flower.FedTrimmedAvg(beta=f / n),
        "krum": flower.Krum(num_malicious_nodes=f),
        "multi-krum": flower.MultiKrum(num_malicious_nodes=f, num_nodes_to_select=n - f),
        "bulyan": flower.Bulyan(num_malicious_nodes=f),
    }


def byzfls(f):
    if not (found := util.find_spec("byzfl")):
        return {}
    sys.modules["byzfl"] = util.module_from_spec(found)  # Its __init__ would need torchvision.
    byzfl = import_module("byzfl.aggregators")
    return {
        "mean": byzfl.Average,
        "median": byzfl.Median,
        "trimmed-mean": lambda: byzfl.TrMean(f),
        "geometric-median": byzfl.GeometricMedian,
        "krum": lambda: byzfl.Krum(f),
        "multi-krum": lambda: byzfl.MultiKrum(f),
        "centered-clip": byzfl.CenteredClipping,
        "clip": byzfl.Clipping,
        "nnm": lambda: byzfl.NNM(f),
        "bucket": lambda: byzfl.Bucketing(2),
    }


def seconds(function, fresh):
    """The median time of a call. Some rules spoil their input, so each call gets a `fresh` one."""
    times = []
    while sum(times) < 1 and len(times) < 31:
        times.append(timed(function, fresh())[1])
    return np.median(times)


class Everyone:
    """A grid and a sampler in one, which asks every node."""

    def __init__(self, count):
        self.nodes = range(1, count + 1)

    def get_node_ids(self):
        return self.nodes

    def configure_train(self, *_):
        return [instruction(RecordDict(), node, "train") for node in self.nodes]


def as_strategy(name, n, f, width):
    everyone = Everyone(n)
    strategy = RobustStrategy(name, assumed_attackers=f, exchange=WeightsExchange(everyone))
    strategy.configure_train(1, ArrayRecord([np.zeros(width, "f")]), ConfigRecord(), everyone)
    return strategy


def compare(n, width):
    rng, f = np.random.default_rng(0), (n - 3) // 4
    updates = rng.standard_normal((n, width), np.float32) + np.float32(0.3)
    updates *= rng.lognormal(0, 0.4, (n, 1)).astype("f")
    own = rng.standard_normal((8, width), np.float32) + np.float32(0.3)
    trusted = Trusted(own, lambda rows: -(rows @ own[0]))
    strategies, aggregators = flowers(n, f), byzfls(f)

    def replies():
        return [
            Message(
                RecordDict({"a": ArrayRecord([update]), "m": MetricRecord({"num-examples": 1})}),
                metadata=Metadata(0, "", node, 0, "", "", 0, 60, "train"),
            )
            for node, update in enumerate(updates, 1)
        ]

    def measure(name, rule):
        rule, options = rule() if isinstance(rule, type) else rule, OPTIONS.get(name, {})
        state, weights = {}, np.full(n, 1 / n, "f")
        given = (np.arange(n), weights, rng, 1, f, trusted, state)
        for _ in range(4 if name == "ward" else 1):  # Compiles, and fills the rule's memory.
            rule(updates, Context(*given), **options)
        ours = seconds(lambda rows: rule(rows, Context(*given), **options), updates.copy)
        against_byzfl = against_flower = ""
        if name == "nnm" and n * updates.nbytes > MOST_BYTES:
            against_byzfl = "It needs n² rows of memory"
        elif make := aggregators.get(name):
            forms = (updates.copy, torch.from_numpy(updates).clone)
            theirs = min(seconds(make(), form) for form in forms)
            against_byzfl = f"{theirs / ours:.1f}×"
        if name in strategies:
            whole = as_strategy(name, n, f, width)
            times = [
                seconds(partial(strategy.aggregate_train, 1), replies)
                for strategy in (whole, strategies[name])
            ]
            against_flower = f"{times[1] / times[0]:.1f}×"
        row(f"`{name}`", f"{1e3 * ours:,.2f}", against_byzfl, against_flower)

    header(f"{n} × {width:,}", "ms", "Against ByzFL", "Against Flower")
    for name, rule in AGGREGATORS.items():
        measure(name, rule)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the small size")
    sizes = [(30, 5000), (300, 100_000)][: 1 if parser.parse_args().quick else 2]
    logging.getLogger("flwr").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for size in sizes:
            compare(*size)


if __name__ == "__main__":
    main()
