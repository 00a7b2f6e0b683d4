"""How every rollout path turns the policy's outputs into actions, for honest play and attacks.

Arrays are (outputs, lanes): a lane is one episode in progress. Its draw is addressed by its key
and its clock, the number of steps that it has taken under that key.
"""

import math

import numpy as np

from compiled import kernel
from learning.arithmetic import normal, uniform
from learning.contract import Floats, Integers, Keys, Play

_SAMPLE, _GREEDY, _FLIP, _RANDOM = map(int, (Play.SAMPLE, Play.GREEDY, Play.FLIP, Play.RANDOM))


@kernel
def choose_discrete(
    logits: Floats, plays: Integers, keys: Keys, clocks: Integers, actions: Floats
) -> None:
    """Write an index for each lane. `FLIP` takes the least likely one. Overwrites `logits`."""
    size = len(logits)
    for lane in range(len(plays)):
        play, best = plays[lane], 0
        sign = np.float32(-1 if play == _FLIP else 1)
        for index in range(1, size):
            best = index if sign * logits[index, lane] > sign * logits[best, lane] else best
        if play in (_SAMPLE, _RANDOM):
            top, total = logits[best, lane], np.float32(0)
            for index in range(size):
                total += math.exp(logits[index, lane] - top) if play == _SAMPLE else np.float32(1)
                logits[index, lane] = total
            threshold, best = uniform(keys[lane], clocks[lane]) * total, 0
            for index in range(size - 1):
                best += logits[index, lane] <= threshold
        actions[lane, 0] = best


@kernel
def choose_continuous(
    means: Floats, spread: Floats, plays: Integers, keys: Keys, clocks: Integers, actions: Floats
) -> None:
    """Write a vector for each lane. `FLIP` takes the bound farthest from the mean."""
    size = len(means)
    for lane in range(len(plays)):
        for index in range(size):
            mean, counter = means[index, lane], clocks[lane] * size + index
            if plays[lane] == _SAMPLE:
                actions[lane, index] = mean + spread[index] * normal(keys[lane], counter)
            elif plays[lane] == _GREEDY:
                actions[lane, index] = mean
            elif plays[lane] == _FLIP:
                actions[lane, index] = -1 if mean > 0 else 1
            else:
                actions[lane, index] = 2 * uniform(keys[lane], counter) - 1


@kernel
def to_commands(actions: Floats, center: Floats, radius: Floats, bounds: np.ndarray) -> np.ndarray:
    """Actions in the environment's units, within each lane's own (low, high), and never NaN."""
    commands = np.empty(actions.shape, bounds.dtype)
    for lane in range(len(actions)):
        for index in range(len(center)):
            action = actions[lane, index]
            command = center[index] + (radius[index] * action if math.isfinite(action) else 0)
            commands[lane, index] = min(
                max(command, bounds[lane, 0, index]), bounds[lane, 1, index]
            )
    return commands
