"""Several steps and a rule, run as one rule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from federation.errors import UserError
from strategies.contract import Context, Floats, Rule, State
from strategies.rules.coordinate import mean
from strategies.rules.traits import assumed_attackers


class Chain:
    """Named steps, in order. If the last one still returns a matrix, its rows are averaged."""

    def __init__(self, steps: Sequence[tuple[str, Rule]]) -> None:
        self.steps = tuple(steps)
        needs = {getattr(step, "trusted", None) for _, step in steps}
        self.trusted = next((need for need in ("required", "optional") if need in needs), None)

    def least_clients(self, attackers: int) -> int:
        """The fewest clients with which every step withstands that many attackers."""
        least = 1
        for _, step in reversed(self.steps):
            if hasattr(step, "rows_for"):
                least = step.rows_for(least)
            if hasattr(step, "least_clients"):
                least = max(least, step.least_clients(attackers))
        return least

    def __call__(self, updates: Floats, context: Context, /) -> Floats | None:
        """A finite aggregate. When the steps give none: g₀ if there is one, and otherwise None."""
        result = self._run(np.ascontiguousarray(updates, np.float32), context)
        if result is not None and np.isfinite(result).all():
            return result
        context.accepted = np.zeros(len(updates), np.float32)
        return None if context.trusted is None else context.trusted.update

    def _run(self, rows: Floats, context: Context) -> Floats | None:
        current, by_client = replace(context), True
        for position, (name, step) in enumerate(self.steps):
            prefix = f"{position}."
            current.accepted, current.state = None, _take(context.state, prefix)
            result = step(rows, current)
            context.state.update({prefix + key: value for key, value in current.state.items()})
            if by_client and current.accepted is not None:
                say = np.asarray(current.accepted, np.float32)
                context.accepted = say if context.accepted is None else context.accepted * say
            if result is None:
                return None
            result = _checked(name, result, rows.shape[1], last=position == len(self.steps) - 1)
            if result.ndim == 1:
                return result
            if len(result) != len(rows):
                current, by_client = _regrouped(current, len(result)), False
            rows = result
        return mean(rows, current)


def misplaced(name: str) -> UserError:
    """Refuse a rule that is followed by more steps."""
    return UserError(f"The aggregator {name!r} returns one vector, so it must end the chain.")


def _take(state: State, prefix: str) -> State:
    """Move one step's arrays out of the chain's state."""
    keys = [key for key in state if key.startswith(prefix)]
    return {key.removeprefix(prefix): state.pop(key) for key in keys}


def _checked(name: str, result: Any, width: int, *, last: bool) -> Floats:
    array = np.asarray(result, np.float32, order="C")
    if array.ndim not in (1, 2) or array.shape[-1] != width or not len(array):
        raise UserError(
            f"The aggregator {name!r} returned an array of shape {array.shape}. "
            f"It must return shape ({width},), shape (rows, {width}) or None."
        )
    if array.ndim == 1 and not last:
        raise misplaced(name)
    return array


def _regrouped(context: Context, rows: int) -> Context:
    """The context for rows that no longer stand for one client each."""
    weights = context.weights
    if len(weights) != rows:
        weights = np.full(rows, 1 / rows, np.float32)
    return replace(
        context,
        clients=np.arange(rows),
        weights=weights,
        assumed_attackers=assumed_attackers(context),
        other_blocks={},
    )
