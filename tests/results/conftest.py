import numpy as np
import pytest

from fixtures import blobs, table
from seeded import seeded
from veil_core.study import Study
from veilcluster.direct import DirectStudy

HOSTILE = '<script>document.title="ran"</script>'
COLUMNS = {
    HOSTILE: {"bounds": [0, 100], "unit": "<img src=x>"},
    "=dose [bold]": {"bounds": [1, 1000], "scale": "log"},
    "seen": {"bounds": ["2020-01-01", "2024-01-01"]},
    "stage": {"categories": ["I", "II", "III"], "ordered": True, "weight": 0.2},
    "ward": {"categories": ["</td>", "@b", "c"], "weight": 0.2},
    "died": {"categories": ["no", "yes"], "role": "outcome"},
}


@pytest.fixture(scope="session")
def clinic():
    """A study with every kind of column and hostile names, and three sites' tables."""
    settings = {"name": f"{HOSTILE}\x1b[2J", "clustering": {"k": "2-4", "som": [4, 5]}}
    study = Study.model_validate(settings | {"columns": COLUMNS})
    rng, (rows, truth) = np.random.default_rng(0), blobs(9000)
    numbers = study.encoding.decode(np.pad(rows, ((0, 0), (0, 4))))[:, :3]
    values = np.column_stack([numbers, truth, rng.integers(3, size=len(rows))])
    died = rng.random((len(rows), 1)) < 0.1 + 0.3 * truth[:, None]
    features, outcomes = study.encoding.encode(values), study.outcome_encoding.encode(died)
    return study, {f"site-{s}": table(features[s::3], outcomes[s::3]) for s in range(3)}


@pytest.fixture(scope="session")
def finished(clinic):
    with seeded("clinic"):
        direct = DirectStudy(*clinic)
        return direct.study, direct.run(), direct.job.summary
