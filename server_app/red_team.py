"""The simulated attacker, as a wrapper around the grid.

It flags outgoing orders and rewrites colluders' replies before they are validated, so its ground
truth never reaches a placement, a real guard or an aggregator.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from flwr.app import Message
from flwr.serverapp import Grid

from client_app.attacks import ATTACKS
from client_app.contract import Scene, stage_of
from federation.errors import RunError
from federation.grid import PollingGrid, replies
from federation.messages import MalformedError, Order, Report, unwrap, wrap
from federation.plugins import load
from federation.seeds import Root, generator
from federation.settings import Settings
from game.attackers import ATTACKERS
from game.protection import Game, Turn, observe
from learning.contract import Layout
from strategies.answers import as_mask
from strategies.contract import Floats, Mask, State
from strategies.exchange import Updates
from strategies.guards import GUARDS
from strategies.strategy import RobustStrategy


class RedTeam(PollingGrid):
    """Picks targets from a noisy view of the protection, and compromises them."""

    def __init__(
        self,
        grid: Grid,
        settings: Settings,
        strategy: RobustStrategy,
        layout: Layout,
        secret: Root,
        timeout: float | None,
    ) -> None:
        self._grid, self._strategy, self._layout = grid, strategy, layout
        self._secret, self._timeout, self._intensity = secret, timeout, settings.attack_intensity
        self._attacker = load("attacker", settings.attacker, ATTACKERS)
        self._attack = load("attack", settings.attack, ATTACKS)
        self._modelled = load("guard", settings.guard, GUARDS) is GUARDS["modelled"]
        self.state: State = {}

    def strike(self, round_: int, game: Game, protected: Mask, asked: Mask) -> None:
        """Choose this round's `targets`, and of those the `compromised`."""
        self._round, self._rng = round_, generator(self._secret, "red team", round_)
        # These are drawn first so that all placements and attackers meet the same luck.
        coins = self._rng.random(len(protected))
        signal = observe(protected, game.accuracy, self._rng)
        chosen = self._attacker(game, signal, Turn(round_, self._rng, self.state))
        self.targets = as_mask("attacker", chosen, len(protected)) & asked
        blocked = protected & (coins < game.strength) & self._modelled
        self.compromised = self.targets & ~blocked
        self.feedback = observe(self.targets, game.accuracy, self._rng)
        relative = game.damage / (game.damage.mean() or 1.0)
        self._strengths = np.where(self.compromised, self._intensity * relative, np.nan)

    def get_node_ids(self) -> Iterable[int]:
        return self._grid.get_node_ids()

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        messages = list(messages)
        if stage_of(self._attack) != "collusion":
            for message in messages:
                order = Order.decode(unwrap(message))
                flagged = replace(order, strengths=self._strengths[order.clients])
                message.content = wrap(flagged.encode())
        return self._grid.push_messages(messages)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        if stage_of(self._attack) != "collusion" or not self.compromised.any():
            return self._grid.pull_messages(message_ids)
        gathered = list(replies(self._grid, message_ids, self._timeout))
        updates = self._strategy.exchange.read(gathered)
        if self.compromised[updates.clients].any():
            forged = self._forge(updates)
            for reply in gathered:
                self._rewrite(reply, updates, forged)
        return gathered

    def _forge(self, updates: Updates) -> Floats:
        """The update that all colluders send."""
        colluding = self.compromised[updates.clients]

        def aggregate(candidate: Floats) -> Floats:
            values = np.where(colluding[:, None], np.asarray(candidate, np.float32), updates.values)
            result = self._strategy.preview(self._round, replace(updates, values=values))
            return np.zeros_like(values[0]) if result is None else result

        layout = self._layout
        scene = Scene(
            self._intensity, layout.tensors, layout.blocks, self._rng, self._round, aggregate
        )
        # With everybody compromised, the colluders' own true updates stand in for honest ones.
        forged = self._attack(updates.values[~colluding | colluding.all()], scene)
        if np.shape(forged) != (layout.size,):
            raise RunError(f"The attack returned shape {np.shape(forged)}, not ({layout.size},).")
        return np.asarray(forged, np.float32)

    def _rewrite(self, reply: Message, usable: Updates, forged: Floats) -> None:
        if reply.has_error():
            return
        try:
            report = Report.decode(unwrap(reply))
        except MalformedError:
            return
        rows = np.isin(report.clients, usable.clients[self.compromised[usable.clients]])
        if rows.any() and report.updates.shape == (len(rows), len(forged)):
            updates = np.where(rows[:, None], forged, report.updates)
            reply.content = wrap(replace(report, updates=updates).encode())
