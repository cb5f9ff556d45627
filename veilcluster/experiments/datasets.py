"""Tables with known classes: drawn at random, shipped with scikit-learn, or the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.columns import Column
from veil_core.encoding import Encoding
from veil_core.errors import InputError
from veil_core.settings import validated
from veil_core.study import Study, Table
from veil_party.tables import TableFormat, draft_columns, read_encoded, read_text_column

SHIPPED = ("iris", "wine", "breast_cancer", "digits")
GAUSSIAN_CLASSES = 4
SEPARATION = 7.0  # between the two nearest classes, in their own standard deviations
MOST_CLASSES = 100
FEWEST_ROWS = 50


@dataclass(frozen=True)
class Dataset:
    name: str
    columns: Mapping[str, Column]
    rows: Floats  # encoded
    classes: Ints  # from 0

    @property
    def k(self) -> int:
        return int(self.classes.max()) + 1

    def study(self, **sections: Any) -> Study:
        """A study of this table that pays for nothing but the clusters."""
        clustering = {"k": self.k, "score": False}
        settings = {"name": self.name, "clustering": clustering, "columns": self.columns}
        return validated(Study, settings, self.name).changed(**sections)

    def unused_name(self) -> str:
        """For a column that an experiment adds."""
        return max(self.columns, key=len) + "+"


def gaussian(rows: int, width: int, seed: int) -> Dataset:
    rng = np.random.default_rng([seed, rows, width])
    centres = rng.normal(size=(GAUSSIAN_CLASSES, width))
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2)
    classes = np.arange(rows) % GAUSSIAN_CLASSES
    values = rng.normal(centres[classes] * SEPARATION / gaps[gaps > 0].min())
    reach = float(np.abs(values).max())  # one for all columns keeps the classes round
    return from_values("Gaussian", values, classes, [(-reach, reach)] * width)


def shipped(name: str) -> Dataset:
    from sklearn import datasets

    values, classes = getattr(datasets, f"load_{name}")(return_X_y=True)
    values = values[:, np.ptp(values, axis=0) > 0]
    bounds = np.column_stack([values.min(axis=0), values.max(axis=0)]).tolist()
    return from_values(name, values, classes, bounds)


def from_values(
    name: str, values: Floats, classes: Ints, bounds: list[tuple[float, float]]
) -> Dataset:
    columns = {f"x{index}": Column(bounds=pair) for index, pair in enumerate(bounds)}
    return Dataset(name, columns, Encoding(columns).encode(values), classes)


def read_dataset(path: Path, label: str, format: TableFormat | None = None) -> Dataset:
    """Bounds and categories come from the table, as in any rehearsal."""
    format = format or TableFormat()
    draft = draft_columns([path], Table(), exclude=(label,), format=format)
    names = read_text_column(path, label, draft.table, format=format)
    # As a list, because sorting NumPy's variable-width text can crash the process.
    known, classes = np.unique(names.tolist(), return_inverse=True)
    columns = {
        name: column.model_copy(update={"from_data": False})
        for name, column in draft.columns.items()
    }
    rows = read_encoded(path, Encoding(columns), draft.table, format=format).features
    if not 2 <= len(known) <= MOST_CLASSES:
        raise InputError(
            f"{path}: column `{label}` has {len(known):,} different values; give --label a column "
            f"with 2 to {MOST_CLASSES} classes"
        )
    if len(rows) < max(FEWEST_ROWS, 2 * len(known)) or rows.shape[1] < 2:
        raise InputError(
            f"{path}: too small; the experiments need two columns beside `{label}`, "
            f"{FEWEST_ROWS} rows, and two rows for each class"
        )
    return Dataset(path.stem, columns, np.array(rows), classes)
