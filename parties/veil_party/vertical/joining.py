"""Step 4 of a vertical study, at the lead: the parties' centres become weighted joined points."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.errors import ProtocolError
from veil_core.study import Study
from veil_party.consortium import Consortium
from veil_party.gate.accounting import cost_of
from veil_party.gate.aligned import cross_scale
from veil_party.gate.grid import GRID
from veil_party.gate.noise import lie_chance
from veil_party.vertical.centres import centre_count, cross_parts
from veil_party.vertical.joint_counts import Evidence, Pair, channel, combine, debias, sharpened
from veil_party.vertical.messages import CENTRES, CROSS, Ask, OwnCentres, Reports, Tables


@dataclass(frozen=True)
class Joined:
    combinations: Ints
    rows: Floats  # encoded
    weights: Floats


@dataclass(frozen=True)
class Releases:
    """All that the parties released about the people in common."""

    study: Study
    people: int
    own: Mapping[str, OwnCentres]
    evidence: Mapping[Pair, Evidence]

    @property
    def options(self) -> int:
        return centre_count(self.study, self.people)

    @property
    def lie(self) -> float:
        return float(lie_chance(self.options, cost_of(self.study).pure_epsilon))

    def side_by_side(self, parts: Mapping[str, Floats]) -> Floats:
        """Each party's coordinates in their places in the study's encoding."""
        places = np.concatenate([self.study.coordinates_of(name) for name in parts])
        return np.concatenate(list(parts.values()), axis=-1)[..., np.argsort(places)]

    def join(self, rng: np.random.Generator | None = None, sharp: bool = True) -> Joined:
        """With `rng`, as another run might have: with the noise in counts and centres redrawn."""
        told = channel(self.options, self.lie)
        pairs = {}
        for pair, evidence in self.evidence.items():
            counts = debias(evidence.redrawn(rng) if rng else evidence, told)
            pairs[pair] = sharpened(counts, evidence.count_noise(self.lie)) if sharp else counts
        chosen, shares = combine(pairs, len(self.own))
        parts = {}
        for (name, own), column in zip(self.own.items(), chosen.T, strict=True):
            centres = rng.normal(own.centres, own.noise[:, None]) if rng else own.centres
            parts[name] = centres[column]
        return Joined(chosen, self.side_by_side(parts), shares * self.people)


def collect(study: Study, consortium: Consortium, people: int) -> Releases:
    """Have each party find its centres and report on them, then count against the others'."""
    roster, options = study.roster, centre_count(study, people)
    own = consortium.ask(CENTRES, dict.fromkeys(roster, Ask()), OwnCentres)
    for name, reply in own.items():
        width = len(study.coordinates_of(name))
        shapes = reply.centres.shape, reply.mean.shape, reply.noise.shape, reply.reports.shape
        in_range = (reply.reports >= 0).all() and (reply.reports < options).all()
        expected = (options, width), (width,), (options,), (people,)
        if shapes != expected or not in_range or reply.noise.min() < 0:
            raise ProtocolError(f"`{name}` sent centres or reports that do not fit the study")

    requests = {
        name: Reports(by_party={other: own[other].reports for other in roster if other != name})
        for name in roster
    }
    tables = consortium.ask(CROSS, requests, Tables)

    def counted(name: str, other: str) -> Floats:
        table = tables[name].by_party.get(other)
        if table is None or table.shape != (options, options):
            raise ProtocolError(f"`{name}` sent a table that does not fit the study")
        return table / GRID

    evidence, noise = {}, cross_scale(study, cross_parts(study)) / GRID
    for (i, a), (j, b) in combinations(enumerate(roster), 2):
        both = np.bincount(own[a].reports * options + own[b].reports, minlength=options**2)
        evidence[i, j] = Evidence(
            both.reshape(options, -1).astype(float), counted(a, b), counted(b, a).T, noise
        )
    return Releases(study, people, own, evidence)
