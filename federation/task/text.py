"""Reading and writing the task's settings that hold structure in a string."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from federation import plugins
from federation.errors import UserError
from federation.task import TaskSettings
from learning.environments import Task
from learning.spaces import Actions, Box, Discrete

MAX_ACTIONS = 10_000
MAX_VARIANTS = 10_000
MAX_LAYERS, MAX_WIDTH = 16, 4096

Size = Annotated[int, Field(ge=1, le=MAX_ACTIONS)]
Bound = float | list[float | None] | None


def read_task(settings: TaskSettings, node_arguments: Mapping[str, Any] = {}) -> Task:
    """The environment and its arguments. A node's override the clients', and those the run's."""
    arguments = plugins.parse_options(settings.env_kwargs) | dict(node_arguments)
    dealt = plugins.parse_options(settings.client_env_kwargs)
    for name, values in dealt.items():
        if not isinstance(values, list | tuple) or not values:
            raise UserError(
                f"client-env-kwargs gives {name}={values!r}. Write a list to deal to the clients, "
                f"as in {name}=[0.8, 1.2], or put one value for all in env-kwargs."
            )
    if "max_episode_steps" in arguments | dealt:
        raise UserError("max_episode_steps has its own setting. Set episode-limit instead.")
    dealt = {name: values for name, values in dealt.items() if name not in node_arguments}
    limit = None if settings.episode_limit == "auto" else settings.episode_limit
    task = Task(settings.env.strip(), limit, arguments, dealt)
    if task.variants > MAX_VARIANTS:
        raise UserError(
            f"client-env-kwargs makes {task.variants:,} different environments, and the limit is "
            f"{MAX_VARIANTS:,}. Give lists of one length."
        )
    return task


def read_sizes(text: str) -> tuple[int, ...]:
    """`64,64`, `[64, 64]` or `64x64` as widths. An empty text means no hidden layer."""
    words = [word for word in re.split(r"[\s,x]+", text.strip().strip("[]()")) if word]
    if len(words) > MAX_LAYERS or not all(
        re.fullmatch("[0-9]{1,9}", word) and 1 <= int(word) <= MAX_WIDTH for word in words
    ):
        raise UserError(
            f"Bad setting hidden-sizes = {text!r}. Write up to {MAX_LAYERS} widths from 1 to "
            f"{MAX_WIDTH}, as in 64,64."
        )
    return tuple(map(int, words))


def read_actions(text: str) -> Actions:
    """`discrete(n=3)` or `box(low=-1, high=1, size=6)` as a space."""
    actions: Actions = plugins.load("action-space", text, {"discrete": _discrete, "box": _box})()
    return actions


def write_actions(actions: Actions) -> str:
    """The text that `read_actions` reads back."""
    if isinstance(actions, Discrete):
        return f"discrete(n={actions.size}{f', start={actions.start}' * bool(actions.start)})"
    low, high = (
        [value if math.isfinite(value) else None for value in bound]
        for bound in (actions.low, actions.high)
    )
    options = [
        f"low={low[0] if len(set(low)) == 1 else low}",
        f"high={high[0] if len(set(high)) == 1 else high}",
        f"size={actions.size if len(actions.shape) == 1 else list(actions.shape)}",
    ]
    return f"box({', '.join(options + ['integer=True'] * actions.integer)})"


def _discrete(*, n: Size, start: int = 0) -> Discrete:
    return Discrete(n, start)


def _box(
    *, low: Bound, high: Bound, size: Size | list[Size] | None = None, integer: bool = False
) -> Box:
    """A bound of None is no bound."""
    lows, highs = (np.array(bound, float) for bound in (low, high))
    count = max(lows.size, highs.size)
    shape = tuple(size) if isinstance(size, list) else (size or count,)
    count = math.prod(shape)
    if not 1 <= count <= MAX_ACTIONS or {lows.size, highs.size} - {1, count}:
        raise UserError(
            f"action-space needs 1 to {MAX_ACTIONS:,} dimensions, and each bound must be one "
            "number or a list with one for each dimension."
        )
    lows = np.broadcast_to(np.where(np.isnan(lows), -np.inf, lows), count)
    highs = np.broadcast_to(np.where(np.isnan(highs), np.inf, highs), count)
    if (lows > highs).any():
        raise UserError("action-space has a low above its high. Swap them.")
    return Box(tuple(lows.tolist()), tuple(highs.tolist()), shape, integer)
