"""The budget plan: who asks a question also says which slot pays for it, and how much."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from veil_core.arrays import Floats, Ints
from veil_core.findings import Release, Slot
from veil_core.study import Study
from veil_party.gate.gate import WHOLE, Gate, bound, sum_scale
from veil_party.gate.queries import SumQuery

# Stands for no noise at all, so that formulas need no special case.
FAINTEST_NOISE = 1e-6

Source = Callable[[str, SumQuery, int], Mapping[str, Ints]]


@dataclass(frozen=True)
class Answer:
    """Sums of the rows' vectors by cell, on the scale at which a vector is at most 1 long."""

    sums: Floats
    noise: float  # the standard deviation of each sum
    by_site: Mapping[str, Floats]  # empty under secure aggregation


class Budget:
    """Hands out shares of a study's ρ. It only plans: each site's gate does the enforcing."""

    def __init__(
        self, study: Study, source: Source, parties: int, honest_parties: int, parts: int = WHOLE
    ) -> None:
        self._study = study
        self._source = source
        self._parties = parties
        self._honest_parties = honest_parties
        self._parts_left = parts
        self._held_back = 0.0
        self.releases: list[Release] = []

    @property
    def left(self) -> float:
        return self._parts_left / WHOLE - self._held_back

    def hold_back(self, share: float) -> None:
        """Keep a share out of `left`, for later."""
        self._held_back = share

    def noise(self, share: float) -> float:
        """The standard deviation that a share of the whole budget would leave in each sum."""
        return float(self.own_noise(share) * (self._parties / self._honest_parties) ** 0.5)

    def own_noise(self, share: float) -> float:
        """The same for a sum that one site releases by itself."""
        scale = sum_scale(self._study, WHOLE, WHOLE, 1) / WHOLE
        return float(max(scale, FAINTEST_NOISE) / max(share, 1 / WHOLE) ** 0.5)

    def set_aside(self, slot: Slot, what: str, share: float) -> int:
        """Take a share, or what is left if that is less, and return it in the gate's units."""
        parts = min(max(1, int(share * WHOLE)), self._parts_left)
        self._parts_left -= parts
        self.releases.append(Release(slot=slot, what=what, share=parts / WHOLE))
        return parts

    def ask(self, slot: Slot, query: SumQuery, share: float) -> Answer:
        parts = self.set_aside(slot, query.kind, share)
        step = f"{slot}/{sum(release.slot == slot for release in self.releases)}"
        terms = self._source(step, query, parts)
        first, *others = terms.values()
        total = sum(others, first)  # wraps around, which is how the masks cancel
        readable = terms if self._honest_parties == 1 else {}
        by_site = {name: term / bound(query) for name, term in readable.items()}
        noise = self.own_noise(parts / WHOLE) * (len(terms) / self._honest_parties) ** 0.5
        return Answer(total / bound(query), noise, by_site)


def own_budget(study: Study, name: str, gate: Gate, parts: int = WHOLE) -> Budget:
    """For what one site releases by itself, which always carries the full noise."""

    def own_sums(step: str, query: SumQuery, share: int) -> dict[str, Ints]:
        return {name: gate.sums(step, query, share, pooled=False)}

    return Budget(study, own_sums, parties=1, honest_parties=1, parts=parts)
