"""A sweep's folder: `sweep.json`, a run folder per run under `runs/`, and `logs/`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from federation.errors import UserError
from fedward.sweeps.study import Presentation


class Entry(BaseModel):
    """A cell, with the id of its run for each seed."""

    labels: tuple[str, ...]
    runs: dict[int, str]


class Comparison(BaseModel):
    """A study as it was last swept."""

    name: str
    description: str
    overrides: dict[str, str]
    axes: tuple[str, ...]
    cells: list[Entry]
    report: Presentation


class _Manifest(BaseModel):
    format: Literal[1] = 1
    studies: list[Comparison]


def title(axes: Sequence[str], labels: Sequence[str]) -> str:
    """A cell in words."""
    return ", ".join(f"{axis} = {text}" for axis, text in zip(axes, labels, strict=True))


@dataclass(frozen=True)
class SweepFolder:
    """Where a sweep keeps things. A run is finished once it has a summary."""

    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "sweep.json"

    def run(self, run_id: str) -> Path:
        return self.path / "runs" / run_id

    def log(self, run_id: str) -> Path:
        return self.path / "logs" / f"{run_id}.log"

    def finished(self, run_id: str) -> bool:
        return (self.run(run_id) / "summary.json").exists()

    def failure(self, run_id: str) -> str | None:
        """Why the latest attempt failed, if it did."""
        note = self._note(run_id)
        return note.read_text(encoding="utf-8") if note.exists() else None

    def conclude(self, run_id: str, failure: str | None) -> None:
        """Record how an attempt ended. A log is kept only if there is something in it."""
        if failure is None:
            self._note(run_id).unlink(missing_ok=True)
        else:
            self._note(run_id).write_text(failure, encoding="utf-8", errors="replace")
        if (log := self.log(run_id)).exists() and not log.stat().st_size:
            log.unlink()

    def comparisons(self) -> list[Comparison]:
        """The studies that were swept into this folder."""
        if not self.manifest.exists():
            return []
        try:
            return _Manifest.model_validate_json(self.manifest.read_bytes()).studies
        except ValidationError:
            raise UserError(
                f"{self.manifest} is damaged, or from another version of fedward. Delete it and "
                "run the sweep again, which keeps the finished runs."
            ) from None

    @contextmanager
    def claim(self, comparisons: Sequence[Comparison]) -> Iterator[None]:
        """Keep other sweeps out, and list these studies beside any others that are here."""
        lock = FileLock(self.path / "sweep.lock", timeout=0)
        subfolders = [self.path / "runs", self.path / "logs"]
        try:
            ours = self.manifest.exists() or all(map(Path.is_dir, subfolders))
            if not ours and self.path.exists() and any(self.path.iterdir()):
                raise UserError(f"{self.path} holds other files. Give --out a new or empty folder.")
            for subfolder in subfolders:
                subfolder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise UserError(
                f"Another sweep is running in {self.path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot use {self.path}: {error.strerror}. Change --out.") from None
        try:
            by_name = {study.name: study for study in [*self.comparisons(), *comparisons]}
            draft = self.manifest.with_suffix(".tmp")
            text = _Manifest(studies=list(by_name.values())).model_dump_json(
                by_alias=True, indent=1
            )
            draft.write_text(text, encoding="utf-8")
            draft.replace(self.manifest)
            yield
        finally:
            lock.release()

    def _note(self, run_id: str) -> Path:
        return self.path / "logs" / f"{run_id}.failed"
