"""The `veilcluster` command: its subcommands, and how failures reach the terminal."""

import pkgutil
import sys
from importlib import import_module

import typer

from veil_core.errors import VeilError
from veilcluster import commands

app = typer.Typer(
    help="Cluster several organisations' tables under differential privacy, without pooling them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they can print local variables, and so rows
)


@app.callback()
def _subcommands() -> None:
    pass


for _module in pkgutil.iter_modules(commands.__path__):
    import_module(f"veilcluster.commands.{_module.name}").register(app)


def main() -> None:
    try:
        app(prog_name="veilcluster")
    except VeilError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
