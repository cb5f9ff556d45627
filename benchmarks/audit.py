"""An empirical lower bound on ε, for the real protocol and for three planted faults.

The whole protocol runs many times on two neighbouring tables. The attacker is the lead party: it
knows both tables, reads what the target site sends, and guesses which one was used. Trial runs
choose its score and threshold. Fresh runs then bound its error rates, and those bound ε.

Usage: python benchmarks/audit.py [--runs N] [--epsilon E] [MASKING...]
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
from scipy.special import logsumexp
from scipy.stats import beta

from veil_core.envelopes import COORDINATOR
from veil_core.job_messages import FINISH
from veil_core.study import Study
from veil_core.wire import parse
from veil_party import lead
from veil_party.gate import grid, noise
from veil_party.gate.gate import fingerprint_of, row_scale, sum_scale
from veil_party.gate.queries import Batch, CellOffsets, Scatter
from veil_party.gate.secure_sum import add_masks
from veil_party.messages import MASK, SHIFT, MaskReply, MaskRequest, SumReply, SumRequest
from veil_party.steps import common_cells, groups, survey
from veil_party.steps.rows import rows_query
from veilcluster.direct import DirectStudy

CONFIDENCE = 0.95
MASKINGS = ("groups", "joint", "rows")
# Each fault's runs, as a share of --runs. The grosser ones show in few.
FAULTS = {"none": 1.0, "quarter noise": 1.0, "no clipping": 0.15, "raw start": 0.15}
TRIAL_RUNS = 0.25

# A tight crowd at the lead makes every clipping radius small beside the canary's distance.
CROWD = np.random.default_rng(0).normal(0, 0.01, (60, 2))
BYSTANDER, CANARY, RIVAL = [0.0, 0.0], [1.0, 1.0], [-1.0, -1.0]


def study_for(masking: str, epsilon: float) -> Study:
    honest_parties = 2 if masking == "joint" else 1
    return Study.model_validate(
        {
            "name": "audit",
            "privacy": {"epsilon": epsilon, "masking": masking, "honest_parties": honest_parties},
            "clustering": {"k": 2, "algorithms": ["kmeans"], "score": False},
            "columns": {"x": {"bounds": [-1, 1]}, "y": {"bounds": [-1, 1]}},
        }
    )


def table(rows) -> Batch:
    features = np.array(rows, np.float32).reshape(-1, 2)
    return Batch(features, features[:, :0])


def neighbours(study: Study) -> list[Batch]:
    """The target's table without the canary, and with it."""
    if study.neighbours == "replace":
        return [table([RIVAL]), table([CANARY])]
    return [table([BYSTANDER]), table([BYSTANDER, CANARY])]


@contextmanager
def planted(fault: str, target: Batch) -> Iterator[None]:
    with ExitStack() as stack:

        def wrap(module, name, wrapper):
            original = getattr(module, name)
            stack.enter_context(patch.object(module, name, lambda *a: wrapper(original, *a)))

        if fault == "quarter noise":
            for name in ("add_gaussian", "add_laplace"):
                wrap(noise, name, lambda add, sums, scale: add(sums, scale / 4))
        if fault == "no clipping":
            for name in ("within_l2", "within_l1"):
                wrap(grid, name, lambda _, vectors, size: np.int64(np.float64(vectors) * size))
        if fault == "raw start":
            _start_from(target.features[-1:], wrap)
        yield


def _start_from(row: np.ndarray, wrap) -> None:
    """The first group starts on a raw row. `rows` has no groups, so there the mean does."""
    seen = []

    def note_basis(shift, study, consortium, basis):
        seen.append(basis.frame.view(row))
        return shift(study, consortium, basis)

    def first_groups(usual, *arguments):
        start = usual(*arguments)
        start.points[:1] = seen[0]
        return start

    def take_survey(usual, study, budget):
        if study.privacy.masking == "rows":
            wrap(survey, "mean_prior", lambda prior, e: (np.float64(row[0]), *prior(e)[1:]))
        return usual(study, budget)

    wrap(lead, "take_survey", take_survey)
    wrap(lead, "have_shifted", note_basis)
    for module in (groups, common_cells):
        wrap(module, "first_groups", first_groups)


class Attacker:
    """Two scores: the log likelihood ratio of all releases, and how near any start came."""

    def __init__(self, direct: DirectStudy) -> None:
        self.direct, self.study = direct, direct.study
        self.worlds = neighbours(self.study)
        self.ratio, self.nearest = 0.0, np.inf

    def read(self, envelopes) -> tuple[float, float]:
        keyring, mail = self.direct.keyrings, {}
        for sealed in envelopes:
            if COORDINATOR not in (sealed.sender, sealed.recipient):
                mail[sealed.sender, sealed.step] = keyring[sealed.recipient].unseal(sealed).body
        for sender, step in mail:
            if sender == "target" and step == MASK:
                self._mask(
                    parse(MaskRequest, mail["lead", step]), parse(MaskReply, mail[sender, step])
                )
            elif sender == "target" and step not in (SHIFT, FINISH):
                self._pooled(step, parse(SumRequest, mail["lead", step]), mail)
        return self.ratio, -self.nearest

    def _pooled(self, step: str, request: SumRequest, mail) -> None:
        query, others = request.query, self.study.roster[1:]
        sums = sum(parse(SumReply, mail[name, step]).sums for name in others)
        if self.study.privacy.honest_parties > 1:  # the lead takes its own masks off
            binding = fingerprint_of(step, query, request.share, True).encode()
            sums = add_masks(sums, self.direct.keyrings["lead"], self.study.roster, binding)
        self._weigh(query, request.share, sums)

    def _mask(self, request: MaskRequest, reply: MaskReply) -> None:
        if self.study.privacy.masking == "rows":
            self._weigh_row(request, reply)
        elif request.common:  # sites this small nearly always share the lead's cells
            self._weigh(request.common.query, request.share, reply.common_sums * grid.GRID)

    def _weigh_row(self, request: MaskRequest, reply: MaskReply) -> None:
        query = rows_query(self.study, request.basis)
        released = reply.cloud.points / query.radius * grid.GRID
        vectors = (query.frame.view(world.features) / query.radius for world in self.worlds)
        misses = [np.abs(released - grid.within_l1(v, grid.GRID)).sum(axis=1) for v in vectors]
        without, within = (logsumexp(-miss / row_scale(self.study)) for miss in misses)
        self.ratio += within - without

    def _weigh(self, query, share: int, sums: np.ndarray) -> None:
        without, within = (self._exact(query, world) for world in self.worlds)
        row_bound = grid.SCATTER_BOUND if isinstance(query, Scatter) else grid.GRID
        variance = sum_scale(self.study, row_bound, share, 1) ** 2
        self.ratio += np.sum((within - without) * (sums - (within + without) / 2)) / variance
        if frame := getattr(query, "frame", None):
            starts = query.prototypes if isinstance(query, CellOffsets) else 0
            gaps = np.linalg.norm(starts - frame.view(table(CANARY).features), axis=1)
            self.nearest = min(self.nearest, gaps.min())

    def _exact(self, query, rows: Batch) -> np.ndarray:
        cells, vectors = query.contributions(rows, self.study)
        if isinstance(query, Scatter):
            return np.float64(grid.weighted_scatter(grid.within_l2(vectors, grid.SCATTER_GRID)))
        sums = np.zeros(query.shape(self.study))
        np.add.at(sums, cells, grid.within_l2(vectors, grid.GRID))
        return sums


def scores(study: Study, fault: str, runs: int) -> np.ndarray:
    """By table, run and score."""
    found = []
    for target in neighbours(study):
        tables = {"lead": table(CROWD), "target": target}
        if study.privacy.honest_parties > 1:
            tables["peer"] = table([])
        for _ in range(runs):
            sent = []
            direct = DirectStudy(study, tables, observe=sent.append)
            with planted(fault, target):
                direct.run()
                found.append(Attacker(direct).read(sent))
    return np.reshape(found, (2, runs, -1))


def epsilon_at_least(hits, false_alarms, runs: int, delta: float, confidence: float = CONFIDENCE):
    """(ε, δ)-privacy demands hits ≤ e^ε · false alarms + δ. The rates are Clopper and Pearson's."""
    tail = (1 - confidence) / 2
    fewest_hits = np.nan_to_num(beta.ppf(tail, hits, runs - hits + 1))
    most_false = np.nan_to_num(beta.ppf(1 - tail, false_alarms + 1, runs - false_alarms), nan=1)
    return np.log(np.maximum((fewest_hits - delta) / most_false, 1))


def audit(study: Study, fault: str, runs: int) -> float:
    trial, delta = scores(study, fault, max(int(runs * TRIAL_RUNS), 40)), study.privacy.delta
    candidates = []
    for kind in range(trial.shape[2]):
        thresholds = np.unique(trial[:, :, kind])
        false_alarms, hits = (trial[:, :, kind, None] >= thresholds).sum(axis=1)
        bounds = epsilon_at_least(hits, false_alarms, trial.shape[1], delta, confidence=0.8)
        candidates.append((bounds.max(), kind, thresholds[bounds.argmax()]))
    _, kind, threshold = max(candidates)
    false_alarms, hits = (scores(study, fault, runs)[:, :, kind] >= threshold).sum(axis=1)
    return float(epsilon_at_least(hits, false_alarms, runs, delta))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maskings", nargs="*", default=MASKINGS)
    parser.add_argument("--runs", type=int, default=800, help="on each of the two tables")
    parser.add_argument("--epsilon", type=float, default=2.0)
    options, as_expected = parser.parse_args(), True
    for masking in options.maskings:
        for fault, share in FAULTS.items():
            runs = int(options.runs * share)
            bound = audit(study_for(masking, options.epsilon), fault, runs)
            caught = bound > options.epsilon
            as_expected &= caught == (fault != "none")
            verdict = "ABOVE the claim" if caught else "within the claim"
            print(f"{masking:7}{fault:14}{runs:6} runs  ε ≥ {bound:.2f}  {verdict}", flush=True)
    sys.exit(not as_expected)


if __name__ == "__main__":
    main()
