"""The loop over rounds: play, evaluate, record and checkpoint, from any checkpoint to the end."""

import math
import time
from typing import Any

from federation.errors import RunError
from federation.settings import Settings
from server_app.ledger import Ledger
from server_app.patience import Patience
from server_app.progress import Display
from server_app.records import Records
from server_app.rounds import Rounds
from server_app.run_folder import BEST_POLICY, POLICY, RunFolder

_SECONDS_BETWEEN_CHECKPOINTS = 2.0


class Training:
    """One process's share of a run."""

    def __init__(
        self, settings: Settings, folder: RunFolder, rounds: Rounds, started: float
    ) -> None:
        self._settings, self._folder, self._rounds = settings, folder, rounds
        self._ledger = Ledger(settings.num_clients)
        self._counted_until = started
        if saved := folder.checkpoint():
            self._ledger.state |= saved["ledger"]
            rounds.restore(int(self._ledger["rounds"]), saved)

    def run(self, patience: Patience, display: Display) -> float | None:
        """Play the remaining rounds and save the policies. Returns the final return."""
        settings, ledger = self._settings, self._ledger
        done, last = int(ledger["rounds"]), int(settings.num_server_rounds)
        period = self._rounds.own.learner.period
        with Records(self._folder, done, settings.tensorboard) as records:
            display.start(done)
            for round_ in range(done + 1, last + 1):
                outcome = self._rounds.play(round_)
                ledger.enter(outcome)
                evaluation = self._evaluate(round_)
                row = outcome.row(evaluation, int(ledger["env_steps"]))
                records.add(row, outcome.events(self._rounds.exchange.names))
                display.show(row, ledger.latest_return())
                due = time.monotonic() - self._counted_until > _SECONDS_BETWEEN_CHECKPOINTS
                if patience.lost_quorum(outcome):
                    display.say(f"Round {round_} is below quorum. Waiting for nodes to return.")
                    self._checkpoint(records)
                elif outcome.quorate and (due or round_ == last) and round_ % period == 0:
                    # Only here do clients hold no episode, so only from here is resuming exact.
                    self._checkpoint(records)
                patience.after(outcome)
            records.sync()
        patience.finish(int(ledger["skipped"]), last)
        self._save_policies()
        return self._final_return()

    def summary(self, final_return: float | None, nodes: list[str]) -> dict[str, Any]:
        """The totals, with the clock stopped now."""
        self._count_time()
        return self._ledger.summary(final_return, self._rounds.exchange.names, nodes)

    def _evaluate(self, round_: int) -> float | None:
        if round_ % int(self._settings.evaluate_every):
            return None
        value = self._measure(round_, int(self._settings.evaluation_episodes))
        if value is not None:
            self._ledger.enter_evaluation(value, self._rounds.parameters)
        return value

    def _final_return(self) -> float | None:
        value = self._measure(0, int(self._settings.final_episodes))
        return self._ledger.latest_return() if value is None else value

    def _measure(self, address: int, episodes: int) -> float | None:
        if self._settings.server_env == "none":
            return self._ledger.claimed_return()
        value = self._rounds.own.evaluate(self._rounds.parameters, address, episodes)
        if not math.isfinite(value):
            raise RunError(f"An episode on the server returned {value}. Check the task's rewards.")
        return value

    def _count_time(self) -> None:
        now = time.monotonic()
        self._ledger.add(seconds=now - self._counted_until)
        self._counted_until = now

    def _checkpoint(self, records: Records) -> None:
        self._count_time()
        records.sync()
        self._folder.write_checkpoint({"ledger": self._ledger.state, **self._rounds.snapshot()})
        self._save_policies()

    def _save_policies(self) -> None:
        layout, parameters = self._rounds.own.learner.layout, self._rounds.parameters
        self._folder.write_policy(POLICY, parameters, layout)
        best = self._ledger.state.get("best_parameters", parameters)
        self._folder.write_policy(BEST_POLICY, best, layout)
