"""A rehearsal's tables: dealt out to the parties, and pooled for the comparison."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.errors import InputError
from veil_core.study import Study, Table
from veil_party.tables import Values, read_columns, read_table, read_text_column, write_values
from veil_party.tables.arrow import Texts, as_text, from_numbers
from veil_party.tables.store import Ids
from veilcluster.rehearsal.planning import ROW_ID, Options


@dataclass(frozen=True)
class Originals:
    rows: Floats  # encoded
    known: Ints | None  # each row's class in the --label column


def deal(table: Path, study: Study, options: Options, paths: Mapping[str, Path]) -> None:
    """Split one table by columns, or by rows at random. Rows keep their ids and numbers."""
    read = _read_whole(table, study, options)
    columns = study.features | study.outcomes
    hands = np.random.default_rng().permutation(len(read.values)) % len(paths)
    for hand, (name, path) in enumerate(paths.items()):
        rows = slice(None) if study.is_vertical else hands == hand
        held = {c: column for c, column in columns.items() if c in study.at(name).columns}
        values = read.values[rows][:, np.isin(list(columns), list(held))]
        ids = None if read.ids is None else read.ids[rows]
        write_values(path, held, values, ids, read.id_name, read.row_numbers[rows])


def pool(tables: list[Path], study: Study, options: Options) -> Originals:
    if study.is_vertical and len(tables) > 1:
        rows, labels = _joined(tables, study, options)
    else:
        settings = _table_settings(study, options)
        whole = study.narrowed(table=settings)
        rows = np.vstack(
            [read_table(table, whole, {}, options.reading).features for table in tables]
        )
        labels = [_label_of(table, settings, options) for table in tables if options.label]
    if 0 < len(rows) < study.clustering.k[1]:
        raise InputError(f"{len(rows)} rows cannot form {study.clustering.k[1]} clusters; lower k")
    if not labels:
        return Originals(rows, None)
    texts = np.concatenate(labels)
    classes = _numbered(texts)
    return Originals(rows, np.array([classes[text] for text in texts.tolist()], int))


def _joined(tables: list[Path], study: Study, options: Options) -> tuple[Floats, list[Texts]]:
    """The people in common, with every party's columns. The first table holds the label."""
    sites = {
        name: read_table(table, study.at(name), {}, options.reading)
        for name, table in zip(study.holdings, tables, strict=True)
    }
    rows_by_id = {name: _numbered(site.ids or ()) for name, site in sites.items()}
    first, *others = rows_by_id.values()
    common = [person for person in first if all(person in known for known in others)]
    places = {name: [own[person] for person in common] for name, own in rows_by_id.items()}
    rows = np.empty((len(common), study.encoding.width), np.float32)
    for name, site in sites.items():
        rows[:, study.coordinates_of(name)] = site.features[places[name]]
    in_first = next(iter(places.values()))
    return rows, [_label_of(tables[0], study.table, options)[in_first]] if options.label else []


def _numbered(texts: Iterable[str]) -> dict[str, int]:
    """A number for each distinct text. NumPy's own sort of such text can crash the process."""
    return {text: number for number, text in enumerate(dict.fromkeys(texts))}


def _label_of(table: Path, settings: Table, options: Options) -> Texts:
    return read_text_column(table, options.label or "", settings, options.reading)


def _table_settings(study: Study, options: Options) -> Table:
    """Those of the user's own file, which lacks the id that a vertical rehearsal may make up."""
    made_up = study.is_vertical and study.table.id == ROW_ID and options.id is None
    return study.table.model_copy(update={"id": None}) if made_up else study.table


def _read_whole(table: Path, study: Study, options: Options) -> Values:
    settings = _table_settings(study, options)
    read = read_columns(table, study.features | study.outcomes, settings, {}, options.reading)
    if settings.id == study.table.id:
        return read
    ids = Ids([as_text(from_numbers(read.row_numbers))])
    return Values(read.values, ids, read.row_numbers, ROW_ID)
