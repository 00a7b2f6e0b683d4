"""What the server should pay, in the stationary game with quadratic costs."""

from dataclasses import dataclass

import numpy as np

from game.arrays import Floats
from game.effort import EffortGame, Workers
from game.equilibrium import equilibrium, stationary_efforts, thresholds

MARGIN = 0.01
"""How far a named factor lies from its threshold."""

_CLEARANCE = 1e-6


@dataclass(frozen=True)
class Contract:
    """A reward factor and its equilibrium. The arrays are per client and round."""

    factor: float
    efforts: Floats
    payments: Floats
    profits: Floats
    deviation_gain: float
    unique: bool


def contract(
    weight: Floats, cost_rate: Floats, min_effort: Floats, max_effort: Floats, factor: float | str
) -> Contract:
    """The equilibrium at `factor`: a number, or one of the names in `named_factors`."""
    workers = Workers(weight, cost_rate, min_effort, max_effort)
    if isinstance(factor, str):
        if factor not in (places := named_factors(workers)):
            raise ValueError(f"The reward factor is a number or one of: {', '.join(places)}.")
        factor = places[factor]
    game = EffortGame(workers, float(factor))
    found = equilibrium(game)
    return Contract(
        factor=game.factor,
        efforts=found.efforts[:, 0],
        payments=game.payments(found.efforts),
        profits=game.payoffs(found.efforts),
        deviation_gain=found.deviation_gain,
        unique=bool(found.unique),
    )


def named_factors(workers: Workers) -> dict[str, float]:
    """The authors' four cases. `auto` is the one they recommend, just above the jump."""
    marks = thresholds(workers)
    middle = min(max(marks.critical, marks.activation), marks.saturation)
    return {
        "auto": middle * (1 + MARGIN),
        "below-activation": marks.activation * (1 - MARGIN),
        "below-jump": middle * (1 - MARGIN),
        "above-jump": middle * (1 + MARGIN),
        "above-saturation": marks.saturation * (1 + MARGIN),
    }


def response(workers: Workers, factor: float) -> tuple[float, float]:
    """Mean effort s̄ and the total payment a round, at the equilibrium of this factor."""
    efforts = stationary_efforts(workers, factor)
    mean = float(workers.weight @ efforts)
    return mean, factor * mean * float(efforts.sum())


def response_curve(workers: Workers, factors: Floats) -> Floats:
    """`response` at each factor, shaped (2, factors)."""
    return np.array([response(workers, factor) for factor in factors]).T


def factor_within(workers: Workers, budget: float) -> float:
    """The factor that buys the most effort for at most `budget` a round.

    Effort and payment both rise with the factor, and nothing is gained above saturation.
    """
    if not 0 <= budget < np.inf:
        raise ValueError(f"The payment budget must be finite and at least 0, not {budget}.")
    marks = thresholds(workers)
    low, high = 0.0, marks.saturation * (1 + _CLEARANCE)
    if response(workers, high)[1] <= budget:
        return high
    for _ in range(100):
        middle = (low + high) / 2
        if response(workers, middle)[1] * (1 + 1e-12) <= budget:
            low = middle
        else:
            high = middle
    # A budget that ends inside the jump must stay clear of it, also when the factor is retyped.
    if marks.jump is not None and abs(low / marks.jump - 1) < 1e-9:
        return marks.jump * (1 - _CLEARANCE)
    return low
