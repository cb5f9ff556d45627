"""Reading and writing clean CSV and Parquet tables."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from veil_core.columns import Column, category_key
from veil_core.errors import InputError
from veil_party.tables.settings import AS_DECLARED, AS_FOUND

ROW = "veilcluster.row"


@dataclass(frozen=True)
class Values:
    values: np.ndarray
    ids: np.ndarray | None
    row_numbers: np.ndarray
    id_name: str | None = None


@dataclass(frozen=True)
class SiteTable:
    features: np.ndarray
    outcomes: np.ndarray
    ids: np.ndarray | None
    row_numbers: np.ndarray
    clipped: dict[str, float] = field(default_factory=dict)
    missing: dict[str, float] = field(default_factory=dict)
    id_name: str | None = None


@dataclass(frozen=True)
class Draft:
    columns: dict
    table: object
    set_aside: dict


def _frame(source, table):
    if isinstance(source, pd.DataFrame):
        return source
    if source.suffix == ".parquet":
        return pd.read_parquet(source)
    return pd.read_csv(source, names=table.names, na_values=["?"], dtype={table.id: str})


def read_columns(source, columns, table, sources={}, format=AS_FOUND):
    frame = _frame(source, table)
    values = np.full((len(frame), len(columns)), np.nan)
    for index, (name, column) in enumerate(columns.items()):
        origin = sources.get(name, AS_DECLARED)
        if origin.absent:
            continue
        if (origin.name or name) not in frame:
            raise InputError(f"{source}: no column `{origin.name or name}`")
        cells = frame[origin.name or name]
        cells = cells.mask(cells.isin([*column.missing, *table.missing, *origin.missing]))
        if column.categories:
            ranks = {category_key(c): rank for rank, c in enumerate(column.categories)}
            values[:, index] = cells.map(lambda c: ranks[category_key(c)], na_action="ignore")
        else:
            values[:, index] = cells.astype(float) * origin.multiply + origin.add
    ids = frame[table.id].to_numpy(object) if table.id else None
    rows = frame[ROW].to_numpy() if ROW in frame else np.arange(1, len(frame) + 1)
    return Values(values, ids, rows, table.id)


def read_table(source, study, sources={}, format=AS_FOUND):
    columns, count = study.features | study.outcomes, len(study.features)
    read = read_columns(source, columns, study.table, sources)
    pairs = list(zip(columns.items(), read.values.T, strict=True))
    return SiteTable(
        study.encoding.encode(read.values[:, :count]),
        study.outcome_encoding.encode(read.values[:, count:]),
        read.ids,
        read.row_numbers,
        {name: float(((x < c.low) | (x > c.high)).mean()) for (name, c), x in pairs},
        {name: float(np.isnan(x).mean()) for (name, _), x in pairs},
        read.id_name,
    )


def read_text_column(source, name, table, format=AS_FOUND):
    return _frame(source, table)[name].astype(str).to_numpy(object)


def draft_columns(paths, table, exclude=(), format=AS_FOUND):
    frame = pd.concat([_frame(path, table) for path in paths])
    columns, set_aside = {}, {}
    for name, cells in frame.items():
        if name in exclude or name == table.id:
            continue
        if cells.nunique() < 2:
            set_aside[name] = "it has one value"
        elif cells.dtype.kind in "if":
            columns[name] = Column(bounds=(float(cells.min()), float(cells.max())), from_data=True)
        else:
            columns[name] = Column(categories=sorted(cells.dropna().unique()), from_data=True)
    return Draft(columns, table, set_aside)


def write_values(path, columns, values, ids=None, id_name=None, row_numbers=None):
    frame = pd.DataFrame(values, columns=list(columns))
    for name, column in columns.items():
        if column.categories:
            frame[name] = frame[name].map(dict(enumerate(map(str, column.categories))))
    if ids is not None:
        frame[id_name] = ids
    if row_numbers is not None:
        frame[ROW] = row_numbers
    frame.to_parquet(path)


def write_labels(target, table, clusters):
    key = {"row": table.row_numbers} if table.ids is None else {table.id_name: table.ids}
    if isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(key | dict(clusters)).to_csv(target, index=False)
