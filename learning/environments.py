"""Opening Gymnasium environments, and reading what the learner must know of them."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.envs.registration import find_highest_version, parse_env_id

from learning.contract import Integers
from learning.physics import SCALES, rescale
from learning.spaces import Actions, Box, Discrete


@dataclass(frozen=True)
class Task:
    """An environment, and how its arguments differ between clients."""

    env: str
    limit: int | None = None
    """Steps after which an episode is cut off. None leaves the registered limit, if any."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    dealt: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Lists that are dealt in turn: variant v takes entry v, modulo the list's length."""

    @property
    def variants(self) -> int:
        """How many different environments there are."""
        return math.lcm(*map(len, self.dealt.values()))

    def variant_of(self, clients: Integers) -> Integers:
        """Clients take the variants in turn, and so do the server's workers, counting down."""
        return clients % self.variants

    def make(self, variant: int | None = None, **extra: Any) -> gymnasium.Env:
        """One environment with flat observations. Without a variant, nothing is dealt."""
        arguments = dict(self.arguments)
        if variant is not None:
            arguments |= {name: row[variant % len(row)] for name, row in self.dealt.items()}
        arguments |= extra
        scales = {name: arguments.pop(name) for name in SCALES if name in arguments}
        if self.limit is not None:
            arguments["max_episode_steps"] = self.limit
        env = _open(self.env, arguments)
        try:
            for name, factor in scales.items():
                rescale(env.unwrapped, name, factor)
            return _flattened(env, self.env)
        except ValueError:
            env.close()
            raise


def _open(name: str, arguments: dict[str, Any]) -> gymnasium.Env:
    try:
        with _without_deprecations(name):
            return gymnasium.make(name, **{"disable_env_checker": True, **arguments})
    except Exception as error:  # Opening runs the user's code, which may raise anything.
        raise ValueError(_why_not(name, arguments, error)) from error


@contextmanager
def _without_deprecations(name: str) -> Iterator[None]:
    """Gymnasium's own bodies draw notices that no user can act on, once for every client.

    MuJoCo would also write them to a log file in the working directory.
    """
    with (
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
        ExitStack() as stack,
    ):
        if name in gymnasium.registry and ".mujoco." in str(gymnasium.spec(name).entry_point):
            import mujoco

            stack.callback(mujoco.set_mju_user_warning, mujoco.get_mju_user_warning())
            mujoco.set_mju_user_warning(
                lambda text: "deprecated" in text or warnings.warn(text, stacklevel=1)
            )
        yield


def _why_not(name: str, arguments: dict[str, Any], error: Exception) -> str:
    retired = name in gymnasium.registry and "mujoco" in str(error) and type(error) is ImportError
    if retired or isinstance(error, gymnasium.error.DeprecatedEnv):
        namespace, family, _ = parse_env_id(name.rpartition(":")[2])
        newest = find_highest_version(namespace, family)
        return f"{name} no longer exists in Gymnasium. Use {name.rpartition('-v')[0]}-v{newest}."
    reason = str(error).partition(" was raised from the environment creator")[0].rstrip(".")
    if isinstance(error, gymnasium.error.UnregisteredEnv):
        advice = "For an environment of your own, write module:Env-v0"
    elif isinstance(error, ImportError | gymnasium.error.DependencyNotInstalled):
        advice = "The module must be installed or in the working directory"
    elif arguments.keys() - {"max_episode_steps"}:
        advice = f"Check its arguments. To vary the physics, use {' or '.join(SCALES)}"
    else:
        advice = "Check that gymnasium.make opens it"
    stop = "" if reason.endswith("?") else "."
    return f"Cannot open the environment {name!r}: {reason}{stop} {advice}."


def _flattened(env: gymnasium.Env, name: str) -> gymnasium.Env:
    space = env.observation_space
    if isinstance(space, spaces.Box) and len(space.shape) == 1:
        return env
    try:
        spaces.flatdim(space)
    except (ValueError, NotImplementedError):
        raise ValueError(
            f"{name} observes {space}, which has no fixed size. Wrap it to give a Box, a Discrete, "
            "or a Dict or Tuple of them."
        ) from None
    return wrappers.FlattenObservation(env)


def spaces_of(env: gymnasium.Env, name: str) -> tuple[int, Actions]:
    """The size of a flat observation, and the actions."""
    size, space = spaces.flatdim(env.observation_space), env.action_space
    if isinstance(space, spaces.Discrete):
        return size, Discrete(int(space.n), int(space.start))
    if isinstance(space, spaces.Box):
        low, high = (tuple(map(float, bound.ravel())) for bound in (space.low, space.high))
        return size, Box(low, high, space.shape, not np.issubdtype(space.dtype, np.floating))
    raise ValueError(
        f"{name} takes actions from {space}. Only Discrete and Box actions can be learned: "
        "wrap the environment to take one of those."
    )


def is_plain(env: gymnasium.Env) -> bool:
    """Whether nothing but Gymnasium's own bookkeeping stands between a caller and the physics."""
    while isinstance(
        env, wrappers.TimeLimit | wrappers.OrderEnforcing | wrappers.PassiveEnvChecker
    ):
        env = env.env
    return env is env.unwrapped and env.render_mode is None
