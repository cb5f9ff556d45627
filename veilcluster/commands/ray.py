"""`ray`: the nodes of a Ray cluster for the coordinator."""

from typing import Annotated

import typer

Head = Annotated[
    str, typer.Argument(metavar="HOST:PORT", help="The head's address on the private network.")
]
Cpus = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="How many CPUs to use. [default: all]")
]


def register(app: typer.Typer) -> None:
    ray = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    for command in (head, worker):
        ray.command()(command)
    app.add_typer(ray, name="ray", help="Run a node of a Ray cluster for the coordinator.")


def head(address: Head, cpus: Cpus = None) -> None:
    """Run the first node, until stopped. It needs RAY_AUTH_TOKEN."""
    from veil_coordinator.on_ray.nodes import head_node, keep_running
    from veil_coordinator.relay.logs import log_to_stderr

    log_to_stderr()
    keep_running(head_node(address, cpus))


def worker(address: Head, cpus: Cpus = None) -> None:
    """Run a further node, until stopped. It needs the head's RAY_AUTH_TOKEN."""
    from veil_coordinator.on_ray.nodes import keep_running, worker_node
    from veil_coordinator.relay.logs import log_to_stderr

    log_to_stderr()
    keep_running(worker_node(address, cpus))
