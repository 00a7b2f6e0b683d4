"""One round from placement to step, and all that the server carries into the next."""

import statistics
from collections.abc import Iterable, Sequence

import numpy as np
from flwr.app import ConfigRecord, Message
from flwr.serverapp import Grid

from federation.grid import replies
from federation.plugins import load
from federation.seeds import generator
from federation.settings import Settings
from server_app.connection.opening import Connection
from server_app.hosted import HostedExchange, deal, parameters_in, record_of
from server_app.outcome import Outcome
from server_app.own_work import OwnWork
from server_app.red_team import RedTeam
from server_app.roster import Roster
from server_app.run_folder import Snapshot
from strategies import RobustStrategy, StackelbergProtection
from strategies.contract import Floats, Integers, Mask, State
from strategies.guards import GUARDS
from strategies.protection import ALARM
from strategies.rules import chain


def trusted_workers(settings: Settings, roster: Roster) -> int:
    """Units of effort that the server spends in each round on experience of its own."""
    guard = load("guard", settings.guard, GUARDS)
    guarding = settings.placement != "none" and settings.defense_share > 0
    needs = {chain(settings.aggregator).trusted, guarding and getattr(guard, "trusted", None)}
    if settings.server_env == "none" or not any(needs):
        return 0
    work = settings.trusted_share * settings.fraction_train * roster.terms.efforts.sum()
    return max(int(round(work, 6)), int("required" in needs))


class Rounds:
    """The strategies, the red team and the model, wired to one connection."""

    def __init__(
        self,
        settings: Settings,
        roster: Roster,
        connection: Connection,
        secret: bytes,
        *,
        local: bool,
        pinned: Sequence[str] | None,
    ) -> None:
        self._roster, self._nodes = roster, connection.nodes
        # Without a deadline, a local run's result cannot depend on the machine's load.
        self._timeout = None if local else settings.round_timeout
        workers = trusted_workers(settings, roster)
        self.own = OwnWork(settings, secret, workers)
        hosts = deal(roster.terms.efforts, connection.nodes, pinned, workers if local else 0)
        self.exchange = HostedExchange(roster, hosts, self.own, settings, secret)
        assumed = settings.assumed_attackers
        self._strategy = RobustStrategy(
            settings.aggregator,
            assumed_attackers=None if assumed == "auto" else assumed,
            seed=secret,
            exchange=self.exchange,
        )
        self._protection = StackelbergProtection(
            self._strategy, placement=settings.placement, guard=settings.guard, seed=secret
        )
        self._red_team = None
        if settings.attack != "none":
            layout = self.own.learner.layout
            self._red_team = RedTeam(
                connection.grid, settings, self._strategy, layout, secret, self._timeout
            )
        self._grid: Grid = self._red_team or connection.grid
        key = int(generator(settings.seed, "initial model").integers(2**63))
        self.parameters: Floats = self.own.learner.initial(key)
        self._reshuffle(0)

    def play(self, round_: int) -> Outcome:
        """Commit, attack, train, validate, guard, aggregate and step."""
        if (era := self._roster.era(round_)) != self._era:
            self._reshuffle(era)
        protection, red_team = self._protection, self._red_team
        arrays = record_of(self.parameters)
        messages = protection.configure_train(round_, arrays, ConfigRecord(), self._grid)
        if red_team:
            red_team.strike(round_, self._game, protection.protected, self.exchange.asked)
        stepped, _ = protection.aggregate_train(round_, self._send(messages))
        if stepped is not None:
            self.parameters = parameters_in(stepped)
        if red_team:
            protection.feedback = red_team.feedback
        return self._outcome(round_, skipped=stepped is None)

    def _memory(self) -> dict[str, State]:
        """Every dictionary of arrays that outlives a round, by name. They are live, not copies."""
        return {
            "optimizer": self.own.optimizer.state,
            "placement": self._protection.placement_state,
            "guard": self._protection.guard_state,
            "attacker": self._red_team.state if self._red_team else {},
            **{f"rule.{block}": self._strategy.state[block] for block in self.exchange.blocks},
        }

    def snapshot(self) -> Snapshot:
        """What `restore` needs."""
        feedback = self._protection.feedback
        server = {"parameters": self.parameters} | ({} if feedback is None else {"seen": feedback})
        return {"server": server, **self._memory()}

    def restore(self, round_: int, saved: Snapshot) -> None:
        """Go back to the end of `round_`."""
        self._reshuffle(self._roster.era(round_))
        self.parameters = saved["server"]["parameters"]
        self._protection.feedback = saved["server"].get("seen")
        for name, state in self._memory().items():
            state.update(saved.get(name, {}))

    def _reshuffle(self, era: int) -> None:
        self._era, self._game = era, self._roster.game(era)
        self._protection.face(self._game)
        if self._red_team:
            self._red_team.state.clear()

    def _send(self, messages: Iterable[Message]) -> list[Message]:
        sent = self._grid.push_messages(list(messages))
        self.own.trusted()  # While the clients work.
        return list(replies(self._grid, sent, self._timeout))

    def _mask(self, clients: Integers) -> Mask:
        mask = np.zeros(len(self._roster.names), bool)
        mask[clients] = True
        return mask

    def _outcome(self, round_: int, skipped: bool) -> Outcome:
        exchange, verdict = self.exchange, self._strategy.verdict
        assert verdict
        alarms = self._mask(self._protection.alarms)
        replied = self._mask(verdict.updates.clients) | alarms
        attacked = unstopped = np.zeros_like(alarms)
        if self._red_team:
            attacked, unstopped = self._red_team.targets, self._red_team.compromised & ~alarms
        accepted = np.zeros(len(alarms), np.float32)
        accepted[verdict.updates.clients] = 0 if skipped else verdict.accepted
        claims = exchange.returns[~np.isnan(exchange.returns) & ~alarms].tolist()
        return Outcome(
            round=round_,
            asked=exchange.asked,
            replied=replied,
            protected=self._protection.protected,
            attacked=attacked,
            caught=attacked & ~unstopped,
            checked=self._mask(self._protection.checked),
            alarms=alarms,
            accepted=accepted,
            payments=self._roster.terms.payments * (accepted > 0),
            dropped={c: why for c, why in verdict.updates.dropped.items() if why != ALARM},
            impostors=sorted(self._nodes[node] for node in exchange.impostors),
            damage=float(self._game.damage[unstopped].sum()),
            env_steps=int(exchange.steps.sum()),
            server_steps=self.own.steps,
            client_return=statistics.median(claims) if claims else None,
            quorate=exchange.quorate,
            skipped=skipped,
            metrics=verdict.metrics | self.own.metrics,
        )
