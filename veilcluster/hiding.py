"""Hide sensitive frequent itemsets before sharing transactions. It is not differential privacy."""

import csv
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from fractions import Fraction
from pathlib import Path

from veil_core.arrays import Ints
from veil_core.errors import InputError
from veil_core.files import replacing
from veil_party.hiding.baskets import Baskets
from veil_party.hiding.methods import METHODS, attempt
from veil_party.hiding.mining import Itemset
from veil_party.hiding.problem import Problem, Score, score
from veil_party.hiding.qlearning import Episode

__all__ = ["METHODS", "HidingFailed", "Report", "Score", "hide"]

# Supports are compared exactly, as fractions. This limit also turns 1 / 3 back into a third.
LARGEST_DENOMINATOR = 10**6


@dataclass(frozen=True)
class Report:
    score: Score
    sensitive: int
    already_hidden: int  # sensitive itemsets that were not frequent to begin with
    proven: bool  # that no deletions within the budget have fewer side effects
    learning_curve: list[Episode]


class HidingFailed(InputError):
    """A sensitive itemset is still frequent, so the result is withheld."""

    def __init__(self, method: str, report: Report) -> None:
        super().__init__(
            f"{method} left {report.score.hiding_failure} of {report.sensitive} sensitive itemsets "
            "frequent, so its result is withheld; use the method hybrid or items"
        )
        self.report = report


def hide(
    transactions: Iterable[Iterable[object]],
    sensitive: Iterable[Iterable[object]],
    min_support: float | str | Fraction,
    method: str = "hybrid",
    *,
    time_limit: float = 10.0,
    seed: int = 0,
) -> tuple[list[list[object]], Report]:
    """The transactions, changed so that no sensitive itemset is frequent, and what that cost."""
    share = support_share(min_support)
    baskets = Baskets.of(_lists(transactions, "transactions"))
    itemsets = [
        baskets.itemset(itemset, f"sensitive[{index}]")
        for index, itemset in enumerate(_lists(sensitive, "sensitive"))
    ]
    entries, report = sanitise(baskets, itemsets, share, method, time_limit, seed)
    return baskets.transactions(entries), report


def sanitise(
    baskets: Baskets,
    sensitive: list[Itemset],
    share: Fraction,
    method: str,
    limit: float,
    seed: int,
) -> tuple[Ints, Report]:
    """The entries of `baskets` that may be shared."""
    problem = Problem(baskets.matrix, tuple(dict.fromkeys(sensitive)), share)
    result = attempt(problem, method, limit, seed)
    report = Report(
        score=score(problem, result.sanitised),
        sensitive=len(problem.sensitive),
        already_hidden=len(problem.sensitive - problem.frequent.keys()),
        proven=result.proven,
        learning_curve=result.learning_curve,
    )
    if report.score.hiding_failure:
        raise HidingFailed(method, report)
    return baskets.entries_in(result.sanitised), report


def support_share(given: float | str | Fraction) -> Fraction:
    text = str(given).strip().replace(",", ".")
    try:
        number = text.removesuffix("%")
        share = Fraction(number if "/" in number else str(float(number)))
    except (ValueError, ZeroDivisionError):
        share = Fraction(0)
    share = (share / 100 if text.endswith("%") else share).limit_denominator(LARGEST_DENOMINATOR)
    if not 0 < share <= 1:
        raise InputError(
            f"the minimum support is a share of the transactions, from a millionth to 1, such as "
            f"0.05, 5% or 50/1000; {given} is not"
        )
    return share


def describe(report: Report) -> str:
    found = report.score
    figures = {
        "Transactions": f"{found.transactions:,}",
        "Frequent itemsets": f"{found.frequent:,}",
        "Sensitive itemsets": f"{report.sensitive:,}",
        "  not frequent to begin with": f"{report.already_hidden:,}",
        "Deleted transactions": f"{found.deleted_transactions:,}",
        "Removed items": f"{found.removed_items:,}",
        "Hiding failure": f"{found.hiding_failure:,}",
        "Missing itemsets": f"{found.missing:,}",
        "Artificial itemsets": f"{found.artificial:,}",
        "Dissimilarity": f"{found.dissimilarity:.4f}",
        "Fitness": f"{found.fitness:.2f}",
    }
    lines = [f"{name:<29}{figure:>10}" for name, figure in figures.items()]
    if report.already_hidden == report.sensitive:
        lines.append("Nothing needed hiding. If you expected otherwise, check the figures above.")
    if report.proven:
        lines.append("Proven: no deletions within the budget have fewer side effects.")
    return "\n".join(lines)


def write_learning_curve(path: Path, curve: list[Episode]) -> None:
    with replacing(path) as draft, draft.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["episode", *(field.name for field in fields(Episode))])
        writer.writerows([number, *astuple(point)] for number, point in enumerate(curve, start=1))


def _lists(groups: Iterable[Iterable[object]], name: str) -> list[list[object]]:
    lists = []
    for group in groups:
        if isinstance(group, str | bytes) or not isinstance(group, Iterable):
            raise InputError(f'{name}: give lists of items, such as [["tea", "milk"], ["jam"]]')
        lists.append(list(group))
    if not any(lists):
        raise InputError(f"{name}: there are none")
    return lists
