"""Formulas that a program wrote and no spreadsheet has computed. They would read as missing."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

# A formula whose result is empty text has the type `str`, and is not one of these.
UNCOMPUTED = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,7})"(?![^<>]*t="str")[^<>]*>'
    rb"<f\b[^<>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>"
)
COMPUTE = (
    "is a formula without a stored value; open the workbook in Excel or LibreOffice and save it, "
    "or write values in place of formulas"
)


def uncomputed_cells(path: Path, sheet: str) -> Iterator[tuple[int, int, str]]:
    """The line, the column's position and the name, such as C2, of each in an .xlsx sheet."""
    for letters, digits in UNCOMPUTED.findall(_sheet_xml(path, sheet)):
        column = sum((letter - ord("@")) * 26**power for power, letter in enumerate(letters[::-1]))
        yield int(digits), column - 1, (letters + digits).decode()


def _sheet_xml(path: Path, sheet: str) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            entry = {entry.get("name"): entry for entry in book.iterfind(".//{*}sheet")}[sheet]
            link = next(value for key, value in entry.items() if key.endswith("}id"))
            target = {link.get("Id"): link.attrib["Target"] for link in links}[link]
            return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    except (zipfile.BadZipFile, KeyError, StopIteration, ElementTree.ParseError):
        return b""  # another kind of workbook
