"""From the command line's options to the study that is rehearsed, and its parties."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from veil_core.errors import InputError
from veil_core.settings import validated
from veil_core.study import Masking, Study, Table, read_study
from veil_party.tables import Draft, TableFormat, draft_columns
from veilcluster import terminal

DEFAULT_PARTIES = 3
MOST_PROCESSES = 64
ROW_ID = "row"  # stands in for an id when one table's columns are dealt out


@dataclass(frozen=True)
class Options:
    """What the command line may say. `None` leaves the study's own setting."""

    study: Path | None = None
    k: str | None = None
    parties: int | None = None
    epsilon: float | None = None
    label: str | None = None
    id: str | None = None
    masking: Masking | None = None
    noise: bool | None = None
    honest_parties: int | None = None
    vertical: bool = False
    compare: bool = True
    reading: TableFormat = field(default_factory=TableFormat)


def plan(tables: Sequence[Path], options: Options) -> tuple[Study, dict[str, str]]:
    """The study to rehearse, and the reason for each column that was set aside."""
    study, set_aside = (read_study(options.study), {}) if options.study else _draft(tables, options)
    if options.label in study.features:
        raise InputError(f"--label {options.label}: the study clusters on that column")
    privacy = {
        name: getattr(options, name) for name in ("epsilon", "masking", "noise", "honest_parties")
    }
    changes = {"privacy": privacy, "clustering": {"k": options.k}, "table": {"id": options.id}}
    given = {
        section: {name: value for name, value in settings.items() if value is not None}
        for section, settings in changes.items()
    }
    study = study.changed(parties=(), roles={"lead": None, "shifter": None}, **given)
    if options.vertical and not study.is_vertical:
        study = study.changed(**_split_by_columns(study, tables, options))
    return study, set_aside


def party_names(study: Study, tables: Sequence[Path], options: Options) -> list[str]:
    usual = len(study.holdings) or DEFAULT_PARTIES
    count = (
        len(tables) if len(tables) > 1 else usual if options.parties is None else options.parties
    )
    if not 1 <= count <= MOST_PROCESSES:
        raise InputError(f"a rehearsal runs 1 to {MOST_PROCESSES} parties, each as a process")
    if options.parties not in (None, count):
        raise InputError(f"--parties: each of the {count} tables is one party already")
    if len({table.resolve() for table in tables}) < len(tables):
        raise InputError("a table is given twice, so its people would be exposed twice")
    if study.privacy.honest_parties > count:
        raise InputError(f"honest parties: there are only {count} parties")
    if study.is_vertical:
        if count != usual:
            raise InputError(f"give one table, or one for each of: {', '.join(study.holdings)}")
        return list(study.holdings)
    stems = [re.sub(r"[^\w.-]+", "-", table.stem, flags=re.ASCII).strip("._-") for table in tables]
    usable = {stem.lower() for stem in stems if 0 < len(stem) < 64} - {"coordinator"}
    return stems if len(usable) == count > 1 else [f"party-{n}" for n in range(1, count + 1)]


def _draft(tables: Sequence[Path], options: Options) -> tuple[Study, dict[str, str]]:
    if options.k is None:
        raise InputError("say how many clusters to find: -k 4, or a range such as -k 2-8")
    groups = [[table] for table in tables] if options.vertical else [tables]
    drafts = [_draft_columns(group, Table(id=options.id), options) for group in groups]
    for note in (note for draft in drafts for note in draft.stray_notes):
        terminal.note(note)
    settings = {
        "name": tables[0].stem,
        "clustering": {"k": options.k},
        "table": drafts[0].table,
        "columns": {name: column for draft in drafts for name, column in draft.columns.items()},
    }
    set_aside = {name: reason for draft in drafts for name, reason in draft.set_aside.items()}
    return validated(Study, settings, "options"), set_aside


def _draft_columns(tables: Sequence[Path], table: Table, options: Options) -> Draft:
    """Of vertically split tables only the first need have the label."""
    label = options.label or ""
    exclude = filter(None, [table.id, None if options.vertical else label])
    draft = draft_columns(tables, table, list(exclude), options.reading)
    columns = {name: c for name, c in draft.columns.items() if name.casefold() != label.casefold()}
    return replace(draft, columns=columns)


def _split_by_columns(study: Study, tables: Sequence[Path], options: Options) -> dict[str, Any]:
    """Each table holds the columns that it has; a lone table's are dealt in turn."""
    names, columns = party_names(study, tables, options), list(study.features)
    if len(tables) == 1:
        if len(columns) < len(names):
            raise InputError(f"{len(columns)} columns cannot be dealt to {len(names)} parties")
        held = [columns[turn :: len(names)] for turn in range(len(names))]
    elif study.table.id is None:
        raise InputError("--vertical: name the column on which the tables are joined with --id")
    else:
        drafts = [_draft_columns([table], study.table, options) for table in tables]
        found = [{name.casefold() for name in (*d.columns, *d.set_aside)} for d in drafts]
        held = [[name for name in columns if name.casefold() in there] for there in found]
    return {
        "partition": "vertical",
        "holdings": dict(zip(names, held, strict=True)),
        "table": {"id": study.table.id or ROW_ID},
        "columns": MappingProxyType(study.features),  # replaces them, where a dict would merge
    }
