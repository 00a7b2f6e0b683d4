"""Gravity and mass as arguments, for tasks whose constructors do not take them."""

import math
from typing import Any

SCALES = ("gravity_scale", "mass_scale")

_ATTRIBUTES: dict[str, dict[str, tuple[str, ...]]] = {
    "gravity_scale": {
        "CartPoleEnv": ("gravity",),
        "PendulumEnv": ("g",),
        "MountainCarEnv": ("gravity",),
    },
    "mass_scale": {
        "CartPoleEnv": ("masscart", "masspole", "total_mass", "polemass_length"),
        "PendulumEnv": ("m",),
        "AcrobotEnv": ("LINK_MASS_1", "LINK_MASS_2", "LINK_MOI"),
    },
}


def rescale(env: Any, name: str, factor: object) -> None:
    """Multiply gravity, or every mass and inertia, of an unwrapped environment."""
    if isinstance(factor, bool) or not isinstance(factor, int | float) or not 0 < factor < math.inf:
        raise ValueError(f"{name}={factor!r} is not a positive number. Write, say, {name}=1.2.")
    kinds = [kind.__name__ for kind in type(env).__mro__]
    if "MujocoEnv" in kinds:
        _rescale_mujoco(env, name, factor)
    elif known := [kind for kind in kinds if kind in _ATTRIBUTES[name]]:
        for attribute in _ATTRIBUTES[name][known[0]]:
            setattr(env, attribute, getattr(env, attribute) * factor)
    else:
        tasks = ", ".join(kind.removesuffix("Env") for kind in _ATTRIBUTES[name])
        raise ValueError(
            f"{name} works on MuJoCo tasks and on {tasks}, but not on {kinds[0]}. "
            "Use an argument of that environment's own."
        )


def _rescale_mujoco(env: Any, name: str, factor: float) -> None:
    import mujoco

    if name == "gravity_scale":
        env.model.opt.gravity[:] *= factor
    else:
        env.model.body_mass[:] *= factor
        env.model.body_inertia[:] *= factor
        mujoco.mj_setConst(env.model, env.data)
