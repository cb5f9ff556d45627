"""The masked table that goes to the analyst, and the clusters that come back."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from veil_core.errors import InputError
from veil_core.files import read_bytes, replacing, write_text
from veil_core.job_messages import Clusters, Points
from veil_core.settings import Settings, validated
from veil_core.study import Clustering, Privacy

FORMAT = 1
METADATA_KEY = b"veilcluster"
WEIGHT = "weight"


class Header(Settings):
    """All that the analyst is told. It names no column, and holds neither matrix nor shift."""

    format: Literal[1] = 1
    study: str
    seed: int
    clustering: Clustering
    privacy: Privacy

    def describe(self, points: int) -> str:
        privacy = self.privacy
        if not privacy.noise:
            return f"{points:,} projected rows without noise, which guarantees nothing"
        kind = "rows" if privacy.masking == "rows" else "groups"
        return f"{points:,} noisy {kind}, private at ε = {privacy.epsilon:g}, δ = {privacy.delta:g}"


class Analysis(Settings):
    format: Literal[1] = 1
    masked_table: str  # the fingerprint of the table that was clustered
    clusters: Clusters


Stored = TypeVar("Stored", Header, Analysis)


@dataclass(frozen=True)
class MaskedTable:
    header: Header
    parts: Sequence[Points]

    @property
    def rows(self) -> int:
        return sum(len(part.points) for part in self.parts)

    @property
    def fingerprint(self) -> str:
        """Of the points, however they are split into parts."""
        digest = hashlib.sha256()
        for part in self.parts:
            digest.update(part.points.tobytes())
        return digest.hexdigest()


def check_replaceable(path: Path, read: Callable[[Path], object]) -> None:
    """A slip in `--out` must not cost the table or the ledger: only its own kind is replaced."""
    if path.exists():
        try:
            read(path)
        except InputError:
            raise InputError(f"{path}: exists and is something else; give another --out") from None


def write_masked(path: Path, masked: MaskedTable) -> None:
    """Parquet, so that any tool can read it: `c1`, `c2`, ... and for groups a `weight`."""

    def as_table(part: Points) -> pa.Table:
        columns = {f"c{number}": column for number, column in enumerate(part.points.T, start=1)}
        weights = {} if part.weights is None else {WEIGHT: part.weights}
        return pa.table(columns | weights, metadata={METADATA_KEY: masked.header.model_dump_json()})

    with replacing(path) as draft:
        table = pa.concat_tables(map(as_table, masked.parts))
        pq.write_table(table, draft, use_dictionary=False)


def read_masked(path: Path) -> MaskedTable:
    problem = f"{path}: not a masked table; give the file that `veilcluster mask` wrote, unchanged"
    data = read_bytes(path)
    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read()
        stored = table.schema.metadata[METADATA_KEY]
        parts = [_as_points(batch) for batch in table.to_batches() if len(batch)]
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError):
        raise InputError(problem) from None
    if not parts:
        raise InputError(problem)
    return MaskedTable(_parsed(Header, stored, path, problem), parts)


def write_analysis(path: Path, analysis: Analysis) -> None:
    write_text(path, analysis.model_dump_json())


def read_analysis(path: Path) -> Analysis:
    problem = f"{path}: not an analyst's clusters; give the file that `veilcluster cluster` wrote"
    return _parsed(Analysis, read_bytes(path), path, problem)


def _as_points(batch: pa.RecordBatch) -> Points:
    columns = {name: batch[name].to_numpy() for name in batch.schema.names}
    weights = columns.pop(WEIGHT, None)
    if weights is not None and not (weights > 0).all():
        raise ValueError("weights must be positive")
    return Points(points=np.column_stack(list(columns.values())), weights=weights)


def _parsed(kind: type[Stored], text: bytes, path: Path, problem: str) -> Stored:
    try:
        values = json.loads(text)
        version, known = int(values["format"]), values.keys() == kind.model_fields.keys()
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise InputError(problem) from None
    if version > FORMAT:
        raise InputError(f"{path}: written by a newer veilcluster; upgrade to open it")
    if not known:
        raise InputError(problem)
    return validated(kind, values, str(path))
