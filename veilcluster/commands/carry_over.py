"""`carry-over`: let a new study start from an earlier model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument


def register(app: typer.Typer) -> None:
    app.command()(carry_over)


def carry_over(
    model: Annotated[Path, Argument(metavar="MODEL", help="The earlier study's model.json.")],
) -> None:
    """Print a [previous] section. A study that ends with it keeps the model's cluster numbers."""
    import tomli_w

    from veil_core.model import read_model
    from veil_core.previous import Previous

    earlier = read_model(model)
    previous = Previous.of(earlier.study, earlier.encoding, earlier.centres, earlier.private)
    section = tomli_w.dumps({"previous": previous.model_dump(exclude_defaults=True)}, indent=0)
    print("\n# The earlier centres, cluster by cluster. Whoever reads this study sees them.")
    print(section.replace("[\n", "[").replace(",\n]", "]").replace(",\n", ", "), end="")
