"""The many ways to write one column name, and to write "no value"."""

import re
from collections.abc import Sequence

from veil_core.columns import category_key

# In the form that `category_key` gives. A category that the study lists is never missing.
USUAL_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "#null!", "\\n"}
    | {"none", "missing", "?", ".", "-", "--", "---", "–", "—"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#nv"}  # a spreadsheet's error cells
)
# Where a number or a date belongs these can mean nothing else; as categories they are answers.
UNMEASURED = USUAL_MISSING | {"unknown", "not available", "not recorded", "not measured"}


def name_key(name: str) -> str:
    """`Body mass`, `body_mass` and `BodyMass` are one name; `x1_1` and `x11` are two."""
    return re.sub(r"(?<!\d)[ _]|[ _](?!\d)", "", category_key(name).removeprefix("# "))


def positions_of(name: str, names: Sequence[str], keys: Sequence[str]) -> list[int]:
    """The columns that go by a name, given their names and keys. An exact spelling wins."""
    key = name_key(name)
    alike = [position for position, other in enumerate(keys) if other == key and key]
    return [position for position in alike if names[position] == name] or alike
