"""The `fedward` command. Each command imports its machinery only when it runs."""

import io
import sys

import typer

from federation.errors import RunError, UserError
from fedward.cli import demo, deploy, incentives, listing, plan, policy, report, sweep, train
from fedward.startup import spare_the_collector

app = typer.Typer(
    help="Federated reinforcement learning under attack.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(train.train)
app.command()(plan.plan)
app.command()(incentives.incentives)
app.command()(sweep.sweep)
app.command()(report.report)
app.command()(policy.evaluate)
app.command()(policy.export)
app.command()(policy.record)
app.command("list")(listing.listing)
app.add_typer(deploy.app, name="deploy")


def main() -> None:
    """Run the command line. A user's mistake exits 2, and a failed run exits 1."""
    spare_the_collector()
    sys.path.append("")  # Plug-ins named as module:attribute may sit in the working directory.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a letter of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (UserError, RunError) as error:
        print(f"fedward: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
