"""Take a trained policy away: score it, export it, or film it."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from federation.errors import UserError
from federation.seeds import keys
from federation.settings import Settings
from federation.task import build_learner, make_env
from learning.contract import Floats, Play
from server_app.run_folder import BEST_POLICY, POLICY, RunFolder

_VIDEO_SUFFIXES = (".mp4", ".gif")


@contextmanager
def _opened(run: Path, best: bool, server: bool) -> Iterator[tuple[Settings, Any, Floats]]:
    """A run's settings, learner and model. With `server`, the task itself need not be here."""
    folder = RunFolder(run)
    settings = folder.settings()
    with closing(build_learner(settings, server=server)) as learner:
        yield settings, learner, folder.policy(BEST_POLICY if best else POLICY, learner.layout)


def evaluate(
    run: Path, *, episodes: int = 20, deterministic: bool = False, best: bool = False, seed: int = 0
) -> dict[str, Any]:
    """The policy's return over fresh episodes."""
    with _opened(run, best, server=False) as (settings, learner, parameters):
        seeds = keys(seed, "evaluate command", range(episodes), 0)
        play = Play.GREEDY if deterministic else Play.SAMPLE
        returns = learner.evaluate(parameters, seeds, play).astype(float)
    return {
        "env": settings.env,
        "episodes": episodes,
        "mean_return": returns.mean(),
        "standard_error": returns.std(ddof=1) / episodes**0.5 if episodes > 1 else None,
        "returns": returns.tolist(),
    }


def export(run: Path, out: Path, *, best: bool = False) -> None:
    """Write the deterministic policy as one ONNX file, from raw observations to actions."""
    _require("onnx", "onnx", "onnxscript")
    import torch

    with _opened(run, best, server=True) as (settings, learner, parameters), _new(out):
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            torch.onnx.export(
                learner.actor(parameters).eval(),
                (torch.zeros(2, int(settings.observation_size)),),
                out,
                input_names=["observation"],
                output_names=["action"],
                dynamic_shapes=({0: "batch"},),
                external_data=False,
                verbose=False,
            )


def record(run: Path, out: Path, *, steps: int = 1000, best: bool = False, seed: int = 0) -> float:
    """Film one deterministic episode, for at most `steps` steps. Returns the reward collected."""
    if out.suffix.lower() not in _VIDEO_SUFFIXES:
        raise UserError(f"Cannot tell the format of {out}. End its name in .mp4 or .gif.")
    _require("video", "imageio", "imageio_ffmpeg")
    import imageio.v2 as imageio
    import torch

    with _opened(run, best, server=False) as (settings, learner, parameters), _new(out):
        actor, total = learner.actor(parameters), 0.0
        with closing(make_env(settings, render_mode="rgb_array")) as env:
            observation, _ = env.reset(seed=seed)
            frame, fps = _frame(env), env.metadata.get("render_fps", 30)
            gif = {"duration": 1000 / fps, "loop": 0}
            options = gif if out.suffix.lower() == ".gif" else {"fps": fps, "macro_block_size": 2}
            with imageio.get_writer(out, **options) as writer, torch.no_grad():
                for _ in range(steps):
                    writer.append_data(frame)
                    action = actor(torch.tensor(observation, dtype=torch.float32)[None])[0]
                    observation, reward, terminated, truncated, _ = env.step(action.numpy()[()])
                    total, frame = total + float(reward), _frame(env)
                    if terminated or truncated:
                        break
    return total


def _frame(env: Any) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore"):  # GLFW warns before it fails.
            return np.array(env.render(), np.uint8)
    except Exception as error:  # Each graphics back end fails in its own way.
        raise UserError(
            f"No renderer works for this task here ({type(error).__name__}: {error}). MuJoCo needs "
            "a display, or MUJOCO_GL=egl, or MUJOCO_GL=osmesa with the system's libosmesa6."
        ) from None


def _require(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        raise UserError(f"{missing[0]} is not installed. Install fedward's `{extra}` extra.")


@contextmanager
def _new(path: Path) -> Iterator[None]:
    """Claim a name that is not in use, and give it up again if the file is not completed."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except OSError as error:
        raise UserError(f"Cannot create {path}: {error.strerror}. Choose another --out.") from None
    try:
        yield
    except BaseException:
        path.unlink()
        raise
