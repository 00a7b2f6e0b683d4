"""The `fedward` command. Each command imports its machinery only when it runs."""

import sys
from importlib import import_module

import typer

from federation.errors import RunError, UserError

COMMANDS = {
    "train": "train",
    "plan": "plan",
    "incentives": "incentives",
    "sweep": "sweep",
    "report": "report",
    "evaluate": "policy",
    "export": "policy",
    "record": "policy",
    "demo": "demo",
}


def main() -> None:
    """Run the command line. A user's mistake exits 2, and a failed run exits 1."""
    app = typer.Typer(
        help="Federated reinforcement learning under attack.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for name, module in COMMANDS.items():
        try:
            app.command(name)(getattr(import_module(f"fedward.cli.{module}"), name))
        except ModuleNotFoundError:
            continue
    app.command("list")(import_module("fedward.cli.listing").listing)
    try:
        app.add_typer(import_module("fedward.cli.deploy").app, name="deploy")
    except ModuleNotFoundError:
        pass
    # Plug-ins named as module:attribute may sit in the working directory.
    sys.path.append("")
    try:
        app()
    except (UserError, RunError) as error:
        print(f"fedward: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
