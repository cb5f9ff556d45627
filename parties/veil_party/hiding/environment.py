"""Deletion as a game for Q-learning: what the agent sees, and what each deletion earns."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from veil_core.arrays import Floats, Ints
from veil_party.hiding.network import Rows
from veil_party.hiding.problem import NOTHING, Problem
from veil_party.hiding.tracking import track

STATE_SIZE = 100
MOST_TOKENS = 64  # of a longer transaction, the sensitive items and the commonest others


class State(NamedTuple):
    candidates: Ints
    rows: Rows
    rewards: Floats  # for deleting each one: the fall in potential, standardised over the state


class Environment:
    """The potential is the sensitive itemsets' slack plus a smoothed count of side effects."""

    def __init__(self, problem: Problem, budget: int) -> None:
        self.problem, self.tracked = problem, track(problem, budget)
        self.share = float(problem.min_support)
        # About an eighth of the distance that the budget can move an itemset's slack.
        self.softness = max(0.5, budget * min(self.share, 1 - self.share, 0.1) / 8)
        self.first_excess = problem.excess(NOTHING).sum()
        self.items, self.item_tokens = _tokens(problem)
        self.reset()

    def reset(self) -> None:
        self.deleted: list[int] = []
        self.kept = np.ones(len(self.problem.candidates), bool)
        self.secret_supports = self.problem.supports.copy()
        self.other_supports = self.tracked.supports.copy()
        self._exposed, self._holders = np.zeros_like(self.secret_supports, bool), NOTHING

    def delete(self, candidate: int) -> None:
        self.deleted.append(candidate)
        self.kept[candidate] = False
        self.secret_supports -= self.problem.holds[candidate]
        self.other_supports -= self.tracked.holds[candidate]

    def observe(self, rng: np.random.Generator) -> State | None:
        """A sample of the candidates that hold a still-frequent secret, or None if none is left."""
        excess = self.secret_supports - self.problem.min_count(len(self.deleted)) + 1
        if not np.array_equal(excess > 0, self._exposed):
            self._exposed = excess > 0
            self._holders = np.flatnonzero(self.problem.holds[:, self._exposed].any(axis=1))
        useful = self._holders[self.kept[self._holders]]
        if not len(useful):
            return None
        chosen = rng.choice(useful, min(STATE_SIZE, len(useful)), replace=False)
        changes = self._changes(chosen)
        scale = changes.sum(axis=1).std() or 1.0
        changes = (changes - changes.mean(axis=0)) / scale
        features = np.column_stack(
            [
                changes,
                self.problem.lengths[chosen] / self.problem.lengths.max(),
                np.full(len(chosen), excess.clip(0).sum() / self.first_excess),
            ]
        )
        items = self.items[chosen]
        rows = Rows(features.astype(np.float32), self.item_tokens[items], items >= 0)
        return State(chosen, rows, -changes.sum(axis=1))

    def _changes(self, chosen: Ints) -> Floats:
        """What each deletion adds to the sensitive, missing and artificial parts of the potential.

        Lowering the threshold has the same effect whichever candidate goes, so it is left out.
        """
        line = self.share * (self.problem.rows - len(self.deleted) - 1)
        relief = (self.secret_supports - line + 1).clip(0, 1)
        slack = self.other_supports - line
        fall = expit(slack / self.softness) - expit((slack - 1) / self.softness)
        frequent = self.tracked.frequent
        effects = (self.tracked.sizes * fall)[:, None] * np.c_[frequent, -1 * ~frequent]
        harm = self.tracked.holds[chosen].astype(np.float32) @ effects.astype(np.float32)
        return np.column_stack([-(self.problem.holds[chosen] @ relief), harm])


def _tokens(problem: Problem) -> tuple[Ints, Floats]:
    """Each candidate's items, padded with -1, and each item's frequency and sensitive flag."""
    columns = problem.matrix.shape[1]
    frequency = np.bincount(problem.matrix.indices, minlength=columns) / problem.rows
    sensitive = np.isin(np.arange(columns), np.concatenate(problem.sensitive))
    rows, items = problem.matrix[problem.candidates].nonzero()
    items = items[np.lexsort((-(frequency + sensitive)[items], rows))]
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    shown = places < MOST_TOKENS
    padded = np.full((len(problem.candidates), places[shown].max() + 1), -1, np.int32)
    padded[rows[shown], places[shown]] = items[shown]
    return padded, np.column_stack([frequency, sensitive]).astype(np.float32)
