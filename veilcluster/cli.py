"""The `veilcluster` command: its subcommands, and how failures reach the terminal."""

import sys

import typer

from veil_core.errors import VeilError, plain_lines
from veilcluster.commands import (
    approve,
    carry_over,
    centralised,
    certs,
    coordinator,
    doctor,
    evaluate,
    forecast,
    hide,
    ldp,
    ledger,
    party,
    predict,
    prepare,
    ray,
    simulate,
)

app = typer.Typer(
    help="Cluster several organisations' tables under differential privacy, without pooling them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they can print local variables, and so rows
)


# In the order of a study's life, which is also that of `--help`.
for _command in (
    *(simulate, prepare, forecast),
    *(approve, doctor, party, ledger, coordinator),
    *(predict, carry_over, centralised, evaluate, hide),
    *(certs, ray, ldp),
):
    _command.register(app)


def main() -> None:
    try:
        app(prog_name="veilcluster")
    except VeilError as error:
        print(f"Error: {plain_lines(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
