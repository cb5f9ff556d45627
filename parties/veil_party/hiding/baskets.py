"""Transactions as their owner spelt them, and the matrix that the methods work on."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
from scipy import sparse

from veil_core.arrays import Ints
from veil_core.columns import category_key
from veil_core.errors import InputError
from veil_party.hiding.mining import Itemset, Matrix
from veil_party.tables.problems import quoted

# The byte order marks of joined files, and the zero-width spaces and soft hyphens of pasted text.
INVISIBLE = str.maketrans("", "", "\ufeff\u200b\u00ad")


def item_key(spelling: object) -> str:
    """`Milk` is `milk` and `7.0` is `7`: a recipient who tidies the data must find no secret."""
    return category_key(str(spelling).translate(INVISIBLE))


@dataclass(frozen=True)
class Baskets:
    """One entry for each item of each transaction, in the order given, repeats included."""

    spellings: Sequence[object]
    rows: Ints  # each entry's transaction, numbered from 0 without gaps

    @classmethod
    def of(cls, transactions: Sequence[Sequence[object]]) -> "Baskets":
        lengths = [len(transaction) for transaction in transactions if len(transaction)]
        rows = np.repeat(np.arange(len(lengths)), lengths)
        return cls(list(chain.from_iterable(transactions)), rows)

    @cached_property
    def _coding(self) -> tuple[dict[str, int], Ints]:
        columns: dict[str, int] = {}
        texts = list(map(str, self.spellings))
        column_of = {
            text: columns.setdefault(item_key(text), len(columns)) for text in dict.fromkeys(texts)
        }
        return columns, np.fromiter(map(column_of.__getitem__, texts), np.int64, len(texts))

    @cached_property
    def matrix(self) -> Matrix:
        _, items = self._coding
        return sparse.csr_array((np.ones(len(items), bool), (self.rows, items)))

    @property
    def keys(self) -> list[str]:
        """The item of each of the matrix's columns."""
        return list(self._coding[0])

    def has(self, spelling: object) -> bool:
        return item_key(spelling) in self._coding[0]

    def itemset(self, spellings: Iterable[object], place: str) -> Itemset:
        """An unknown item is refused: a misspelt secret would count as hidden."""
        columns, _ = self._coding
        keys = sorted(set(map(item_key, spellings)))
        if not keys:
            raise InputError(f"{place}: a sensitive itemset needs at least one item")
        for key in keys:
            if key not in columns:
                close = difflib.get_close_matches(key, columns, n=1, cutoff=0.75)
                hint = f" (is it {quoted(close[0])}?)" if close else ""
                raise InputError(
                    f"{place}: no transaction has the item {quoted(key)}{hint}; correct it, or "
                    "drop the itemset, which needs no hiding"
                )
        return tuple(sorted(columns[key] for key in keys))

    def entries_in(self, sanitised: Matrix) -> Ints:
        return np.flatnonzero(sanitised[self.rows, self._coding[1]])

    def transactions(self, entries: Ints) -> list[list[object]]:
        """These entries as lists. Those of one transaction must be neighbours."""
        spellings = [self.spellings[entry] for entry in entries.tolist()]
        starts = np.flatnonzero(np.diff(self.rows[entries], prepend=-1)).tolist()
        return [spellings[start:end] for start, end in pairwise([*starts, len(entries)])]
