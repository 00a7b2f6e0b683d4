"""Run jobs on a Ray cluster that shares no disk: inputs go out and run folders come back."""

import logging
import shutil
import socket
import warnings
from collections import deque
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import ray

from federation.errors import UserError
from fedward.sweeps.folder import SweepFolder
from fedward.sweeps.jobs import Job, Outcomes, Recipe, execute

_MOST_IN_FLIGHT = 1000
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class _Outcome:
    failure: str | None
    log: bytes
    files: dict[str, bytes]


def run_on_ray(
    jobs: Sequence[Job], folder: SweepFolder, address: str, workers: int | None
) -> Outcomes:
    """Use one CPU of the cluster for each job, and at most `workers` at once."""
    recipes = {job.recipe.digest: job.recipe for job in jobs}
    inputs = {digest: _inputs(recipe) for digest, recipe in recipes.items()}
    _connect(address)
    try:
        # One retry moves a run off a lost node. A run that kills its process then fails alone.
        task = ray.remote(num_cpus=1, max_retries=1)(_work)
        waiting = deque(jobs)
        running: dict[ray.ObjectRef, Job] = {}
        while waiting or running:
            while waiting and len(running) < (workers or _MOST_IN_FLIGHT):
                job = waiting.popleft()
                running[task.remote(job, inputs[job.recipe.digest])] = job
            [ended], _ = ray.wait(list(running))
            job = running.pop(ended)
            try:
                outcome = ray.get(ended)
            except ray.exceptions.RayError as error:
                outcome = _Outcome(_reason(error), str(error).encode(), {})
            _store(outcome, folder, job.id)
            yield job, outcome.failure
    finally:
        ray.shutdown()


def _connect(address: str) -> None:
    warnings.filterwarnings("ignore", "Tip: ", FutureWarning)
    try:
        # Ray itself would knock at a closed port for many minutes.
        if (url := urlsplit(address if "://" in address else f"//{address}")).port:
            socket.create_connection((url.hostname, url.port), _CONNECT_SECONDS).close()
        # Ray puts the driver's directory on every worker's path, ahead of the sources that we send.
        with TemporaryDirectory() as empty, chdir(empty):
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        raise UserError(
            f"Cannot join the Ray cluster at {address!r}: {str(error).rstrip('.')}. Start one "
            "with `ray start --head`, and give its HOST:PORT from a machine of the cluster."
        ) from None


def _reason(error: Exception) -> str:
    if isinstance(error, ray.exceptions.WorkerCrashedError):
        return "Its Ray worker died twice."
    last = str(error).strip().splitlines()[-1]
    return f"Ray could not run it. Is fedward installed on every node? {last}"


def _table_name(table: Path) -> str:
    return f"tables/{table.name}"


def _inputs(recipe: Recipe) -> dict[str, bytes]:
    """The table and the plug-ins, by their paths in a worker's scratch folder."""
    paths = {_table_name(recipe.table): recipe.table} if recipe.table else {}
    for module, path in recipe.modules.items():
        stem = module.replace(".", "/") + ("/__init__" if path.stem == "__init__" else "")
        paths[stem + path.suffix] = path
    return {name: path.read_bytes() for name, path in paths.items()}


def _work(job: Job, inputs: dict[str, bytes]) -> _Outcome:
    with TemporaryDirectory(prefix="fedward-") as scratch:
        home, out, log = (Path(scratch).resolve() / name for name in ("inputs", "run", "log"))
        _write(inputs, home)
        table = {"clients": _table_name(job.recipe.table)} if job.recipe.table else {}
        recipe = replace(job.recipe, settings={**job.recipe.settings, **table}, folders=(home,))
        failure = execute(replace(job, recipe=recipe), out, log)
        paths = [] if failure else [path for path in out.rglob("*") if path.is_file()]
        files = {path.relative_to(out).as_posix(): path.read_bytes() for path in paths}
        return _Outcome(failure, log.read_bytes(), files)


def _store(outcome: _Outcome, folder: SweepFolder, run_id: str) -> None:
    """The folder appears whole, in place of any unfinished attempt, or not at all."""
    folder.log(run_id).write_bytes(outcome.log)
    if outcome.failure is None:
        arriving = folder.run(f"{run_id}.arriving")
        _write(outcome.files, arriving)
        shutil.rmtree(folder.run(run_id), ignore_errors=True)
        arriving.rename(folder.run(run_id))


def _write(files: dict[str, bytes], root: Path) -> None:
    root.mkdir(exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
