"""One small study, and a table for it that tests save in many ways."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from veil_core.errors import InputError
from veil_core.study import Study
from veil_party.tables import read_columns, read_table

COLUMNS = {
    "age": {"bounds": [18, 90]},
    "body_mass": {"bounds": [30, 150], "unit": "kg"},
    "cost": {"bounds": [0, 30000]},
    "smoker": {"categories": ["never", "former", "current"]},
    "city": {"categories": ["Köln", "St. Gallen, CH"]},
    "admitted": {"bounds": ["2020-01-01", "2024-12-31"]},
}


def study_of(columns=COLUMNS, **table):
    return Study(name="test", clustering={"k": 2}, columns=columns, table=table)


def patients(count=30, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"{7 * number:05d}" for number in range(count)],
            "age": random.integers(18, 90, count),
            "body_mass": random.uniform(40, 120, count).round(1),
            "cost": random.uniform(10, 25000, count).round(2),
            "smoker": random.choice(COLUMNS["smoker"]["categories"], count),
            "city": random.choice(COLUMNS["city"]["categories"], count),
            "admitted": np.datetime64("2021-01-01") + random.integers(0, 1000, count),
        }
    )
    frame.loc[3, ["body_mass", "smoker", "admitted"]] = np.nan
    return frame


def true_values(frame):
    def ranks(name):
        return frame[name].map({text: n for n, text in enumerate(COLUMNS[name]["categories"])})

    days = (frame["admitted"] - pd.Timestamp("1970-01-01")).dt.days
    numbers = frame[["age", "body_mass", "cost"]]
    return np.column_stack([numbers, ranks("smoker"), ranks("city"), days]).astype(float)


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def one_column(folder, cells, column, separator=",", **options):
    """The values read from these cells of a column `x`."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("note", "x"), *(("a", c) for c in cells)])
    study = study_of({"x": column}, missing=options.pop("missing", ()))
    path = saved(folder, text.getvalue())
    return read_columns(path, study.columns, study.table, **options).values[:, 0]


def refusal(source, study, *arguments, **options):
    with pytest.raises(InputError) as caught:
        read_table(source, study, *arguments, **options)
    return str(caught.value)
