"""The two ways in which experiments use the product: a whole study, or the gate alone."""

import numpy as np

from veil_core.arrays import Floats
from veil_core.findings import Findings
from veil_core.study import Study
from veil_party.gate.gate import Gate
from veil_party.gate.queries import Batch, Frame, Rows
from veil_party.site.ledger import Ledger
from veil_party.site.policy import Policy
from veilcluster.direct import DirectStudy
from veilcluster.experiments.datasets import Dataset

NO_NOISE = {"masking": "rows", "noise": False}
SAMPLE_SHARE = 0.1
SMALLEST_SAMPLE = 30


def run_study(study: Study, dataset: Dataset, parties: int) -> Findings:
    """Deal the rows at random. If the study has an outcome, it is the class."""
    outcomes = study.outcome_encoding.encode(dataset.classes[:, None].astype(float))
    order = np.random.default_rng(study.seed).permutation(len(dataset.rows))
    tables = {
        f"party-{number}": Batch(dataset.rows[part], outcomes[part])
        for number, part in enumerate(np.array_split(order, parties), start=1)
    }
    return DirectStudy(study, tables).run()


def published_study(dataset: Dataset, seed: int) -> Study:
    """No noise, a matrix from a sample with every class, and half as many components as columns."""
    rows, width = dataset.rows.shape
    name = dataset.unused_name()
    return dataset.study(
        seed=seed,
        privacy=NO_NOISE,
        columns={name: {"categories": list(range(dataset.k)), "role": "outcome"}},
        basis={
            "sample": max(SMALLEST_SAMPLE, round(SAMPLE_SHARE * rows)),
            "classes": name,
            "components": (width + 1) // 2,
        },
    )


def masked_in_order(dataset: Dataset, epsilon: float, query: Rows) -> Floats:
    """The gate's noisy rows, with its shuffle undone by a public column that numbers them."""
    count, width = dataset.rows.shape
    study = dataset.study(
        privacy={"masking": "rows", "epsilon": epsilon},
        columns={dataset.unused_name(): {"bounds": (-1, 1), "public": True}},
    )
    numbered = np.column_stack([dataset.rows, np.linspace(-1, 1, count)]).astype(np.float32)
    table = Batch(numbered, numbered[:, :0])
    direct = DirectStudy(study, {"owner": table})
    study = direct.study
    gate = Gate(table, study, direct.keyrings["owner"], Ledger(), Policy.allowing(study))

    matrix = np.pad(np.eye(width) if query.frame.matrix is None else query.frame.matrix, (0, 1))
    matrix[-1, -1] = 1
    frame = Frame(origin=np.append(query.frame.origin, 0), matrix=matrix)
    masked = gate.rows("masking/rows", Rows(frame=frame, radius=query.radius))
    return masked[masked[:, -1].argsort(), :-1].astype(np.float64)
