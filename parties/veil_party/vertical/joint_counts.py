"""How many people have each combination of the parties' centres, from noisy reports and tables."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats, Ints

MOST_COMBINATIONS = 2000
REWEIGHTINGS = 2
FAINT = 2.0  # a count of this many deviations of its noise is halved
BALANCING_ROUNDS = 20
Pair = tuple[int, int]


@dataclass(frozen=True)
class Evidence:
    """Three tables about the same two parties, with the first party's centres as rows."""

    both_reported: Floats
    first_exact: Floats  # the first party's true centres against the second's reports
    second_exact: Floats
    noise: float  # the standard deviation added to each count of the last two

    def count_noise(self, lie: float) -> float:
        """About the standard deviation of a debiased count. The last two tables decide it."""
        blind = lie * self.both_reported.mean()
        return math.sqrt((blind + self.noise**2) / 2) / max(1 - lie, 1e-9)

    def redrawn(self, rng: np.random.Generator) -> "Evidence":
        """Tables as another run might have given them."""

        def again(table: Floats, noise: float) -> Floats:
            return rng.normal(table, np.sqrt(table.clip(0) + noise**2))

        return Evidence(
            again(self.both_reported, 0),
            again(self.first_exact, self.noise),
            again(self.second_exact, self.noise),
            self.noise,
        )


def channel(options: int, lie: float) -> Floats:
    """The chance of each report given each truth, if a share `lie` of reports are drawn blindly."""
    return np.asarray(np.eye(options) * (1 - lie) + lie / options)


def debias(evidence: Evidence, told: Floats) -> Floats:
    """The non-negative counts that best explain all three tables, weighing each by its noise."""
    from scipy.optimize import nnls  # slow to import, and only the lead needs it

    options, same = len(told), np.eye(len(told))
    design = np.vstack([np.kron(told, told), np.kron(same, told), np.kron(told, same)])
    tables = evidence.both_reported, evidence.first_exact, evidence.second_exact
    seen, people = np.concatenate(tables, axis=None), max(evidence.both_reported.sum(), 1)
    added = np.repeat([1, 1 + evidence.noise**2, 1 + evidence.noise**2], options**2)
    counts = np.full(options**2, people / options**2)
    for _ in range(REWEIGHTINGS):
        precision = 1 / np.sqrt(design @ counts + added)
        # The last equation holds the total, which is known. It keeps noise out of empty pairs.
        equations = np.vstack([design * precision[:, None], np.ones(options**2)])
        counts, _ = nnls(equations, np.append(seen * precision, people), maxiter=30 * options**2)
    return counts.reshape(options, options)


def sharpened(counts: Floats, noise: float) -> Floats:
    """With the faint pairs damped, and each centre's total kept (Deming and Stephan 1940).

    Noise puts people into pairs that nobody has. Those lie far from every cluster, so even a few
    pull the centres together.
    """
    damped = counts**3 / (counts**2 + (FAINT * noise) ** 2) + 1e-9
    for axis in (0, 1) * BALANCING_ROUNDS:
        damped *= (counts.sum(axis, keepdims=True) + 1e-9) / damped.sum(axis, keepdims=True)
    return np.asarray(damped)


def combine(pairs: Mapping[Pair, Floats], parties: int) -> tuple[Ints, Floats]:
    """The likeliest combinations of centres, one column for each party, and their shares.

    Parties join one at a time along their strongest links (Chow and Liu 1968), and only the
    heaviest combinations go on, so their number never grows with the number of parties.
    """
    links = {**pairs, **{(b, a): table.T for (a, b), table in pairs.items()}}
    shares = links[0, 1].sum(axis=1) / links[0, 1].sum()
    combinations = np.zeros((len(shares), parties), int)
    combinations[:, 0], joined = np.arange(len(shares)), {0}
    while len(joined) < parties:
        open_links = [(a, b) for a, b in links if a in joined and b not in joined]
        known, new = max(open_links, key=lambda link: _mutual_information(links[link]))
        table = links[known, new] + 1e-9
        grown = shares[:, None] * (table / table.sum(axis=1, keepdims=True))[combinations[:, known]]
        heaviest = np.argsort(-grown, axis=None, kind="stable")[:MOST_COMBINATIONS]
        parents, centres = np.unravel_index(heaviest[grown.flat[heaviest] > 1e-7], grown.shape)
        combinations, shares = combinations[parents], grown[parents, centres]
        combinations[:, new] = centres
        joined.add(new)
    return combinations, shares / shares.sum()


def _mutual_information(table: Floats) -> float:
    shares = (table + 1e-9) / (table + 1e-9).sum()
    return float((shares * np.log(shares / np.outer(shares.sum(1), shares.sum(0)))).sum())
