"""The study: the one file that all sites share and approve. All of it is public."""

import hashlib
import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import tomli_w
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from veil_core.arrays import Bools, Ints
from veil_core.attendance import Attendance
from veil_core.columns import Column, Spelling, Tag
from veil_core.encoding import Encoding
from veil_core.envelopes import COORDINATOR
from veil_core.errors import InputError
from veil_core.holdings import check_holdings
from veil_core.previous import Previous
from veil_core.settings import Settings, read_settings, validated

Masking = Literal["groups", "joint", "rows"]
Neighbours = Literal["add_remove", "replace"]
Mode = Literal["DDP", "IDP", "KDP", "DIDP", "IKDP", "DIKDP", "PDP"]

MOST_CLUSTERS = 1000
MOST_COORDINATES = 2000
MOST_PARTIES = 1000
MOST_SOM_UNITS = 2500

MODE_TAGS: dict[Mode, tuple[Tag, ...]] = {
    "DDP": ("who", "when", "where"),
    "IDP": ("what",),
    "KDP": ("how",),
    "DIDP": ("who", "when", "where", "what"),
    "IKDP": ("what", "how"),
    "DIKDP": ("who", "when", "where", "what", "how", "why"),
}


def check_name(name: str) -> str:
    """Names of parties end up in file names and certificates."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name) or name.lower() == COORDINATOR:
        raise ValueError(f"use up to 63 letters, digits, `.`, `_` or `-`, and not `{COORDINATOR}`")
    return name


def _parse_k(k: Any) -> Any:
    ends = re.fullmatch(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?", k) if isinstance(k, str) else None
    if ends:
        k = (int(ends[1]), int(ends[2] or ends[1]))
    pair = tuple(k) if isinstance(k, list | tuple) else (k, k)
    if len(pair) != 2 or any(type(end) is not int for end in pair):
        raise ValueError('give a whole number such as 4, or a range such as "2-8"')
    if not 1 <= pair[0] <= pair[1] <= MOST_CLUSTERS:
        raise ValueError(f"must lie between 1 and {MOST_CLUSTERS}, the smaller end first")
    return pair


PartyName = Annotated[str, AfterValidator(check_name)]
Count = Annotated[int, Field(ge=1, strict=True)]


class Privacy(Settings):
    epsilon: float = Field(1.0, ge=1e-4, le=1e4, strict=True)
    delta: float = Field(1e-6, ge=1e-30, le=1e-2, strict=True)
    masking: Masking = "groups"
    noise: bool = True
    honest_parties: Count = 1
    # A public ceiling, from which secure aggregation knows that its sums cannot wrap around.
    most_rows: Count = 100_000_000

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.noise and self.masking != "rows":
            raise ValueError("noise can be switched off only with the `rows` masking")
        return self


class Clustering(Settings):
    k: Annotated[tuple[int, int], BeforeValidator(_parse_k)]
    som: tuple[Count, Count] = (10, 10)
    algorithms: tuple[Literal["kmeans", "som"], ...] = Field(("kmeans", "som"), min_length=1)
    standardise: bool = False
    score: bool = True  # whether to pay for the profiles and the refinement agreement

    @property
    def ks(self) -> range:
        return range(self.k[0], self.k[1] + 1)

    @property
    def units(self) -> int:
        return self.som[0] * self.som[1]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 2 <= self.units <= MOST_SOM_UNITS:
            raise ValueError(f"the SOM must have between 2 and {MOST_SOM_UNITS} units")
        return self


class Basis(Settings):
    # A public matrix in place of the private PCA: one list of coordinates for each component.
    matrix: tuple[tuple[float, ...], ...] | None = Field(None, min_length=1)
    components: Count | None = None  # the most that may be sent
    # Without noise, the lead may build the matrix from this many of its own rows, taking some of
    # every category of the outcome column `classes`.
    sample: Annotated[int, Field(ge=2, strict=True)] | None = None
    classes: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.matrix and self.sample:
            raise ValueError("give either `matrix` or `sample`")
        if self.classes is not None and not self.sample:
            raise ValueError("`classes` goes with `sample`")
        return self


class Swarm(Settings):
    mode: Mode | Literal["auto"] = "DIKDP"
    purpose: str | None = None
    # Columns that describe one place or one time. They are kept or dropped together.
    links: tuple[Annotated[tuple[str, ...], Field(min_length=2)], ...] = ()

    def covers(self, column: Column) -> bool:
        if self.mode == "PDP":
            return self.purpose in column.purposes
        return self.mode == "auto" or column.tag in MODE_TAGS[self.mode]


class Table(Settings):
    names: tuple[str, ...] | None = None  # for files without a header row
    missing: tuple[Spelling, ...] = ()
    id: str | None = None
    repeated_ids: Literal["refuse", "first", "last"] = "refuse"


class Party(Settings):
    name: PartyName
    key: str = Field(pattern=r"^[0-9a-f]{64}$")  # its public X25519 key


class Roles(Settings):
    lead: PartyName | None = None
    shifter: PartyName | None = None


class Study(Settings):
    format: Literal[1] = 1
    name: str = Field(min_length=1, max_length=200)
    run: Count = 1  # a study is answered once; raising this makes a new one, charged again
    seed: int = Field(0, ge=0)  # for starting points and the swarm; never for noise
    partition: Literal["horizontal", "vertical"] = "horizontal"
    holdings: dict[PartyName, tuple[str, ...]] = Field(default_factory=dict)  # columns by party
    privacy: Privacy = Field(default_factory=Privacy)
    clustering: Clustering
    basis: Basis = Field(default_factory=Basis)
    swarm: Swarm = Field(default_factory=Swarm)
    table: Table = Field(default_factory=Table)
    columns: dict[str, Column] = Field(min_length=1)
    parties: tuple[Party, ...] = Field((), max_length=MOST_PARTIES)
    roles: Roles = Field(default_factory=Roles)
    attendance: Attendance = Field(default_factory=Attendance)
    previous: Previous | None = None

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if len({name.strip().casefold() for name in self.columns}) < len(self.columns):
            raise ValueError("columns: two names differ only in letter case or spaces")
        if self.table.id in self.columns:
            raise ValueError(f"columns: `{self.table.id}` is the id, which is never clustered on")
        if (self.swarm.mode == "PDP") != (self.swarm.purpose is not None):
            raise ValueError('swarm: `mode = "PDP"` and `purpose` go together')
        if not self.features:
            raise ValueError(f"columns: none is left to cluster on in mode {self.swarm.mode}")
        if self.previous:
            self.previous.check(self.features, self.clustering.k)
        width = self.encoding.width
        if width + self.outcome_encoding.width > MOST_COORDINATES:
            raise ValueError(f"columns: more than {MOST_COORDINATES} columns and categories")
        if self.basis.matrix and (
            len(self.basis.matrix) > width
            or any(len(component) != width or not any(component) for component in self.basis.matrix)
        ):
            raise ValueError(f"basis.matrix: give up to {width} non-zero lists of {width} numbers")
        return self

    @model_validator(mode="after")
    def _check_selection(self) -> Self:
        for name in (name for link in self.swarm.links for name in link):
            if name not in self.columns or name in self.outcomes:
                raise ValueError(f"swarm.links: `{name}` is not one of the study's features")
        if len(self.clear_columns) == len(self.features):
            raise ValueError("columns: all that are clustered on are public, so none is masked")
        if self.basis.sample and self.privacy.noise:
            raise ValueError("basis.sample: reads exact rows, so it needs privacy.noise = false")
        classes = self.basis.classes
        if classes is not None and not (
            classes in self.outcomes and self.columns[classes].categories
        ):
            raise ValueError('basis.classes: name a column with categories and role = "outcome"')
        return self

    @model_validator(mode="after")
    def _check_parties(self) -> Self:
        count = len(self.parties)
        if len({party.name.lower() for party in self.parties}) < count:
            raise ValueError("parties: a name is listed twice")
        if len({party.key for party in self.parties}) < count:
            raise ValueError("parties: two parties have the same key")
        if count and self.privacy.honest_parties > count:
            raise ValueError(f"privacy.honest_parties: there are only {count} parties")
        if self.attendance.may_miss and self.privacy.honest_parties > 1:
            raise ValueError("attendance.may_miss: needs privacy.honest_parties = 1")
        for role, name in self.roles:
            if count and name is not None and name not in self.roster:
                raise ValueError(f"roles.{role}: `{name}` is not one of the parties")
        check_holdings(self)
        return self

    @cached_property
    def features(self) -> dict[str, Column]:
        """The columns that are clustered on: those of the swarm's mode, and public ones."""
        return {
            name: column
            for name, column in self.columns.items()
            if column.role == "feature" and (self.swarm.covers(column) or column.public)
        }

    @cached_property
    def clear_columns(self) -> tuple[str, ...]:
        """The columns that leave unprotected. Groups hide a public column like any other."""
        public = tuple(name for name, column in self.features.items() if column.public)
        return public if self.privacy.masking == "rows" else ()

    @property
    def clear_coordinates(self) -> Bools:
        return np.isin(list(self.features), self.clear_columns)[self.encoding.owners]

    @cached_property
    def outcomes(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if column.role == "outcome"}

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.features)

    @cached_property
    def outcome_encoding(self) -> Encoding:
        return Encoding(self.outcomes)

    @property
    def neighbours(self) -> Neighbours:
        """What the guarantee hides: one person's presence or, where rows are counted, values."""
        return "replace" if self.privacy.masking == "rows" or self.is_vertical else "add_remove"

    @property
    def is_vertical(self) -> bool:
        return self.partition == "vertical"

    def at(self, party: str) -> "Study":
        """The study as one party's table and gate meet it: if vertical, with its columns only."""
        if not self.is_vertical:
            return self
        if party not in self.holdings:
            raise InputError(f"`{party}` holds no columns of study {self.name}")
        held = {name: c for name, c in self.columns.items() if name in self.holdings[party]}
        return self.narrowed(columns=held, previous=None)

    def narrowed(self, **settings: Any) -> "Study":
        """A part of this same study, so it keeps the hash."""
        part = Study.model_construct(**{name: getattr(self, name) for name in Study.model_fields})
        part.__dict__.update(settings, hash=self.hash)
        return part

    def coordinates_of(self, party: str) -> Ints:
        """Where a vertical party's columns lie in the encoding."""
        held = np.isin(list(self.features), self.holdings[party])
        return np.flatnonzero(held[self.encoding.owners])

    @cached_property
    def roster(self) -> tuple[str, ...]:
        return tuple(party.name for party in self.parties)

    @property
    def lead(self) -> str:
        return self.roles.lead or self.roster[0]

    @property
    def shifter(self) -> str:
        others = (name for name in self.roster if name != self.lead)
        return self.roles.shifter or next(others, self.lead)

    def can_spare(self, parties: Collection[str]) -> bool:
        """Whether the study allows going on without all of these."""
        spare = set(self.roster) - {self.lead, self.shifter}
        return spare.issuperset(parties) and len(parties) <= self.attendance.may_miss

    @cached_property
    def hash(self) -> str:
        """Names the exact study. Comments and layout do not count; every setting does."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()

    def changed(self, **sections: Any) -> "Study":
        """A checked copy. A dict is merged into its section; anything else replaces the setting."""
        values = self.model_dump(exclude_defaults=True)
        for name, change in sections.items():
            values[name] = values.get(name, {}) | change if isinstance(change, dict) else change
        return validated(Study, values, "options")

    def to_toml(self) -> str:
        return tomli_w.dumps({"format": self.format} | self.model_dump(exclude_defaults=True))


def read_study(path: Path) -> Study:
    return read_settings(Study, path)
