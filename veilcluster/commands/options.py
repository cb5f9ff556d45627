"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Out = Annotated[
    Path | None, Option(metavar="DIR", help="Folder for the results. [default: a new one]")
]
