"""Rendering templates. Whatever is not `Markup` is escaped, so users' text stays text."""

import base64
import csv
import io
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

# Okabe and Ito's colours, which colour-blind readers can tell apart, then two of Paul Tol's.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933")
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def render(template: str, **values: Any) -> Markup:
    """A page extends `page.html` and fills its blocks `title`, `subtitle` and `body`."""
    return Markup(_environment().get_template(template).render(values))


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def scientific(number: float) -> str:
    """1e-06 as 10⁻⁶, which readers who do not program know."""
    digits, _, exponent = f"{number:g}".partition("e")
    if not exponent:
        return digits
    power = "10" + str(int(exponent)).translate(SUPERSCRIPTS)
    return power if digits == "1" else f"{digits} × {power}"


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """CSV in which a spreadsheet takes no text for a formula."""

    def as_text(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS)
        return f"'{cell}" if risky else cell

    text = io.StringIO()
    csv.writer(text).writerows([as_text(cell) for cell in row] for row in (header, *rows))
    return text.getvalue()


def download(name: str, text: str) -> Markup:
    """A link that holds its own file. The byte order mark tells Excel that CSV is UTF-8."""
    data = base64.b64encode(text.encode("utf-8-sig" if name.endswith(".csv") else "utf-8"))
    link = Markup('<a class="download" download="{0}" href="data:text/plain;base64,{1}">{0}</a>')
    return link.format(name, data.decode())


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("veilcluster.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["as"] = format  # {{ share | as(".0%") }}
    environment.filters["scientific"] = scientific
    environment.globals |= {"colour": colour, "version": version("veilcluster"), "zip": zip}
    return environment
