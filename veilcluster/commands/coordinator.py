"""`coordinator`: the service that sites dial."""

from pathlib import Path
from typing import Annotated

import typer

from veilcluster.commands.options import KEYS, Keys


def register(app: typer.Typer) -> None:
    app.command()(coordinator)


def coordinator(
    listen: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT",
            help="The address and port to bind; it need not be the public name.",
        ),
    ] = "0.0.0.0:8443",
    keys: Keys = KEYS,
    state: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for its mail and its reports.")
    ] = Path("veilcluster-state"),
    ray: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="A Ray cluster's address. [default: its own Ray, on loopback]"
        ),
    ] = None,
    quota: Annotated[
        float,
        typer.Option(min=0, max=2**20, metavar="GIB", help="How much one party may have stored."),
    ] = 8.0,
) -> None:
    """Relay and cluster for any number of studies, until stopped."""
    from veil_coordinator.relay.server import ServerSettings
    from veil_core.transport import parse_address
    from veilcluster.deployment.coordinating import coordinate

    try:
        settings = ServerSettings(parse_address(listen), keys, state, int(quota * 2**30))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    coordinate(settings, ray, state / "reports")
