"""Flower strategies that aggregate with a robust rule."""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from logging import INFO, getLogger
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Strategy

from federation.errors import RunError, UserError
from federation.seeds import Root, generator
from strategies.contract import LARGEST_VALUE, Context, Floats, State, Trusted
from strategies.exchange import Exchange, Updates
from strategies.rules import chain
from strategies.weights import LossFn, TrainFn, WeightsExchange


@dataclass(frozen=True)
class Verdict:
    """What a rule made of a round."""

    updates: Updates
    aggregate: Floats | None
    """None when the step is skipped."""
    accepted: Floats
    """Each usable update's say, from 0 to 1."""
    metrics: dict[str, float] = field(default_factory=dict)


class RobustStrategy(Strategy):
    """Validates each reply alone, and aggregates the updates with a rule or a chain of steps.

    Args:
        aggregator: A name, a chain such as `"clip | median"`, or `module:attribute`.
        assumed_attackers: f for rules that need it. By default the rule chooses.
        train_fn: Trains the given arrays on the server's own data, for rules that need g₀.
        loss_fn: The loss of the given arrays on the server's own data, for rules that need one.
        seed: Root of the strategy's randomness. By default a fresh secret.
        exchange: Replaces the ordinary layout of one client per node that returns weights.
        sampling: Flower's `FedAvg` options, such as `fraction_train` and `min_available_nodes`.
    """

    def __init__(
        self,
        aggregator: str = "ward",
        *,
        assumed_attackers: int | None = None,
        train_fn: TrainFn | None = None,
        loss_fn: LossFn | None = None,
        seed: Root | None = None,
        exchange: Exchange | None = None,
        **sampling: Any,
    ) -> None:
        self.aggregator, self.rule = aggregator, chain(aggregator)
        if self.rule.trusted == "required" and not (train_fn or exchange):
            raise UserError(f"{aggregator!r} needs the server's own update. Pass train_fn.")
        self.assumed_attackers = assumed_attackers
        self.seed = secrets.token_bytes() if seed is None else seed
        self._sampler = FedAvg(**sampling)
        self.exchange: Exchange = exchange or WeightsExchange(self._sampler, train_fn, loss_fn)
        self.state: dict[str, State] = defaultdict(dict)
        """What the rule remembers, by block."""
        self.verdict: Verdict | None = None
        """Of the latest round."""

    def summary(self) -> None:
        getLogger("flwr").log(INFO, "\t└──> Aggregator: %s", self.aggregator)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self.exchange.messages(server_round, arrays, config, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        return self.aggregate_updates(server_round, self.exchange.read(replies))

    def aggregate_updates(
        self, server_round: int, updates: Updates
    ) -> tuple[ArrayRecord | None, MetricRecord]:
        """`aggregate_train` for replies that are read already."""
        self.verdict = verdict = self._judge(server_round, updates, self.state)
        arrays = None if verdict.aggregate is None else self.exchange.apply(verdict.aggregate)
        counts = {"num-valid": len(updates.clients), "num-dropped": len(updates.dropped)}
        return arrays, MetricRecord({**verdict.metrics, **counts})

    def preview(self, server_round: int, updates: Updates) -> Floats | None:
        """The aggregate that these updates would give, leaving no trace."""
        return self._judge(server_round, updates, deepcopy(self.state)).aggregate

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self._sampler.configure_evaluate(server_round, arrays, config, grid)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """The median of each number that most clients report, so that a few cannot set it."""
        reports = [
            {k: v for record in reply.content.metric_records.values() for k, v in record.items()}
            for reply in replies
            if not reply.has_error()
        ]
        medians = MetricRecord()
        for key in sorted({key for report in reports for key in report} - {"num-examples"}):
            values = [report.get(key) for report in reports]
            usable = [v for v in values if isinstance(v, int | float) and abs(v) <= LARGEST_VALUE]
            if 2 * len(usable) > len(reports):
                medians[key] = float(np.median(usable))
        return medians or None

    def _judge(self, server_round: int, updates: Updates, state: dict[str, State]) -> Verdict:
        """Apply the rule to each block, last to first. The first one decides who is accepted."""
        nobody = Verdict(updates, None, np.zeros(len(updates.clients), np.float32))
        weights = self.exchange.weights(updates.clients)
        if not weights.sum() > 0:
            return nobody
        trusted = self.exchange.trusted() if self.rule.trusted else None
        aggregate = np.zeros(updates.values.shape[1], np.float32)
        accepted: dict[str, Floats] = {}
        metrics: dict[str, float] = {}
        for index, (name, block) in reversed(list(enumerate(self.exchange.blocks.items()))):
            context = Context(
                clients=updates.clients,
                weights=weights / weights.sum(),
                rng=generator(self.seed, f"rule/{name}", server_round),
                round=server_round,
                assumed_attackers=self.assumed_attackers,
                trusted=trusted and _restricted(trusted, block),
                state=state[name],
                other_blocks=accepted,
            )
            part = self._checked(self.rule(updates.values[:, block], context), aggregate[block])
            if part is not None:
                aggregate[block] = part
            elif index == 0:
                return nobody
            say = np.ones_like(weights) if context.accepted is None else context.accepted
            accepted[name] = np.asarray(say, np.float32)
            prefix = f"{name}/" if index else ""
            metrics |= {prefix + key: float(value) for key, value in context.metrics.items()}
        return Verdict(updates, aggregate, accepted[name], metrics)

    def _checked(self, part: Floats | None, like: Floats) -> Floats | None:
        if part is not None and np.shape(part) != like.shape:
            raise RunError(
                f"The aggregator {self.aggregator!r} returned shape {np.shape(part)}. "
                f"It must return {like.shape}, one value per column of the updates."
            )
        # A rule may lengthen an update, for instance to a reference's norm.
        usable = part is not None and np.abs(part).max(initial=0) <= 1000 * LARGEST_VALUE
        return part if usable else None


def _restricted(trusted: Trusted, block: slice) -> Trusted:
    """The server's experience as one block sees it."""
    loss = partial(_block_loss, trusted, block) if trusted.loss else None
    return Trusted(trusted.updates[:, block], loss)


def _block_loss(trusted: Trusted, block: slice, candidates: Floats) -> Floats:
    assert trusted.loss
    whole = np.zeros((len(candidates), trusted.updates.shape[1]), np.float32)
    whole[:, block] = candidates
    return trusted.loss(whole)


class FLTG(RobustStrategy):
    """Weights each update by its cosine to the coordinate median, at the median's length."""

    def __init__(self, **options: Any) -> None:
        super().__init__("fltg", **options)


class FedGreed(RobustStrategy):
    """Averages the share `keep` of the updates that lie nearest to the coordinate median."""

    def __init__(self, keep: float | None = None, **options: Any) -> None:
        super().__init__("fedgreed" if keep is None else f"fedgreed(keep={keep})", **options)
