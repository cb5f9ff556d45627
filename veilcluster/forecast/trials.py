"""Run a study on stand-in rows for each masking and ε, and score it against plain K-means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.errors import InputError
from veil_core.metrics import agreement
from veil_core.structure import assess_rows
from veil_core.study import MOST_PARTIES, Masking, Study
from veil_party.gate.queries import Batch
from veilcluster.direct import DirectStudy
from veilcluster.rehearsal.comparison import plain_kmeans, prepared_originals

EPSILON_FACTORS = (0.25, 0.5, 1, 2, 4, 8)  # of the study's own
MOST_ROWS = 100_000  # larger sites are scaled down, which errs on the side of caution
ROWS_FOR_K = 5000  # enough to tell how many clusters a table has
USABLE = 0.8  # adjusted Rand index


@dataclass(frozen=True)
class Curve:
    """For each ε, the adjusted Rand index of each run, and the k that it ended with."""

    masking: Masking
    honest_parties: int
    epsilons: list[float]
    scores: Floats
    ks: Ints

    @property
    def name(self) -> str:
        trust = f", {self.honest_parties} sites honest" if self.honest_parties > 1 else ""
        return self.masking + trust

    @property
    def medians(self) -> Floats:
        return np.asarray(np.median(self.scores, axis=1))

    @property
    def enough(self) -> float | None:
        """The least ε from which on the result is usable."""
        from_here_on = np.minimum.accumulate(self.medians[::-1])[::-1] >= USABLE
        return self.epsilons[from_here_on.argmax()] if from_here_on.any() else None


def parse_sizes(text: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and len(part) < 13 and part[0] != "0" for part in parts):
        raise InputError(
            "--sizes: give each site's rows as plain whole numbers, such as 5200,3100,850"
        )
    if len(parts) > MOST_PARTIES:
        raise InputError(f"--sizes: a study has at most {MOST_PARTIES} sites")
    return [int(part) for part in parts]


def scaled_down(sizes: Sequence[int]) -> list[int]:
    factor = min(1, MOST_ROWS / sum(sizes))
    return [max(round(size * factor), 1) for size in sizes]


def best_k(study: Study, rows: Floats, ks: Sequence[int]) -> int:
    """The k that the study's rule takes on these rows, without noise."""
    if len(ks) == 1:
        return ks[0]
    rng = np.random.default_rng(study.seed)
    return assess_rows(prepared_originals(study, rng.choice(rows, ROWS_FOR_K)), ks, rng).k


def forecast(
    study: Study,
    rows: Floats,
    k: int,
    sizes: Sequence[int],
    runs: int,
    progress: Callable[[str], None],
) -> list[Curve]:
    """`rows` hold k clusters. A study with a range of k loses agreement when it misses that."""
    if study.is_vertical:
        raise InputError("a vertical study cannot be forecast; rehearse it with `simulate`")
    rng = np.random.default_rng(study.seed)
    rows = rng.choice(rows, sum(sizes), replace=len(rows) < sum(sizes))
    plain = plain_kmeans(prepared_originals(study, rows), k, rng)
    tables = {
        f"site-{site}": Batch(part, np.zeros((len(part), study.outcome_encoding.width), np.float32))
        for site, part in enumerate(np.split(rows, np.cumsum(sizes)[:-1]))
    }
    study = study.changed(
        parties=(),
        roles={"lead": None, "shifter": None},
        attendance={"may_miss": 0},
        basis={"sample": None, "classes": None},
        previous=None,
        clustering={"som": (1, 2)},  # it takes the same budget, and far less noise to draw
        columns={n: c.model_copy(update={"from_data": False}) for n, c in study.columns.items()},
    )
    epsilons = sorted(
        {float(np.clip(study.privacy.epsilon * f, 1e-4, 1e4)) for f in EPSILON_FACTORS}
    )
    curves, shape = [], (len(epsilons), runs)
    for masking, honest in _variants(study, len(sizes)):
        curve = Curve(masking, honest, epsilons, np.empty(shape), np.empty(shape, np.int64))
        progress(f"Trying {curve.name}")
        for place, run in np.ndindex(shape):
            privacy = {"masking": masking, "honest_parties": honest, "epsilon": epsilons[place]}
            trial = study.changed(privacy=privacy | {"noise": True}, run=run + 1)
            model = DirectStudy(trial, tables).run().model
            labels = model.nearest(rows, model.centres)
            curve.scores[place, run] = agreement(labels, plain).adjusted_rand
            curve.ks[place, run] = len(model.centres)
        curves.append(curve)
    return curves


def _variants(study: Study, sites: int) -> list[tuple[Masking, int]]:
    """The study's own setting first."""
    own = (study.privacy.masking, study.privacy.honest_parties)
    if own[1] > sites:
        raise InputError(f"--sizes: the study relies on {own[1]} honest sites; give that many")
    others: list[tuple[Masking, int]] = [("groups", 1), ("joint", 1), ("joint", max(sites - 1, 1))]
    return list(dict.fromkeys([own, *others, ("rows", 1)]))
