"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

SITE_FILE, KEYS = Path("site.toml"), Path("keys")

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study that all sites share.")]
SiteFile = Annotated[Path, typer.Option(metavar="FILE", help="This site's own file.")]
Keys = Annotated[Path, typer.Option(metavar="DIR", help="The folder of keys and certificates.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Folder for the results. [default: a new one]")
]
