"""Checks on what a placement, an attacker or a guard answers, since each may be a user's."""

import numpy as np

from federation.errors import RunError
from game.arrays import Mask
from game.protection import Game


def as_mask(kind: str, answer: object, size: int) -> Mask:
    """The answer as one flag per client."""
    mask = np.asarray(answer)
    if mask.shape != (size,) or mask.dtype != bool:
        raise RunError(
            f"The {kind} returned {mask.dtype} values of shape {mask.shape}. "
            f"It must return {size} booleans, one per client."
        )
    return mask


def affordable(answer: object, game: Game, most: float) -> Mask:
    """A placement's answer as a set that costs at `most` the budget with room for rounding."""
    protected = as_mask("placement", answer, game.size)
    cost = game.defense_cost[protected].sum()
    if cost > most:
        raise RunError(
            f"The placement spends {cost:g} of a defense budget of {game.defense_budget:g}. "
            "It must stay within game.defense_budget."
        )
    return protected
