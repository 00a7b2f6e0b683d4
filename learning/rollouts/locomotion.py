"""Gymnasium's MuJoCo locomotion tasks, stepped from a kernel with no Python per environment.

Gymnasium still opens and resets each environment. The kernel calls `mj_step` on that
environment's own model and data, so the physics is the same to the last bit. The tasks differ
only in a `_Wiring`: which numbers are observed, and which make the reward.
"""

import ctypes
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import gymnasium
import mujoco
import numpy as np
from llvmlite.binding import add_symbol
from numba import types

from compiled import kernel
from learning.contract import Floats, Integers
from learning.environments import is_plain
from learning.experience import CUT, TERMINATED, Ends
from learning.rollouts.memory import addresses, load, store
from learning.rollouts.simulator import Simulator, Step

TASKS = {
    f"{name}-v5": name
    for name in (
        "Ant",
        "HalfCheetah",
        "Hopper",
        "Humanoid",
        "InvertedPendulum",
        "Swimmer",
        "Walker2d",
    )
}

_ANYTHING = (-math.inf, math.inf)
_ENGINE_CALL = types.void(types.int64, types.int64)
_mj_step = types.ExternalFunction("mj_step", _ENGINE_CALL)
_mj_contact_forces = types.ExternalFunction("mj_rnePostConstraint", _ENGINE_CALL)

_CELL = np.dtype([("address", "i8"), ("low", "f8"), ("high", "f8")])
_TERM = np.dtype([("address", "i8"), ("weight", "f8")])
_BODY = np.dtype(
    [(name, "i8") for name in ("model", "data", "controls", "elapsed", "frames", "limit", "mortal")]
    + [(name, "f8") for name in ("speed_weight", "healthy_reward", "control_weight")]
    + [(name, "f8") for name in ("contact_weight", "least_contact_cost", "most_contact_cost")]
)


class _Wiring(NamedTuple):
    """One environment as tables of addresses. Stacked, it is a batch with a row per lane."""

    body: np.ndarray
    observed: np.ndarray
    """The observation is these numbers, each clipped to its range."""
    vital: np.ndarray
    """The body is healthy while each of these is strictly inside its range."""
    contacts: np.ndarray
    """The forces whose clipped squares cost reward."""
    position: np.ndarray
    """The weighted sum of these is how far forward the body is."""


class LocomotionSimulator(Simulator):
    """A locomotion task that `supports` accepted."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._elapsed = np.zeros(1)
        self._wiring = _wire(env, self._elapsed)
        # Opening any model starts MuJoCo's profiler, whose clock takes a fifth of each step.
        ctypes.c_void_p.in_dll(_engine(), "mjcb_time").value = None

    @staticmethod
    def supports(env: gymnasium.Env) -> bool:
        """Whether `env` is one of the tasks, with its own body and no wrapper of a user's."""
        spec = env.spec
        return (
            spec is not None
            and spec.id in TASKS
            and "xml_file" not in spec.kwargs
            and is_plain(env)
            and _engine() is not None
        )

    def reset(self, seed: int) -> Floats:
        self._elapsed[0] = 0
        return super().reset(seed)

    @classmethod
    def stepper(cls, simulators: Sequence[Self]) -> Step:
        tables = [
            np.frombuffer(bytearray().join(rows), rows[0].dtype).reshape(len(rows), rows[0].size)
            for rows in zip(*(simulator._wiring for simulator in simulators), strict=True)
        ]
        return lambda lanes, commands: _step(lanes, commands, *tables)


@cache
def _engine() -> Any:
    """Point the kernel at the library that the `mujoco` package has loaded, if it ships one."""
    folder = Path(mujoco.__file__).parent
    for path in [*folder.glob("libmujoco.*"), *folder.glob("mujoco.dll")][:1]:
        library = ctypes.CDLL(str(path))
        for function in (_mj_step, _mj_contact_forces):
            address = ctypes.cast(library[function.symbol], ctypes.c_void_p).value
            add_symbol(function.symbol, address)
        return library
    return None


def _cells(values: np.ndarray, bounds: Sequence[float] = _ANYTHING) -> np.ndarray:
    cells = np.empty(values.size, _CELL)
    cells["address"], (cells["low"], cells["high"]) = addresses(values).ravel(), bounds
    return cells


def _closed(low: float, high: float) -> tuple[float, float]:
    """The open range that holds the same floats as [low, high]."""
    return math.nextafter(low, -math.inf), math.nextafter(high, math.inf)


def _wire(wrapped: Any, elapsed: np.ndarray) -> _Wiring:
    env, name = wrapped.unwrapped, TASKS[wrapped.spec.id]
    model, data = env.model, env.data

    def option(key: str, default: Any = 0) -> Any:
        return getattr(env, f"_{key}", default)

    hidden = 2 if name in ("Ant", "Humanoid", "Swimmer") else 1
    observed = [
        _cells(data.qpos[hidden if option("exclude_current_positions_from_observation") else 0 :]),
        _cells(data.qvel, (-10, 10) if name in ("Hopper", "Walker2d") else _ANYTHING),
    ]
    force_range = option("contact_force_range", _ANYTHING)
    for field, first in (("cinert", 1), ("cvel", 1), ("qfrc_actuator", 6), ("cfrc_ext", 1)):
        if option(f"include_{field}_in_observation"):
            bounds = force_range if field == "cfrc_ext" else _ANYTHING
            observed.append(_cells(getattr(data, field)[first:], bounds))
    contacts = _cells(
        data.cfrc_ext[: model.nbody if name in ("Ant", "Humanoid") else 0], force_range
    )

    body = (
        *(model._address, data._address, addresses(data.ctrl)[0], addresses(elapsed)[0]),
        *(env.frame_skip, wrapped.spec.max_episode_steps, option("terminate_when_unhealthy", True)),
        option("forward_reward_weight") / env.dt,
        option("healthy_reward", name == "InvertedPendulum"),
        *(option("ctrl_cost_weight"), option("contact_cost_weight")),
        *option("contact_cost_range", _ANYTHING),
    )
    vital = np.concatenate([np.empty(0, _CELL), *_vital(name, env)])
    position = np.array(_position(name, env), _TERM)
    return _Wiring(np.array([body], _BODY), np.concatenate(observed), vital, contacts, position)


def _vital(name: str, env: Any) -> list[np.ndarray]:
    qpos, qvel = env.data.qpos, env.data.qvel
    if name == "Humanoid":
        return [_cells(qpos[2:3], env._healthy_z_range)]
    if name == "Ant":
        return [_cells(qpos), _cells(qvel), _cells(qpos[2:3], _closed(*env._healthy_z_range))]
    if name == "InvertedPendulum":
        return [_cells(qpos), _cells(qvel), _cells(qpos[1:2], _closed(-0.2, 0.2))]
    if name not in ("Hopper", "Walker2d"):
        return []
    vital = [_cells(qpos[1:2], env._healthy_z_range), _cells(qpos[2:3], env._healthy_angle_range)]
    if name == "Hopper":
        vital += [_cells(state, env._healthy_state_range) for state in (qpos[2:], qvel)]
    return vital


def _position(name: str, env: Any) -> list[tuple[int, float]]:
    if name == "Humanoid":
        shares = env.model.body_mass / env.model.body_mass.sum()
        return list(zip(addresses(env.data.xipos)[:, 0], shares, strict=True))
    tracked = env.data.body(env._main_body).xpos if name == "Ant" else env.data.qpos
    return [(addresses(tracked)[0], 1.0)]


@kernel
def _weighted(terms: np.ndarray) -> float:
    total = 0.0
    for term in terms:
        total += term.weight * load(term.address)
    return total


@kernel
def _clipped(cell: Any) -> float:
    return min(max(load(cell.address), cell.low), cell.high)


@kernel
def _step(
    lanes: Integers,
    commands: Floats,
    bodies: np.ndarray,
    observed: np.ndarray,
    vital: np.ndarray,
    contacts: np.ndarray,
    position: np.ndarray,
) -> tuple[Floats, np.ndarray, Ends]:
    observations = np.zeros(observed.shape, np.float32)
    rewards, ends = np.zeros(len(bodies)), np.zeros(len(bodies), np.uint8)
    for lane in lanes:
        body, before = bodies[lane, 0], _weighted(position[lane])
        effort = force = 0.0
        for index, command in enumerate(commands[lane]):
            store(body.controls + 8 * index, command)
            effort += np.float64(command) ** 2
        for _ in range(body.frames):
            _mj_step(body.model, body.data)
        if contacts.shape[1]:
            _mj_contact_forces(body.model, body.data)

        for index, cell in enumerate(observed[lane]):
            observations[lane, index] = _clipped(cell)
        for cell in contacts[lane]:
            force += _clipped(cell) ** 2
        healthy = True
        for cell in vital[lane]:
            healthy &= cell.low < load(cell.address) < cell.high
        rewards[lane] = (
            body.speed_weight * (_weighted(position[lane]) - before)
            + body.healthy_reward * healthy
            - body.control_weight * effort
            - min(max(body.contact_weight * force, body.least_contact_cost), body.most_contact_cost)
        )
        store(body.elapsed, load(body.elapsed) + 1)
        if body.mortal and not healthy:
            ends[lane] = TERMINATED
        elif load(body.elapsed) >= body.limit:
            ends[lane] = CUT
    return observations, rewards, ends
