"""Whether a recipient who splits the items in another way would still find a secret."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, lru_cache
from unicodedata import normalize

import numpy as np

from veil_core.arrays import Ints
from veil_party.hiding.baskets import Baskets, item_key
from veil_party.hiding.mining import Itemset
from veil_party.tables.separator import SEPARATORS

MARKS, SPACES = re.compile(f"[{SEPARATORS}]"), re.compile(r"\s")
EITHER = re.compile(rf"[{SEPARATORS}\s]")
WRAPPING = f"{SEPARATORS} \"'“”‘’()[]{{}}"


def is_exposed(
    baskets: Baskets, entries: Ints, separator: str, sensitive: Sequence[Itemset], share: Fraction
) -> bool:
    """Whether a secret is frequent in these entries if each transaction may be read its own way."""
    keys = baskets.keys
    if all(_split(key, EITHER) == {key} for key in keys):
        return False
    split = cache(_split)
    secrets = [
        [split(",".join(keys[item] for item in itemset), gaps) for gaps in (MARKS, EITHER)]
        for itemset in sensitive
    ]
    wanted = {item for readings in secrets for reading in readings for item in reading}

    def readings(items: list[str]) -> Iterator[set[str]]:
        yield set().union(*(split(item, MARKS) for item in items))
        yield _split(separator.join(items), SPACES)
        yield from (split(item, EITHER) for item in items if SPACES.search(item))

    kept = entries[np.argsort(baskets.rows[entries], kind="stable")]
    transactions = baskets.transactions(kept)
    holders = defaultdict[str, set[tuple[int, int]]](set)
    for row, transaction in enumerate(transactions):
        for way, items in enumerate(readings(list(map(str, transaction)))):
            for item in items & wanted:
                holders[item].add((row, way))

    def rows_with(items: set[str]) -> set[int]:
        found = [holders[item] for item in items] or [set()]
        return {row for row, _ in set.intersection(*found)}

    supports = (len(rows_with(first) | rows_with(second)) for first, second in secrets)
    return max(supports) >= share * len(transactions) > 0


def _split(text: str, gaps: re.Pattern[str]) -> set[str]:
    return set(map(_bare_key, gaps.split(normalize("NFKC", text)))) - {""}


@lru_cache(maxsize=2**16)
def _bare_key(part: str) -> str:
    return item_key(item_key(part).strip(WRAPPING))
