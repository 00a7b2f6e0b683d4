"""The files that grow by a line in every round."""

import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from federation.errors import UserError
from server_app.outcome import COLUMNS
from server_app.run_folder import RunFolder


def check_tensorboard() -> None:
    """Refuse `tensorboard = true` without the library."""
    if not find_spec("tensorboard"):
        raise UserError("TensorBoard is not installed. Install fedward's `tensorboard` extra.")


class Records(ExitStack):
    """`metrics.csv`, `events.jsonl` and TensorBoard's log, continued after round `done`."""

    def __init__(self, folder: RunFolder, done: int, tensorboard: bool) -> None:
        super().__init__()
        self._folder, self._board = folder, None
        with folder.writing():
            self._metrics = self._open(folder.path / "metrics.csv", done and done + 1)
            self._events = self._open(folder.path / "events.jsonl", done)
            if not done:
                _append(self._metrics, ",".join(COLUMNS))
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            board = SummaryWriter(str(folder.path / "tensorboard"), purge_step=done + 1)
            self._board = self.enter_context(board)

    def add(self, row: Mapping[str, Any], events: Mapping[str, Any]) -> None:
        """Record a round."""
        cells = (
            "" if v is None else f"{v:.8g}" if isinstance(v, float) else v for v in row.values()
        )
        with self._folder.writing():
            _append(self._metrics, ",".join(map(str, cells)))
            _append(self._events, json.dumps(events, ensure_ascii=False, separators=(",", ":")))
        if self._board:
            for key, value in {**row, **events.get("metrics", {})}.items():
                if value is not None and key != "round":
                    self._board.add_scalar(key, value, row["round"])

    def sync(self) -> None:
        """Put the lines on disk, as a checkpoint that counts on them is about to be."""
        with self._folder.writing():
            os.fsync(self._metrics.fileno())
            os.fsync(self._events.fileno())

    def _open(self, path: Path, lines: int) -> BinaryIO:
        """Keep the first `lines`. The rest follow the checkpoint, and will be played again."""
        with path.open("a+b") as file:
            file.seek(0)
            if sum(line.endswith(b"\n") for line in islice(file, lines)) < lines:
                raise UserError(f"{path} has lost rows that the run recorded. Restore the file.")
            file.truncate(file.tell())
        return self.enter_context(path.open("ab", buffering=0))


def _append(file: BinaryIO, line: str) -> None:
    data = f"{line}\n".encode()
    while data:  # A disk that fills up takes part of a line, and refuses only the next write.
        data = data[file.write(data) :]
