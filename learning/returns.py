"""Credit assignment over the steps of an `Experience`."""

import math

import numpy as np

from compiled import kernel
from learning.contract import Floats
from learning.experience import CUT, GOES_ON, Ends


@kernel
def normalized_returns(rewards: Floats, ends: Ends, discount: float, standardize: bool) -> Floats:
    """Gₜ = rₜ + γGₜ₊₁, less its mean over the episode, and if asked, over its deviation."""
    returns, stop = np.empty_like(rewards), len(rewards)
    future = total = squares = 0.0
    for t in range(len(rewards) - 1, -1, -1):
        future = rewards[t] + discount * future
        returns[t], total, squares = future, total + future, squares + future * future
        if t == 0 or ends[t - 1] != GOES_ON:
            episode = returns[t:stop]
            mean = total / len(episode)
            deviation = math.sqrt(max(squares / len(episode) - mean * mean, 0))
            scale = 1 / (deviation + 1e-6 * abs(mean) + 1e-30) if standardize else 1.0
            for i in range(len(episode)):
                episode[i] = (episode[i] - mean) * scale
            future, total, squares, stop = 0.0, 0.0, 0.0, t
    return returns


@kernel
def generalized_advantages(
    rewards: Floats, ends: Ends, values: Floats, cut_values: Floats, discount: float, decay: float
) -> Floats:
    """Aₜ = δₜ + γλAₜ₊₁ with δₜ = rₜ + γVₜ₊₁ − Vₜ (Schulman et al., arXiv 1506.02438).

    After a termination V is 0. After a cut it is the next of `cut_values`.
    """
    advantages, cut = np.empty_like(rewards), len(cut_values)
    advantage = following = 0.0
    for t in range(len(rewards) - 1, -1, -1):
        if ends[t] != GOES_ON:
            cut -= ends[t] == CUT
            advantage, following = 0.0, cut_values[cut] if ends[t] == CUT else 0.0
        advantage = rewards[t] + discount * (following + decay * advantage) - values[t]
        advantages[t], following = advantage, values[t]
    return advantages
