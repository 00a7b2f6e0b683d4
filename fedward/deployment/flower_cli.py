"""The `flwr` command, which is Flower's only public way to its Control API."""

import json
import subprocess
from pathlib import Path
from typing import Any

from federation.errors import RunError
from fedward.deployment.folders import ServerFolder
from fedward.deployment.processes import environment

_TIMEOUT_SECONDS = 300


class FlowerCli:
    """Talks to one server, with `home` in the place of the user's own Flower folder."""

    def __init__(self, server: ServerFolder, home: Path) -> None:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / "config.toml").write_text(server.connection_config(), encoding="utf-8")
        self.variables = environment(home)

    def __call__(self, *arguments: str | Path) -> dict[str, Any]:
        """What a command answers, or `RunError`."""
        done = subprocess.run(
            ["flwr", *arguments, "--format", "json"],
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
        try:
            answer: dict[str, Any] = json.loads(done.stdout)
        except ValueError:
            answer = {"error-message": done.stdout + done.stderr}
        if not answer.get("success"):
            reason = " ".join(str(answer.get("error-message")).split())
            raise RunError(f"`flwr {arguments[0]}` failed: {reason}")
        return answer
