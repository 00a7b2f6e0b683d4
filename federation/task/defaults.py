"""What `auto` means for a task."""

import math
from typing import Any

from federation.errors import UserError
from federation.task import MAX_RESTART_EVERY, TaskSettings
from federation.task.text import MAX_ACTIONS, read_actions, read_sizes, read_task, write_actions
from learning.environments import spaces_of
from learning.spaces import Actions

DEFAULT_EPISODE_LIMIT = 1000
MAX_OBSERVATION_SIZE = 100_000
MAX_ROUND_VALUES = 2**28
"""Observed numbers that one client may have to hold in a round: 1 GiB of them."""

_REINFORCE = {
    "local-work": 4,
    "hidden-sizes": "32",
    "activation": "relu",
    "discount": 0.99,
    "server-optimizer": "adam",
    "learning-rate": 3e-3,
    "learning-rate-halving": 0,
    "fragment-steps": 64,
    "restart-every": 1,
    "local-steps": 1,
    "local-learning-rate": 0.01,
    "gae-lambda": 0.95,
    "entropy-bonus": 0.0,
    "num-server-rounds": 500,
    "evaluate-every": 10,
    "evaluation-episodes": 16,
    "final-episodes": 100,
}
_PPO = _REINFORCE | {
    "local-work": 1,
    "hidden-sizes": "64,64",
    "activation": "tanh",
    "server-optimizer": "natural",
    "learning-rate-halving": 500,
    "restart-every": "auto",
    "local-steps": 2,
    "num-server-rounds": 1000,
    "evaluate-every": 50,
    "evaluation-episodes": 2,
    "final-episodes": 20,
}
_UPRIGHT = {"num-server-rounds": 2000, "learning-rate-halving": 300}
_PPO_BY_TASK: dict[str, dict[str, Any]] = {
    # Long episodes are mostly spent wherever the body has fallen, so it learns to crawl there.
    "HalfCheetah": {
        "restart-every": 1,
        "fragment-steps": 128,
        "discount": 0.98,
        "gae-lambda": 0.9,
        "learning-rate": 4e-3,
        "learning-rate-halving": 300,
    },
    # A gait that can fall takes longer to settle.
    "Hopper": _UPRIGHT,
    "Walker2d": _UPRIGHT,
    # In short fragments few clients see a fall, and no defense lets a few outweigh the rest.
    "InvertedPendulum": {
        "fragment-steps": 500,
        "server-optimizer": "adam",
        "learning-rate-halving": 50,
        "num-server-rounds": 200,
        "evaluate-every": 10,
    },
    # A stroke pays off only hundreds of steps later.
    "Swimmer": {"discount": 0.9995, "gae-lambda": 0.99, "fragment-steps": 256},
}


def resolve(settings: TaskSettings) -> dict[str, Any]:
    """The task's keys as the user set them, or else as suits the task."""
    chosen = {k: v for k, v in settings.model_dump(by_alias=True).items() if v != "auto"}
    size, actions, limit = _inspect(settings)
    family = settings.env.strip().rpartition("-v")[0]
    algorithm = chosen.get("algorithm", "reinforce" if family == "CartPole" else "ppo")
    values: dict[str, Any] = _REINFORCE
    if algorithm == "ppo":
        values = _PPO | _PPO_BY_TASK.get(family, {})
        if settings.server_env == "none":  # The nodes can report only on episodes that end.
            values["restart-every"] = "auto"
    values = {key: chosen.get(key, value) for key, value in values.items()}
    read_sizes(values["hidden-sizes"])
    steps = values["local-work"] * (values["fragment-steps"] if algorithm == "ppo" else limit)
    if steps * size > MAX_ROUND_VALUES:
        raise UserError(
            f"A client would observe up to {steps * size:,} numbers in a round, and the limit is "
            f"{MAX_ROUND_VALUES:,}. Lower local-work, fragment-steps or episode-limit."
        )
    if values["restart-every"] == "auto":
        values["restart-every"] = min(math.ceil(limit / steps), MAX_RESTART_EVERY)
    return values | {
        "algorithm": algorithm,
        "episode-limit": limit,
        "observation-size": size,
        "action-space": chosen.get("action-space", write_actions(actions)),
    }


def _inspect(settings: TaskSettings) -> tuple[int, Actions, int]:
    """The observation size, the actions and the episode limit, from the task or the settings."""
    task, size, text = read_task(settings), settings.observation_size, settings.action_space
    if settings.server_env == "none":
        if size == "auto" or text == "auto":
            raise UserError(
                'With server-env = "none" the server cannot look the spaces up. Set '
                'observation-size, and action-space as in "discrete(n=3)" or '
                '"box(low=-1, high=1, size=6)".'
            )
        return size, read_actions(text), task.limit or DEFAULT_EPISODE_LIMIT

    found = []
    for variant in range(max(map(len, task.dealt.values()), default=1)):
        with task.make(variant) as env:
            found.append(spaces_of(env, task.env))
            limit = (env.spec and env.spec.max_episode_steps) or DEFAULT_EPISODE_LIMIT
    own_size, actions = found[0]
    if len({(numbers, type(space), space.size) for numbers, space in found}) > 1:
        raise UserError(
            "client-env-kwargs gives the clients spaces of different sizes, so they cannot share "
            "a policy. Vary only arguments that leave the spaces alone."
        )
    if own_size > MAX_OBSERVATION_SIZE or actions.size > MAX_ACTIONS:
        raise UserError(
            f"{task.env} has {own_size:,} observed numbers and {actions.size:,} actions, and the "
            f"limits are {MAX_OBSERVATION_SIZE:,} and {MAX_ACTIONS:,}. Wrap it to have fewer."
        )
    given = actions if text == "auto" else read_actions(text)
    if size not in ("auto", own_size) or (type(given), given.size) != (type(actions), actions.size):
        raise UserError(
            f"{task.env} has observation-size = {own_size} and action-space = "
            f'"{write_actions(actions)}", but the settings say otherwise. Set both to "auto".'
        )
    return own_size, given, limit
