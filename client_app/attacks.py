"""What a compromised client does, by name.

The first three are section 3.2 of FRL-CDPS. Colluders know μ and σ, the coordinate mean and
deviation of the honest updates, and all send the same update.
"""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from client_app.contract import Attack, Scene, stage
from federation.errors import UserError
from learning.contract import Floats, Play
from strategies.rules.geometry import (
    distances,
    middle,
    norms,
    squared_distances,
    unit,
)

Scale = Annotated[float, Field(ge=0, le=1e9)]

_COARSE_SCALES = (0.5, 1.0, 2.5, 100.0)
_REFINEMENTS = (0.7, 1.4, 1.9)


def gradient_noise(update: Floats, scene: Scene) -> Floats:
    """Add uniform noise of up to strength × (max − min), taken tensor by tensor."""
    noise = 2 * scene.rng.random(len(update), np.float32) - 1
    for tensor in scene.tensors.values():
        noise[tensor] *= scene.strength * (update[tensor].max() - update[tensor].min())
    return update + noise


@stage("actions")
def action_flip(scene: Scene) -> Play:
    """Play the action that the policy likes least."""
    return Play.FLIP


@stage("rewards")
def reward_poison(rewards: Floats, scene: Scene) -> Floats:
    """Learn from −strength × |reward|."""
    return np.float32(-scene.strength) * np.abs(rewards)


def sign_flip(update: Floats, scene: Scene, *, scale: Scale = 2.5) -> Floats:
    """Send −scale × the honest update."""
    return np.float32(-scale) * update


def zero(update: Floats, scene: Scene) -> Floats:
    """Send zeros, as a free rider would."""
    return np.zeros_like(update)


@stage("actions")
def random_action(scene: Scene) -> Play:
    """Learn from uniformly random play."""
    return Play.RANDOM


@stage("collusion")
def alie(
    honest: Floats, scene: Scene, *, z: Annotated[float, Field(ge=-1e9, le=1e9)] = 1.5
) -> Floats:
    """A little is enough: μ + zσ."""
    center, spread = _moments(honest)
    return center + np.float32(z) * spread


@stage("collusion")
def ipm(honest: Floats, scene: Scene, *, epsilon: Scale = 4.0) -> Floats:
    """Inner-product manipulation: −εμ."""
    return np.float32(-epsilon) * honest.mean(axis=0)


@stage("collusion")
def min_max(honest: Floats, scene: Scene) -> Floats:
    """μ − γσ, with the largest γ that stays within the honest updates' diameter of them all."""

    def forge(rows: Floats) -> Floats:
        center, spread = _moments(rows)
        offsets, direction = rows - center, unit(spread)
        # ‖offset + γ·direction‖² = diameter² is a quadratic in γ for each honest update.
        along = (offsets @ direction).astype(np.float64)
        room = np.maximum(squared_distances(offsets).max() - distances(rows, center) ** 2, 0)
        return center - np.float32((np.sqrt(along**2 + room) - along).min()) * direction

    return _by_block(forge, honest, scene)


@stage("collusion")
def norm_matched(honest: Floats, scene: Scene) -> Floats:
    """−μ at the median honest norm."""
    return _by_block(lambda rows: -_typical(rows.mean(axis=0), rows), honest, scene)


@stage("collusion")
def adaptive(honest: Floats, scene: Scene) -> Floats:
    """Probe the deployed rule for the update that turns its aggregate furthest from μ.

    It tries steps from zero along −μ, and from μ along σ and −sign μ, each at four multiples of
    the median honest norm, and then three more multiples around the best.
    """
    aggregate = scene.aggregate
    if aggregate is None:
        raise UserError("The attack 'adaptive' probes the server's rule, so it runs on the server.")
    center = honest.mean(axis=0)
    rays = [
        (np.zeros_like(center), norm_matched(honest, scene)),
        (center, _by_block(lambda rows: _typical(rows.std(axis=0), rows), honest, scene)),
        (center, _by_block(lambda rows: _typical(-np.sign(rows.mean(0)), rows), honest, scene)),
    ]

    def forge(ray: int, scale: float) -> Floats:
        origin, step = rays[ray]
        return origin + np.float32(scale) * step

    def probe(ray: int, scale: float) -> tuple[float, int, float]:
        result = aggregate(forge(ray, scale))
        agreement = sum(float(unit(result[b]) @ unit(center[b])) for b in scene.blocks.values())
        return agreement, ray, scale

    best = min(probe(ray, scale) for ray in range(len(rays)) for scale in _COARSE_SCALES)
    best = min(best, *(probe(best[1], best[2] * factor) for factor in _REFINEMENTS))
    return forge(best[1], best[2])


def _moments(honest: Floats) -> tuple[Floats, Floats]:
    return honest.mean(axis=0), honest.std(axis=0)


def _typical(direction: Floats, honest: Floats) -> Floats:
    """`direction` at the median honest norm."""
    return np.float32(middle(norms(honest))) * unit(direction)


def _by_block(forge: Callable[[Floats], Floats], honest: Floats, scene: Scene) -> Floats:
    """Forge each block alone, as each is defended alone."""
    update = np.zeros(honest.shape[1], np.float32)
    for block in scene.blocks.values():
        update[block] = forge(np.ascontiguousarray(honest[:, block]))
    return update


ATTACKS: dict[str, Attack] = {
    "gradient-noise": gradient_noise,
    "action-flip": action_flip,
    "reward-poison": reward_poison,
    "sign-flip": sign_flip,
    "zero": zero,
    "random-action": random_action,
    "alie": alie,
    "ipm": ipm,
    "min-max": min_max,
    "norm-matched": norm_matched,
    "adaptive": adaptive,
}
