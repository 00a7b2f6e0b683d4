"""`fedward deploy`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import quote
from typing import Annotated, Any

import typer

from fedward.cli.job import OutOption, ResumeFlag, SetOption, SourceArgument, overrides
from fedward.cli.output import JsonFlag, print_json, reserved_stdout

app = typer.Typer(help="Run a federation of real machines.", no_args_is_help=True)

Names = Annotated[list[str], typer.Argument(metavar="NODE...", help="A name for each node.")]
ServerPath = Annotated[Path, typer.Argument(metavar="FOLDER", help="The server's folder.")]


def _port(purpose: str) -> Any:
    return typer.Option(min=1, max=65535, metavar="PORT", help=purpose)


@app.command()
def init(
    host: Annotated[str, typer.Argument(help="The server's name or address, as nodes dial it.")],
    names: Names,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")] = Path("deployment"),
    fleet_port: Annotated[int, _port("Open to nodes: enrolment.")] = 9092,
    stream_port: Annotated[int, _port("Open to nodes: rounds.")] = 9093,
    control_port: Annotated[int, _port("Loopback only: submitting runs.")] = 9091,
) -> None:
    """Write keys and certificates, in one folder per machine."""
    from fedward.deployment.folders import Ports, initialize

    initialize(out, host, names, Ports(fleet_port, stream_port, control_port))
    folder = quote(str(out / "server"))
    print(
        f"Wrote {out}. Move each folder to its machine, and open ports {fleet_port} and "
        f"{stream_port} of {host} to the nodes. Then:\n"
        f"  on the server:  fedward deploy server {folder}\n"
        f"  on each node:   fedward deploy node {quote(str(out / 'nodes' / names[0]))}\n"
        f"  on the server:  fedward deploy run {folder}"
    )


@app.command()
def add(
    folder: ServerPath,
    names: Names,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For their folders [default: FOLDER/../nodes]"),
    ] = None,
) -> None:
    """Write folders for more nodes."""
    from fedward.deployment.folders import ServerFolder, add_nodes

    parent = out or folder.resolve().parent / "nodes"
    add_nodes(ServerFolder.read(folder), names, parent)
    print(f"Wrote a folder for each in {parent}. Restart the server to admit them.")


@app.command()
def server(folder: ServerPath) -> None:
    """Run the server's side until it is stopped."""
    from federation.errors import UserError
    from fedward.deployment.folders import CONNECTION, ServerFolder
    from fedward.deployment.processes import state_folder
    from fedward.deployment.proxy import find_nginx
    from fedward.deployment.server import pause, running_server

    site = ServerFolder.read(folder)
    if not (nginx := find_nginx()):
        raise UserError(
            "The server needs nginx to keep Flower's Control API from the network. Install it, as "
            "with `apt-get install nginx`."
        )
    home = state_folder(f"server-{site.ports.control}")
    with _until_stopped(status=0), running_server(site, home, nginx) as services:
        print(
            f"Ready for nodes at {site.host}. Submit a run with either of:\n"
            f"  fedward deploy run {quote(str(folder))}\n"
            f"  FLWR_HOME={quote(str(home))} flwr run . {CONNECTION} --stream",
            flush=True,
        )
        while True:
            pause(services)


@app.command()
def node(
    folder: Annotated[Path, typer.Argument(help="This node's folder.")],
    env_kwargs: Annotated[
        str, typer.Option(metavar="'A=1, B=2'", help="This node's own environment arguments.")
    ] = "",
    refuse_attacks: Annotated[
        bool, typer.Option("--refuse-attacks", help="Play honestly when a run simulates an attack.")
    ] = False,
    rogue: Annotated[
        str, typer.Option(metavar="ATTACK", help="For drills: attack, unknown to the server.")
    ] = "",
    rogue_intensity: Annotated[float, typer.Option(min=0, max=1e6, help="How hard.")] = 1.0,
) -> None:
    """Run a node until it is stopped."""
    from client_app.host import NodeOptions
    from fedward.deployment.folders import NodeFolder
    from fedward.deployment.node import keep_running
    from fedward.deployment.processes import state_folder

    site = NodeFolder.read(folder)
    config: dict[str, str | float | bool] = {
        "env-kwargs": env_kwargs,
        "allow-simulated-attacks": not refuse_attacks,
        "rogue": rogue,
        "rogue-intensity": rogue_intensity,
    }
    NodeOptions.parse(config)
    with _until_stopped(status=0):
        keep_running(site, state_folder(f"node-{site.name}"), config)


@app.command()
def run(
    folder: ServerPath,
    source: SourceArgument = None,
    assignments: SetOption = None,
    out: OutOption = None,
    resume: ResumeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a job on the server that runs on this machine, and exit with its status."""
    from fedward.deployment.folders import ServerFolder

    site = ServerFolder.read(folder)

    def work(job: Any) -> dict[str, Any]:
        from fedward.deployment.jobs import submit

        return submit(site, job)

    _carry_out(work, source, overrides(source, assignments, out, resume), as_json)


@app.command()
def local(
    source: SourceArgument = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, max=64, metavar="N", help="Nodes to start [default: 2]")
    ] = None,
    assignments: SetOption = None,
    out: OutOption = None,
    resume: ResumeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Start a real federation on this machine, run a job on it, and take it down."""

    def work(job: Any) -> dict[str, Any]:
        from fedward.deployment.local import run_locally

        return run_locally(job, nodes)

    _carry_out(work, source, overrides(source, assignments, out, resume), as_json)


def _carry_out(
    work: Callable[[Any], dict[str, Any]],
    source: str | None,
    changes: dict[str, Any],
    as_json: bool,
) -> None:
    with _until_stopped(status=130), reserved_stdout():
        from fedward import training

        job = training.job(source, **changes)
        try:
            summary = work(job)
        except KeyboardInterrupt:
            folder = quote(job.settings.out)
            print(f"Interrupted. Continue with --resume --out {folder}", file=sys.stderr)
            raise
    if as_json:
        print_json(summary)


@contextmanager
def _until_stopped(status: int) -> Iterator[None]:
    from fedward.deployment.processes import interrupt_on_termination

    interrupt_on_termination()
    try:
        yield
    except KeyboardInterrupt:
        raise typer.Exit(status) from None
