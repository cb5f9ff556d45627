"""Frequent itemsets, by Eclat on bit sets. Unlike the libraries' miners it can give up early."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse

from veil_core.arrays import Ints

# One row for each transaction and one column for each item.
Matrix: TypeAlias = "sparse.csr_array[np.bool_, tuple[int, int]]"
Itemset = tuple[int, ...]  # columns, in ascending order

MOST_ITEMSETS = 500_000
# Every subset of a frequent itemset is frequent, so a long one proves that there are too many.
LONGEST_ITEMSET = MOST_ITEMSETS.bit_length() - 1


class TooManyItemsets(Exception):
    pass


def mine(matrix: Matrix, min_count: int) -> dict[Itemset, int]:
    """The support of every itemset that lies in at least `min_count` transactions."""
    found: dict[Itemset, int] = {}
    for itemset, support in _search(matrix, max(min_count, 1)):
        found[tuple(sorted(itemset))] = support
        if len(found) > MOST_ITEMSETS or len(itemset) > LONGEST_ITEMSET:
            raise TooManyItemsets
    return found


def covers(matrix: Matrix, itemsets: Sequence[Itemset]) -> Ints:
    """For each itemset, a bit set of the transactions that contain it."""
    items = sorted({item for itemset in itemsets for item in itemset})
    of_item = dict(zip(items, _bit_columns(matrix[:, items]), strict=True))
    bits = np.empty((len(itemsets), _words(matrix)), np.uint64)
    for cover, (first, *others) in zip(bits, itemsets, strict=True):
        cover[:] = of_item[first]
        for item in others:
            cover &= of_item[item]
    return bits


def count_bits(bits: Ints) -> Ints:
    counts: Ints = np.bitwise_count(bits).sum(axis=1, dtype=np.int64)
    return counts


def containment(bits: Ints, rows: int) -> Ints:
    """Covers as a table of 0 and 1, with a row for each transaction and a column for each set."""
    table = np.unpackbits(bits.view(np.uint8), axis=1, count=rows, bitorder="little")
    return np.ascontiguousarray(table.T)


def _words(matrix: Matrix) -> int:
    return -(-matrix.shape[0] // 64)


def _bit_columns(matrix: Matrix) -> Ints:
    rows, columns = matrix.nonzero()
    bits = np.zeros((matrix.shape[1], _words(matrix)), np.uint64)
    np.bitwise_or.at(bits, (columns, rows >> 6), np.uint64(1) << (rows & 63).astype(np.uint64))
    return bits


def _search(matrix: Matrix, min_count: int) -> Iterator[tuple[Itemset, int]]:
    supports = np.bincount(matrix.indices, minlength=matrix.shape[1])
    items = np.argsort(supports, kind="stable")
    items = items[supports[items] >= min_count]
    matrix = matrix[:, items]
    by_item = matrix.tocsc()
    # Rarest first, and within that item's transactions alone: the bit sets stay short.
    for rank, item in enumerate(items.tolist()):
        yield (item,), int(supports[item])
        holders = matrix[by_item.indices[by_item.indptr[rank] : by_item.indptr[rank + 1]]]
        partners, counts = np.unique(holders.indices[holders.indices > rank], return_counts=True)
        partners = partners[counts >= min_count]
        if len(partners):
            bits = _bit_columns(holders[:, partners])
            yield from _extend((item,), items[partners], bits, min_count)


def _extend(
    prefix: Itemset, items: Ints, bits: Ints, min_count: int
) -> Iterator[tuple[Itemset, int]]:
    supports = count_bits(bits)
    frequent = supports >= min_count
    items, bits = items[frequent], bits[frequent]
    for later, (item, support) in enumerate(
        zip(items.tolist(), supports[frequent].tolist(), strict=True), start=1
    ):
        yield (*prefix, item), support
        if later < len(items):
            joint = bits[later:] & bits[later - 1]
            yield from _extend((*prefix, item), items[later:], joint, min_count)
