"""The run folder: created once, locked while in use, and never left half written."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.numpy import load, save

from federation.errors import RunError, UserError
from federation.settings import Settings
from learning.contract import Floats, Layout, State

FORMAT = 1

POLICY = "policy.safetensors"
BEST_POLICY = "best-policy.safetensors"
_CHECKPOINT = "checkpoint.safetensors"
_PREVIOUS = "previous-checkpoint.safetensors"
_LOCK = ".lock"
_PARTIAL = ".partial"

Snapshot = dict[str, State]


def new_folder(parent: Path, label: str) -> Path:
    """Make a folder that no other run has, even one started in the same second."""
    label = "".join(c if c.isalnum() else "-" for c in label.lower())
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{label}"
    for attempt in count(1):
        path = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            path.mkdir(parents=True)
        except OSError as error:
            if path.is_dir():
                continue
            raise _unusable(path, error) from None
        return path
    raise AssertionError


def _unusable(path: Path, error: OSError) -> UserError:
    return UserError(f"Cannot use {path} as a run folder: {error.strerror}. Choose another `out`.")


class RunFolder:
    """The files of one run."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def started(self) -> bool:
        """Whether a run lives here. `run.json` is the last thing that `create` writes."""
        return (self.path / "run.json").is_file()

    def check_free(self) -> None:
        """Refuse a folder that holds anything but the traces of a start that was cut short."""
        if self.started:
            raise UserError(
                f"{self.path} already holds a run. Resume it (--resume, or resume=true), "
                "or choose another `out`."
            )
        found = {entry.name for entry in self.path.iterdir()} if self.path.is_dir() else set()
        if found - {_LOCK, _PARTIAL} - ({"secret", "config.toml"} if _LOCK in found else set()):
            raise UserError(f"{self.path} is not empty. Choose a new or empty folder as `out`.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. The system frees the lock when the process dies."""
        lock = FileLock(self.path / _LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise UserError(
                f"Another process is running in {self.path}. Wait for it, or choose another `out`."
            ) from None
        except OSError as error:
            raise _unusable(self.path, error) from None
        try:
            yield
        finally:
            lock.release()

    def await_release(self, seconds: float) -> None:
        """Wait, for at most this long, until no process holds the folder."""
        if self.started:
            with suppress(Timeout), FileLock(self.path / _LOCK, timeout=seconds):
                pass

    def write_start(self, settings: Settings, identity: Mapping[str, Any], secret: bytes) -> None:
        """Record what this run is. On a resume, that brings the number of rounds up to date."""
        self._write("secret", secret.hex().encode(), mode=0o600)
        self._write("config.toml", tomli_w.dumps(settings.flat() | _PORTABLE).encode())
        origin = {key: value for key, value in identity.items() if key != "settings"}
        self._write("run.json", _json({"format": FORMAT, **origin}))

    def origin(self) -> dict[str, Any]:
        """The format, and the digests and versions that the run started with."""
        if not self.started:
            raise UserError(f"{self.path} holds no run. Give the folder that `train` printed.")
        with self._reading("run.json") as data:
            origin: dict[str, Any] = json.loads(data)
        if origin["format"] > FORMAT:
            raise UserError(f"{self.path} was written by a newer fedward. Upgrade to open it.")
        return origin

    def settings(self) -> Settings:
        """The resolved settings."""
        self.origin()
        with self._reading("config.toml") as data:
            values = tomllib.loads(data.decode())
        return Settings.parse(values)

    def secret(self) -> bytes:
        """The root of the server's randomness."""
        with self._reading("secret") as data:
            return bytes.fromhex(data.decode())

    def summary(self) -> dict[str, Any] | None:
        """None until the run is finished."""
        if not (self.path / "summary.json").exists():
            return None
        with self._reading("summary.json") as data:
            return dict(json.loads(data))

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        """Mark the run as finished."""
        self._write("summary.json", _json({"format": FORMAT, **summary}))

    def reopen(self) -> None:
        """Mark the run as unfinished."""
        (self.path / "summary.json").unlink(missing_ok=True)

    def write_checkpoint(self, snapshot: Snapshot) -> None:
        """Add a checkpoint and keep the one before. At every moment one of them is whole."""
        arrays = {
            f"{part}/{key}": _storable(part, key, value)
            for part, state in snapshot.items()
            for key, value in state.items()
        }
        self._write(_CHECKPOINT, save(arrays), keep_old_as=_PREVIOUS)

    def checkpoint(self) -> Snapshot | None:
        """The newest checkpoint that can be read, or None if none was written."""
        written = [path for name in (_CHECKPOINT, _PREVIOUS) if (path := self.path / name).exists()]
        for path in written:
            try:
                arrays = load(path.read_bytes())
            except SafetensorError:
                continue
            snapshot: Snapshot = {}
            for name, array in arrays.items():
                part, _, key = name.partition("/")
                snapshot.setdefault(part, {})[key] = array
            return snapshot
        if written:
            raise UserError(f"The checkpoints in {self.path} are damaged. Restore one, or rerun.")
        return None

    def write_policy(self, name: str, parameters: Floats, layout: Layout) -> None:
        """Save a model as named tensors."""
        tensors = {k: parameters[layout.tensors[k]].reshape(v) for k, v in layout.shapes.items()}
        self._write(name, save(tensors, metadata={"format": str(FORMAT)}))

    def policy(self, name: str, layout: Layout) -> Floats:
        """The inverse of `write_policy`."""
        with self._reading(name) as data:
            tensors = load(data)
        if {key: tensor.shape for key, tensor in tensors.items()} != dict(layout.shapes):
            raise UserError(
                f"{self.path / name} does not fit the network that config.toml describes. "
                "Restore the settings and the policy module that it was trained with."
            )
        return np.concatenate([tensors[key].ravel() for key in layout.shapes])

    @contextmanager
    def _reading(self, name: str) -> Iterator[bytes]:
        try:
            yield (self.path / name).read_bytes()
        except (OSError, ValueError, SafetensorError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise UserError(
                f"Cannot read {self.path / name}: {reason}. Restore the file."
            ) from None

    def _write(self, name: str, data: bytes, mode: int = 0o666, keep_old_as: str = "") -> None:
        partial, path = self.path / _PARTIAL, self.path / name
        with self.writing():
            partial.unlink(missing_ok=True)
            try:
                with open(partial, "xb", opener=lambda p, flags: os.open(p, flags, mode)) as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                if keep_old_as and path.exists():
                    path.replace(self.path / keep_old_as)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Explain a failure to write, such as a full disk."""
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Cannot write in {self.path}: {error.strerror}. The last checkpoint is whole: "
                "make room or fix the disk, then resume the run."
            ) from None


# So that `fedward train RUN/config.toml` repeats the run in a new folder.
_PORTABLE = {"out": "auto", "resume": False}


def _json(value: Mapping[str, Any]) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def _storable(part: str, key: str, value: Any) -> np.ndarray:
    array = np.asarray(value, order="C")
    if array.dtype.kind not in "biuf":
        raise RunError(f"Cannot checkpoint state[{key!r}] of the {part}. Keep numbers or arrays.")
    return array
