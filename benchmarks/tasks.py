"""PPO's speed and returns, against bare environments and Stable-Baselines3's default PPO.

Run: python benchmarks/tasks.py [speed] [general] [returns], with the `benchmarks` extra.
Fedward's time is its whole process with the default defense. The others' start-up is left out.
"""

import argparse
import ctypes
from multiprocessing import Pool
from pathlib import Path
from time import perf_counter

import gymnasium
import mujoco
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.evaluation import evaluate_policy
from timing import header, row, train

TARGETS = {"Acrobot-v1": -100, "Pendulum-v1": -250, "InvertedPendulum-v5": 950, "Hopper-v5": 1500}


def bare_physics(profiled, steps=100_000):
    """Environment steps a second of `mj_step` alone, under an untrained policy's noise."""
    env = gymnasium.make("HalfCheetah-v5").unwrapped
    if not profiled:
        engine = ctypes.CDLL(next(Path(mujoco.__file__).parent.glob("libmujoco.*")))
        ctypes.c_void_p.in_dll(engine, "mjcb_time").value = None
    env.reset(seed=0)
    model, data, controls = env.model, env.data, env.data.ctrl
    actions, start = np.random.default_rng(0).normal(0, 0.37, (steps, model.nu)), perf_counter()
    for controls[:] in actions:
        mujoco.mj_step(model, data, env.frame_skip)
    return steps / (perf_counter() - start)


def physics_on_two_cores():
    """The physical limit: two processes that do nothing but physics, with the profiler off."""
    with Pool(2) as pool:
        return sum(pool.map(bare_physics, [False, False], chunksize=1))


def bare_stepping(name, steps=50_000):
    """Steps a second of `env.step` on actions that were drawn beforehand."""
    env = gymnasium.make(name, disable_env_checker=True)
    env.reset(seed=0)
    actions, start = [env.action_space.sample() for _ in range(steps)], perf_counter()
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()
    return steps / (perf_counter() - start)


def baseline(name, seconds):
    """Stable-Baselines3's PPO after that long, and its steps a second."""
    model, start = PPO("MlpPolicy", name, seed=0), perf_counter()
    model.learn(10**9, ConvertCallback(lambda *_: perf_counter() - start < seconds))
    return model, model.num_timesteps / (perf_counter() - start)


def speed():
    header("HalfCheetah", "Steps a second", "Fedward is", "Target")
    ours = train("halfcheetah")
    row(f"`fedward train halfcheetah`, in {ours.seconds:.0f} s", f"{ours.rate:,.0f}", "", "")
    for name, rate, target in (
        ("Bare `mj_step` on one core", bare_physics(profiled=True), "≥ 1.4×"),
        ("The same with MuJoCo's profiler off", bare_physics(profiled=False), ""),
        ("The same on two cores at once", physics_on_two_cores(), ""),
        ("Stable-Baselines3", baseline("HalfCheetah-v5", 15)[1], "≥ 10×"),
    ):
        row(name, f"{rate:,.0f}", f"{ours.rate / rate:.2f}×", target)


def general():
    header("General path", "Bare steps a second", "Fedward on one core", "On two", "Target")
    for name in ("Acrobot-v1", "Pendulum-v1", "Reacher-v5"):
        bare = bare_stepping(name)
        runs = [train("--workers", n, env=name, num_server_rounds=200 * n) for n in (1, 2)]
        row(name, f"{bare:,.0f}", *(f"{run.rate / bare:.0%}" for run in runs), "≥ 60%")


def returns():
    header("Task", "Seconds", "Fedward", "Stable-Baselines3", "Target")
    for name, target in TARGETS.items():
        ours = train(env=name)
        model, _ = baseline(name, ours.seconds)
        theirs, _ = evaluate_policy(model, model.get_env(), 20, deterministic=False)
        scores = (f"{score:,.0f}" for score in (ours.summary["final_return"], theirs))
        row(name, f"{ours.seconds:.0f}", *scores, f"{target:,}")


def main():
    parts = {part.__name__: part for part in (speed, general, returns)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*parts, []])
    chosen = parser.parse_args().parts or parts
    train(env="Hopper-v5", num_server_rounds=2, final_episodes=1)  # Fills Numba's cache.
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
