"""The ServerApp: checks the settings, takes the run folder, reaches the nodes and trains."""

import secrets
import time
from contextlib import closing
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp
from threadpoolctl import threadpool_limits

from federation.errors import UserError
from federation.grid import CarrierGrid
from federation.settings import Settings, home
from server_app.connection.opening import connect, is_simulation
from server_app.patience import Patience
from server_app.preparation import Prepared, prepare, simulated_secret
from server_app.progress import Display
from server_app.records import check_tensorboard
from server_app.resuming import check_resumable, continued
from server_app.roster import Roster
from server_app.rounds import Rounds
from server_app.run_folder import RunFolder, new_folder
from server_app.training import Training

_REPLY_OVERHEAD = 4096

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    """Run the job that `context.run_config` describes."""
    started = time.monotonic()
    prepared = prepare(continued(anchored(Settings.parse(context.run_config), home())))
    settings, folder = prepared.settings, folder_for(prepared.settings, home())
    shown = bool(context.node_config.get("progress", True))
    # One BLAS thread: sums then keep their order, and the cores stay with the clients.
    with folder.locked(), threadpool_limits(1), Display(settings, folder.path, shown) as display:
        unfinished = _admit(folder, prepared)
        display.open()
        if unfinished:
            _train(grid, context, prepared, folder, display, started)
        display.conclude(folder.summary() or {})


def anchored(settings: Settings, base: Path) -> Settings:
    """These settings, with their paths made absolute."""
    paths = {
        key: str(base / Path(value).expanduser())
        for key, unset in (("out", "auto"), ("clients", "generated"))
        if (value := getattr(settings, key)) != unset
    }
    return settings.model_copy(update=paths)


def folder_for(settings: Settings, base: Path) -> RunFolder:
    """The folder that `out` names, if this run may use it, or a new one under `base`."""
    if settings.tensorboard:
        check_tensorboard()
    if settings.out == "auto":
        if settings.resume:
            raise UserError("To resume, name the run's folder with --out, or with `out`.")
        return RunFolder(new_folder(base / "runs", settings.env))
    folder = RunFolder(Path(settings.out))
    if not (settings.resume and folder.started):
        folder.check_free()
    return folder


def _admit(folder: RunFolder, prepared: Prepared) -> bool:
    """Check the folder now that it is ours alone. Returns whether rounds are left to play."""
    if prepared.settings.resume and folder.started:
        return check_resumable(folder, prepared) or folder.summary() is None
    folder.check_free()
    return True


def _secret(folder: RunFolder, seed: int, simulation: bool) -> bytes:
    derived = simulated_secret(seed)
    secret = folder.secret() if folder.started else derived
    # Every node is told the seed, so a real one could work out a secret derived from it.
    return secrets.token_bytes() if secret == derived and not simulation else secret


def _train(
    grid: Grid,
    context: Context,
    prepared: Prepared,
    folder: RunFolder,
    display: Display,
    started: float,
) -> None:
    settings, simulation = prepared.settings, is_simulation(grid, context)
    secret = _secret(folder, settings.seed, simulation)
    roster = Roster(settings, prepared.table, secret)
    row_bytes = 4 * prepared.parameters + 20
    limit = settings.num_clients * row_bytes + _REPLY_OVERHEAD
    with connect(grid, context, settings, max_reply_bytes=limit) as connection:
        local = isinstance(grid, CarrierGrid)
        pinned = prepared.table.nodes if prepared.table and not simulation else None
        rounds = Rounds(settings, roster, connection, secret, local=local, pinned=pinned)
        with closing(rounds.own.learner):
            training = Training(settings, folder, rounds, started)
            folder.reopen()
            folder.write_start(settings, prepared.identity, secret)
            patience = Patience(rounds.exchange, connection, settings.quorum_wait)
            final_return = training.run(patience, display)
        nodes = [connection.nodes[node] for node in rounds.exchange.hosts.tolist()]
        source = "nodes" if settings.server_env == "none" else "server"
        notes = {"return_source": source, "reward_factor": roster.terms.factor}
        folder.write_summary(
            {"out": str(folder.path), **notes, **training.summary(final_return, nodes)}
        )
