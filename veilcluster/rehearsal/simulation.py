"""Rehearse a study on tables that one person holds, with a real process for every role."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.errors import InputError
from veil_core.findings import Findings
from veil_core.settings import validated
from veil_core.study import MOST_PARTIES, Masking, Study, Table, read_study
from veil_party.tables import (
    TableFormat,
    draft_columns,
    read_columns,
    read_table,
    read_text_column,
    write_values,
)
from veilcluster.outputs import new_results, write_rehearsal_outputs
from veilcluster.rehearsal.comparison import Comparison, compare
from veilcluster.rehearsal.processes import run_study

DEFAULT_PARTIES = 3
MOST_PROCESSES = min(MOST_PARTIES, 64)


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
    compare: bool = True
    reading: TableFormat = field(default_factory=TableFormat)


@dataclass(frozen=True)
class Rehearsal:
    study: Study
    findings: Findings
    comparison: Comparison | None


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
    return study.changed(parties=(), **given), set_aside


def simulate(
    study: Study,
    tables: Sequence[Path],
    options: Options,
    out: Path,
    progress: Callable[[str], None],
) -> Rehearsal:
    """`out` appears, or is changed, only when the whole rehearsal has succeeded."""
    names = _party_names(tables, options.parties)
    if study.privacy.honest_parties > len(names):
        raise InputError(f"honest parties: there are only {len(names)} parties")
    progress("Encode")
    known = _known_classes(tables, study, options)
    originals = _pooled_rows(tables, study, options) if options.compare else None
    with new_results(out) as draft, tempfile.TemporaryDirectory() as scratch:
        dealt = len(tables) < len(names)
        paths = _deal(tables[0], study, options, len(names), Path(scratch)) if dealt else tables
        by_party = dict(zip(names, paths, strict=True))
        study, findings = run_study(study, by_party, draft, progress, options.reading)
        model = findings.model.model_copy(update={"private": False})
        findings = findings.model_copy(update={"model": model})
        comparison = None if originals is None else compare(study, findings, originals, known)
        write_rehearsal_outputs(draft, study, findings, comparison)
    return Rehearsal(study, findings, comparison)


def _draft(tables: Sequence[Path], options: Options) -> tuple[Study, dict[str, str]]:
    if options.k is None:
        raise InputError("say how many clusters to find: -k 4, or a range such as -k 2-8")
    exclude = [name for name in (options.label, options.id) if name]
    draft = draft_columns(tables, Table(id=options.id), exclude, options.reading)
    settings = {
        "name": tables[0].stem,
        "clustering": {"k": options.k},
        "table": draft.table,
        "columns": draft.columns,
    }
    return validated(Study, settings, "options"), dict(draft.set_aside)


def _party_names(tables: Sequence[Path], parties: int | None) -> list[str]:
    count = len(tables) if len(tables) > 1 else DEFAULT_PARTIES if parties is None else parties
    if not 1 <= count <= MOST_PROCESSES:
        raise InputError(f"a rehearsal runs 1 to {MOST_PROCESSES} parties, each as a process")
    if parties not in (None, count):
        raise InputError(f"--parties {parties}: each of the {count} tables is one party already")
    if len({table.resolve() for table in tables}) < len(tables):
        raise InputError("a table is given twice, so its people would be exposed twice")
    numbered = [f"party-{number}" for number in range(1, count + 1)]
    stems = [re.sub(r"[^\w.-]+", "-", table.stem, flags=re.ASCII).strip("._-") for table in tables]
    usable = {stem.lower() for stem in stems if 0 < len(stem) < 64} - {"coordinator"}
    return stems if len(usable) == count else numbered


def _pooled_rows(tables: Sequence[Path], study: Study, options: Options) -> Floats:
    rows = np.vstack([read_table(table, study, {}, options.reading).features for table in tables])
    if len(rows) < study.clustering.k[1]:
        raise InputError(f"{len(rows)} rows cannot form {study.clustering.k[1]} clusters; lower k")
    return rows


def _known_classes(tables: Sequence[Path], study: Study, options: Options) -> Ints | None:
    if options.label is None:
        return None
    texts = [read_text_column(t, options.label, study.table, options.reading) for t in tables]
    return np.unique(np.concatenate(texts), return_inverse=True)[1]


def _deal(table: Path, study: Study, options: Options, parties: int, folder: Path) -> list[Path]:
    """Deal one table's rows at random. They keep their ids and row numbers."""
    read = read_columns(table, study.columns, study.table, {}, options.reading)
    hands = np.random.default_rng().permutation(len(read.values)) % parties
    paths = [folder / f"{hand}.parquet" for hand in range(parties)]
    for hand, path in enumerate(paths):
        mine = hands == hand
        ids = None if read.ids is None else read.ids[mine]
        write_values(
            path, study.columns, read.values[mine], ids, read.id_name, read.row_numbers[mine]
        )
    return paths
