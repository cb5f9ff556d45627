"""A first study file, with comments that say what a person still has to decide."""

import math
import re
from collections.abc import Collection, Sequence
from datetime import date
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from pathlib import Path
from typing import Any

import tomli_w

from veil_core.columns import Column
from veil_core.errors import InputError
from veil_core.files import write_text
from veil_core.settings import validated
from veil_core.study import Study, Table
from veil_party.tables import Draft, TableFormat, draft_columns
from veil_party.tables.problems import printable, quoted
from veil_party.tables.spelling import name_key

# Bounds are rounded to a step of at most this share of the range. A finer step would show the
# extreme values; a coarser one would mute the column.
ROUNDING_SHARE = 0.2

TEMPLATE = """\
# A veilcluster study. Every site gets this file, so all of it must be public.
# It is a draft: docs/study.md describes each setting.
format = 1
name = {name}

[privacy]
epsilon = {epsilon}  # smaller is more private and less accurate; see `veilcluster forecast`
delta = {delta}

[clustering]
k = {k}  # a number, or a range such as "2-8" to choose from

[table]
{table}

# These bounds and categories were read off a table, so they can give away someone in it, and a
# party refuses them. For each column:
#   1. Put in what is known without the data, such as the plausible range or the code book's list.
#      Values beyond a bound are clipped to it; a category that is not listed is an error.
#   2. Delete `from_data = true`.
# Delete a line to leave its column out. A column also takes:
#   unit = "mg/dL"      shown in the report
#   missing = [0, 999]  codes for no value
#   scale = "log"       for skewed amounts
#   ordered = true      for categories listed from low to high
#   weight = 2          counts its differences double
#   role = "outcome"    described for each cluster, not clustered on
[columns]
{columns}
"""
NEXT_STEPS = """\
Its bounds and categories come from the data. Replace or confirm them, and delete each
`from_data = true`; until then a party refuses the study.
Then test each site's table with `veilcluster check`."""


def write_draft(
    out: Path,
    paths: Sequence[Path],
    k: str,
    table: Table,
    outcomes: Collection[str],
    exclude: Collection[str],
    format: TableFormat,
) -> str:
    """Write the study, and return what to tell its author."""
    if out.exists():
        raise InputError(f"{out}: exists already; delete it, or name another file with --out")
    draft = draft_columns(paths, table, exclude, format)
    columns = {name: _rounded(c, draft.codes.get(name, [])) for name, c in draft.columns.items()}
    for wanted in outcomes:
        name = next((name for name in columns if name_key(name) == name_key(wanted)), None)
        if name is None:
            raise InputError(f"--outcome {wanted}: use one of {', '.join(map(quoted, columns))}")
        columns[name] = columns[name].model_copy(update={"role": "outcome"})
    settings = {"clustering": {"k": k}, "table": draft.table, "columns": columns}
    study = validated(Study, {"name": printable(paths[0].stem)[:200], **settings}, "options")
    write_text(out, _render(study, draft))
    notes = [f"Set aside {quoted(name)}: {reason}" for name, reason in draft.set_aside.items()]
    notes += draft.stray_notes
    return "\n".join([*notes, f"Wrote {out} with {len(columns)} columns.", NEXT_STEPS])


def _rounded(column: Column, codes: list[int]) -> Column:
    if len(codes) == 2:
        return Column(categories=tuple(codes), from_data=True)
    if column.bounds is None:
        return column
    first, last = column.bounds
    if isinstance(first, date) and isinstance(last, date):
        return Column(bounds=(date(first.year, 1, 1), date(last.year, 12, 31)), from_data=True)
    if codes:
        return column
    low, high = Decimal(str(first)), Decimal(str(last))
    largest = (high - low) * Decimal(str(ROUNDING_SHARE))
    step = max(s for n in (1, 2, 5) if (s := Decimal(n).scaleb(largest.adjusted())) <= largest)
    bounds = (
        float((low / step).to_integral_value(ROUND_FLOOR) * step),
        float((high / step).to_integral_value(ROUND_CEILING) * step),
    )
    fits = math.isfinite(bounds[1] - bounds[0])
    return column.model_copy(update={"bounds": bounds}) if fits else column


def _render(study: Study, draft: Draft) -> str:
    lines = []
    for name, column in study.columns.items():
        settings = column.model_dump(exclude_defaults=True)
        fields = ", ".join(f"{key} = {_toml(value)}" for key, value in settings.items())
        if column.bounds and name in draft.codes:
            lines.append(f"# If these are codes, write categories = {draft.codes[name]} instead.")
        lines.append(
            f"{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else _toml(name)} = {{ {fields} }}"
        )
    if draft.set_aside:
        lines += ["", "# Set aside:"]
        lines += [f"#   {quoted(name)}: {printable(why)}" for name, why in draft.set_aside.items()]
    least, most = study.clustering.k
    return TEMPLATE.format(
        name=_toml(study.name),
        epsilon=study.privacy.epsilon,
        delta=study.privacy.delta,
        k=least if least == most else f'"{least}-{most}"',
        table="\n".join(_table_lines(study.table)),
        columns="\n".join(lines),
    )


def _table_lines(table: Table) -> list[str]:
    lines = []
    if table.names:
        lines.append("# The table has no header row. Rename its columns both here and below.")
        lines.append(f"names = {_toml(table.names)}")
    lines.append("# Empty cells, NA, ? and the like are always missing. List any other codes.")
    lines.append(f"missing = {_toml(table.missing)}")
    lines.append("# With an id the guarantee covers a person; without one, a row.")
    lines.append(f"id = {_toml(table.id)}" if table.id else '# id = "patient_id"')
    lines.append('# repeated_ids = "last"  # keep one row of each id; the default refuses repeats')
    return lines


def _toml(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return tomli_w.dumps({"value": value}).removeprefix("value = ").strip()
