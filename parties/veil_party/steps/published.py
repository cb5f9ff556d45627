"""Step 2's two variants under `rows`: a matrix from a sample, and columns sent in the clear."""

from dataclasses import replace

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.errors import StudyFailed
from veil_core.study import Study
from veil_party.gate.gate import Gate
from veil_party.steps.basis import Space
from veil_party.steps.survey import Survey


def with_sampled_matrix(
    study: Study, gate: Gate, survey: Survey, rng: np.random.Generator
) -> Study:
    """The study as if it had supplied the PCA matrix of a sample of the lead's own rows."""
    if not study.basis.sample:
        return study
    table = gate.unprotected_rows()
    classes: Floats = np.zeros((len(table.features), 1))
    if study.basis.classes is not None:
        classes = table.outcomes[:, study.outcome_encoding.spans[study.basis.classes]]
    _, class_of_row = np.unique(np.nan_to_num(classes), axis=0, return_inverse=True)
    sample = table.features[covering_sample(class_of_row.ravel(), study.basis.sample, rng)]
    sample = np.where(np.isnan(sample), survey.mean, sample) * survey.scales
    if len(sample) < 2 or not np.ptp(sample, axis=0).any():
        raise StudyFailed("the lead's sample has no two different rows; remove basis.sample")
    axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False).Vh[: len(sample) - 1]
    return study.changed(basis={"matrix": axes.tolist(), "sample": None, "classes": None})


def covering_sample(classes: Ints, size: int, rng: np.random.Generator) -> Ints:
    """The places of `size` random rows, with every class among them even if that takes more."""
    order = rng.permutation(len(classes))
    _, firsts = np.unique(classes[order], return_index=True)
    return np.concatenate([order[firsts], np.delete(order, firsts)])[: max(size, len(firsts))]


def with_clear_columns(study: Study, space: Space) -> Space:
    """Give each public coordinate a component of its own, on which the gate puts no noise."""
    clear = study.clear_coordinates
    if not clear.any():
        return space
    factors = space.axes * np.sqrt(space.variances)
    masked = np.isin(list(study.features), space.selection.columns)[study.encoding.owners] & ~clear
    on_masked, deviations, _ = np.linalg.svd(factors[masked], full_matrices=False)
    axes = np.zeros((len(clear), len(deviations)))
    axes[masked] = on_masked
    sent = min(space.sent, len(deviations))

    def after_sent(private: Floats, public: Floats) -> Floats:
        return np.concatenate([private[..., :sent], public, private[..., sent:]], axis=-1)

    return replace(
        space,
        axes=after_sent(axes, np.eye(len(clear))[:, clear]),
        variances=after_sent(deviations**2, (factors[clear] ** 2).sum(axis=1)),
        sent=sent + int(clear.sum()),
    )
