"""The rules of a vertical study, in which each party holds some of the columns."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from veil_core.study import Study

MOST_HOLDERS = 8  # each party's part of ε shrinks with their number


def check_holdings(study: "Study") -> None:
    holdings = study.holdings
    if not study.is_vertical:
        if holdings:
            raise ValueError('holdings: goes with `partition = "vertical"`')
        return
    if study.table.id is None:
        raise ValueError("table.id: a vertical study needs the column that identifies a person")
    if not 2 <= len(holdings) <= MOST_HOLDERS:
        raise ValueError(f"holdings: list the columns of each of 2 to {MOST_HOLDERS} parties")
    if study.parties and set(study.roster) != set(holdings):
        raise ValueError("holdings: must name the same parties as `parties`")
    held = [name for names in holdings.values() for name in names]
    for name in (*study.columns, *held):
        if name not in study.columns or held.count(name) != 1:
            raise ValueError(f"holdings: `{name}` must be a column that exactly one party holds")
    for party, names in holdings.items():
        if study.features.keys().isdisjoint(names):
            raise ValueError(f"holdings.{party}: holds no column that is clustered on")
    unsupported = {
        "outcome columns": study.outcomes,
        "privacy.masking": study.privacy.masking != "groups",
        "privacy.honest_parties": study.privacy.honest_parties > 1,
        "clustering.standardise": study.clustering.standardise,
        "basis.matrix": study.basis.matrix,
        "swarm.links": study.swarm.links,
        "attendance.may_miss": study.attendance.may_miss,
    }
    if found := [what for what, used in unsupported.items() if used]:
        raise ValueError(f"a vertical study cannot have {', '.join(found)}")
