"""Ids stay text, and each names one row: the privacy guarantee is for a person."""

from dataclasses import dataclass, field

import numpy as np

from veil_core.arrays import Bools, Ints
from veil_party.tables.arrow import Texts, to_texts
from veil_party.tables.grid import Batch, Grid
from veil_party.tables.problems import quoted

TEXT = np.dtypes.StringDType()
# Narrower than the usual missing spellings: `NA` may well be someone's id.
NO_ID = frozenset({"", "NULL", "null", "NaN", "nan", "#N/A"})


@dataclass
class IdReader:
    grid: Grid
    position: int
    may_be_empty: bool = False
    _hashes: list[Ints] = field(default_factory=list)

    def read(self, batch: Batch) -> Texts:
        ids = [text.strip() for text in to_texts(batch.cells[self.position])]
        if not self.may_be_empty and not NO_ID.isdisjoint(ids):
            name = quoted(self.grid.names[self.position])
            for index in (index for index, text in enumerate(ids) if text in NO_ID):
                message = f"{batch.place(index)}, column {name}: the id is missing; fill it in"
                self.grid.problems.add(message, "no id")
        self._hashes.append(np.fromiter(map(hash, ids), np.int64, len(ids)))
        return np.array(ids, TEXT)

    def repeats(self, ids: Texts) -> list[list[int]]:
        """For each id that occurs more than once among all those read, its indices in order."""
        # Sorting hashes is several times quicker than sorting text, and takes less memory.
        ordered = np.concatenate([np.empty(0, np.int64), *self._hashes])
        ordered.sort()
        shared = ordered[1:][ordered[1:] == ordered[:-1]]
        if not len(shared):
            return []
        indices: dict[str, list[int]] = {}
        suspects = np.flatnonzero(np.isin(np.concatenate(self._hashes), shared))
        for index, text in zip(suspects.tolist(), ids[suspects].tolist(), strict=True):
            indices.setdefault(text, []).append(index)
        return [found for text, found in indices.items() if len(found) > 1 and text not in NO_ID]

    def refuse_repeats(self, ids: Texts, rows: Ints) -> None:
        name = quoted(self.grid.names[self.position])
        for first, second, *_ in self.repeats(ids):
            self.grid.problems.add(
                f"row {rows[second]}, column {name}: the id repeats that of row {rows[first]}; "
                "keep one row for each person, or set `repeated_ids` in the study to "
                '"first" or "last"',
                "repeated id",
            )

    def one_row_each(self, ids: Texts, rule: str) -> Bools:
        """Which rows stay. Each person's choice depends on that person's rows alone."""
        kept = np.ones(len(ids), bool)
        for indices in self.repeats(ids):
            kept[indices[1:] if rule == "first" else indices[:-1]] = False
        return kept
