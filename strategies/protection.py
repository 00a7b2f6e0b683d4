"""The strategy that spends a defense budget: a placement picks clients, a guard checks them."""

import secrets
from collections.abc import Iterable, Mapping
from logging import INFO, getLogger

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from federation.plugins import load
from federation.seeds import Root, generator
from game.placements import PLACEMENTS
from game.protection import Game, Turn
from strategies.answers import affordable, as_mask
from strategies.contract import Guard, Inspection, Integers, Mask, State
from strategies.exchange import Exchange, Updates
from strategies.guards import GUARDS
from strategies.strategy import RobustStrategy
from strategies.weights import WeightsExchange

ALARM = "alarm"

_UNMEASURED_STRENGTH = 0.8


def strength_of(guard: Guard) -> float:
    """δ: the guard's measured rate of stopping attacks."""
    return float(getattr(guard, "strength", _UNMEASURED_STRENGTH))


class StackelbergProtection(Strategy):
    """Wraps any strategy, and keeps invalid replies and those that raise an alarm away from it.

    Args:
        strategy: The strategy that samples and aggregates.
        stakes: (damage, defense cost, attack cost) by node id. A node left out has (1, 1, 1).
        placement: How to pick whom to protect, by name or as `module:attribute`.
        guard: What protection does, by name or as `module:attribute`.
        defense_share: The defense budget, as a share of the total defense cost.
        attack_share: The attacker's budget, likewise.
        accuracy: q, the chance that the attacker sees a client's protection correctly.
        seed: Root of the draws, which clients must not know. By default a fresh secret.
    """

    def __init__(
        self,
        strategy: Strategy,
        stakes: Mapping[int, tuple[float, float, float]] | None = None,
        *,
        placement: str = "stackelberg-mixed",
        guard: str = "screen",
        defense_share: float = 0.3,
        attack_share: float = 0.3,
        accuracy: float = 0.8,
        seed: Root | None = None,
    ) -> None:
        self.strategy = strategy
        self.placement = load("placement", placement, PLACEMENTS)
        self.guard = load("guard", guard, GUARDS)
        self.seed = secrets.token_bytes() if seed is None else seed
        self._description = f"placement {placement}, guard {guard}"
        self._stakes = {str(node): row for node, row in (stakes or {}).items()}
        self._terms = {
            "defense_share": defense_share,
            "attack_share": attack_share,
            "accuracy": accuracy,
            "strength": strength_of(self.guard),
        }
        self.exchange: Exchange = (
            strategy.exchange if isinstance(strategy, RobustStrategy) else WeightsExchange(strategy)
        )
        self.game: Game | None = None
        self.placement_state: State = {}
        self.guard_state: State = {}
        self.feedback: Mask | None = None
        """For bandit placements: who seemed attacked last round. By default, the alarms."""
        self.protected: Mask = np.zeros(0, bool)
        """By client id, in the current round."""
        self.checked: Integers = np.zeros(0, np.int64)
        self.alarms: Integers = np.zeros(0, np.int64)

    def face(self, game: Game) -> None:
        """Play `game` from now on, and forget what the placement learned about the last one."""
        self.game, self.feedback = game, None
        self.placement_state.clear()

    def summary(self) -> None:
        getLogger("flwr").log(INFO, "\t├──> Protection: %s", self._description)
        self.strategy.summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = self.exchange.messages(server_round, arrays, config, grid)
        names = self.exchange.names
        if not names:
            return messages
        if self.game is None or len(self.game.damage) != len(names):
            stakes = np.array([self._stakes.get(name, (1, 1, 1)) for name in names], float)
            self.face(Game.from_shares(*stakes.T.copy(), **self._terms))
        rng = generator(self.seed, "placement", server_round)
        turn = Turn(server_round, rng, self.placement_state, self.feedback)
        assert self.game
        most = self.game.defense_budget * (1 + 1e-6)
        self.protected = affordable(self.placement(self.game, turn), self.game, most)
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        replies = list(replies)
        updates = self._inspect(server_round, self.exchange.read(replies))
        if isinstance(self.strategy, RobustStrategy):
            return self.strategy.aggregate_updates(server_round, updates)
        passed = {self.exchange.names[client] for client in updates.clients}
        return self.strategy.aggregate_train(
            server_round, [reply for reply in replies if str(reply.metadata.src_node_id) in passed]
        )

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self.strategy.configure_evaluate(server_round, arrays, config, grid)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        return self.strategy.aggregate_evaluate(server_round, replies)

    def _inspect(self, server_round: int, updates: Updates) -> Updates:
        """The updates that pass the guard."""
        protected = self.protected[updates.clients]
        alarms = np.zeros_like(protected)
        if protected.any():
            inspection = Inspection(
                clients=updates.clients,
                protected=protected,
                names=[self.exchange.names[client] for client in updates.clients.tolist()],
                blocks=self.exchange.blocks,
                rng=generator(self.seed, "guard", server_round),
                round=server_round,
                efforts=self.exchange.efforts(updates.clients),
                trusted=self.exchange.trusted() if getattr(self.guard, "trusted", None) else None,
                replay=self.exchange.replay,
                state=self.guard_state,
            )
            raised = as_mask("guard", self.guard(updates.values, inspection), len(protected))
            alarms = raised & protected
        self.checked, self.alarms = updates.clients[protected], updates.clients[alarms]
        self.feedback = np.zeros_like(self.protected)
        self.feedback[self.alarms] = True
        return updates.without(alarms, ALARM)
