"""Score every policy of a sweep as a user of the ONNX file would: on plain Gymnasium.

Run: python benchmarks/exported.py sweeps/halfcheetah. This script does not import fedward.
"""

import json
import sys
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
from scipy.stats import trim_mean
from timing import header, row, run

EPISODES = 10


def score(folder):
    if not (exported := folder / "policy.onnx").exists():
        run("export", folder, "--out", exported)
    session = onnxruntime.InferenceSession(exported)
    env = gymnasium.make(tomllib.loads((folder / "config.toml").read_text())["env"])
    total = 0
    for seed in range(EPISODES):
        observation, done = env.reset(seed=seed)[0], False
        while not done:
            ((action,),) = session.run(["action"], {"observation": observation[None].astype("f")})
            observation, reward, terminated, truncated, _ = env.step(action)
            total, done = total + reward, terminated or truncated
    return total / EPISODES


def main():
    sweep = Path(sys.argv[1])
    header("Cell", "Interquartile mean", "By seed")
    for study in json.loads((sweep / "sweep.json").read_text())["studies"]:
        for cell in study["cells"]:
            scores = np.array([score(sweep / "runs" / name) for name in cell["runs"].values()])
            row(
                ", ".join(cell["labels"]),
                f"{trim_mean(scores, 0.25):,.0f}",
                scores.round().tolist(),
            )


if __name__ == "__main__":
    main()
