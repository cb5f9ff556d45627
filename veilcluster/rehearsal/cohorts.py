"""The tables behind `veilcluster demo`. Each writes its files and says how to rehearse them."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv

from veilcluster.rehearsal.planning import Options

HOSPITALS = {"north": 5200, "harbour": 4100, "valley": 2700}
SUBTYPES = ("young and well", "metabolic", "frail", "smoker's lung")
SUBTYPE_SHARES = (0.34, 0.28, 0.21, 0.17)

# Each measurement's mean in each subtype, its standard deviation and its decimals.
MEASUREMENTS = {
    "age": ((38, 58, 80, 63), 7, 0),
    "bmi": ((23.5, 34, 22, 25), 2.6, 1),
    "systolic": ((116, 152, 138, 128), 11, 0),
    "hba1c": ((5.2, 8.4, 5.9, 5.6), 0.6, 1),
    "egfr": ((104, 78, 42, 84), 11, 0),
    "fev1": ((98, 86, 76, 48), 9, 0),
}
# The chance of "yes" in each subtype.
CONDITIONS = {"smoker": (0.08, 0.12, 0.05, 0.92), "readmitted": (0.03, 0.14, 0.38, 0.27)}

COHORT_STUDY = """\
name = "demo cohort"

[clustering]
k = 4

[columns]
age = { bounds = [18, 100], unit = "years" }
bmi = { bounds = [14, 50], unit = "kg/m²" }
systolic = { bounds = [80, 210], unit = "mmHg" }
hba1c = { bounds = [3.5, 12], unit = "%" }
egfr = { bounds = [5, 140], unit = "mL/min" }
fev1 = { bounds = [15, 130], unit = "% of predicted" }
smoker = { categories = ["no", "yes"], weight = 0.5 }
readmitted = { categories = ["no", "yes"], role = "outcome" }
"""


def cohort(folder: Path) -> tuple[list[Path], Options]:
    """12,000 invented patients of four subtypes, at three hospitals."""
    rng = np.random.default_rng(0)
    tables = [_write(folder / f"{name}.csv", _patients(n, rng)) for name, n in HOSPITALS.items()]
    study = folder / "study.toml"
    study.write_text(COHORT_STUDY, encoding="utf-8")
    return tables, Options(study=study, label="subtype")


def breast_cancer(folder: Path) -> tuple[list[Path], Options]:
    """The 569 tumours measured by Wolberg, Street and Mangasarian, as scikit-learn ships them."""
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    columns = dict(zip(data.feature_names.tolist(), data.data.T, strict=True))
    table = _write(folder / "breast-cancer.csv", columns | {"diagnosis": data.target})
    return [table], Options(k="2", label="diagnosis")


def _patients(count: int, rng: np.random.Generator) -> dict[str, Any]:
    subtype = rng.choice(len(SUBTYPES), count, p=SUBTYPE_SHARES)
    columns = {
        name: rng.normal(np.take(means, subtype), deviation).round(decimals)
        for name, (means, deviation, decimals) in MEASUREMENTS.items()
    }
    columns["hba1c"] = np.ma.masked_array(columns["hba1c"], rng.random(count) < 0.08)
    for name, chances in CONDITIONS.items():
        columns[name] = np.where(rng.random(count) < np.take(chances, subtype), "yes", "no")
    return columns | {"subtype": np.take(SUBTYPES, subtype)}


def _write(path: Path, columns: dict[str, Any]) -> Path:
    pyarrow.csv.write_csv(pyarrow.table(columns), path)
    return path
