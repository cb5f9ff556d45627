"""The page that a data protection officer reads before approving a study."""

import math
import textwrap

from veil_core.study import Masking, Study
from veil_core.tls.certificates import PIN_SHOWN
from veil_core.transport import printable
from veil_party.gate.accounting import cost_of
from veil_party.site.ledger import Ledger
from veil_party.site.site_file import Site

WIDTH = 96

_MASKED: dict[Masking, str] = {
    "groups": "noisy centres and sizes of groups of this site's rows",
    "joint": "noisy centres and sizes of groups that all sites grow together",
    "rows": "every row, projected, with its own noise and in random order",
}


def approval_sheet(site: Site, study: Study, ledger: Ledger) -> str:
    sections = {
        "Study": [f"{study.name}, run {study.run}, at site {site.name}", f"Hash: {study.hash}"],
        "Who takes part": _who(site, study),
        "What is read": _what_is_read(site, study.at(site.name)),
        "What leaves this site": (_what_leaves_vertically if study.is_vertical else _what_leaves)(
            study
        ),
        "The worst case": _worst_case(study),
        "The cost": [_cost(site, study, ledger)],
    }
    return "\n\n".join(
        "\n".join([title, *map(_paragraph, lines)]) for title, lines in sections.items()
    )


def _paragraph(text: str) -> str:
    words = " ".join(map(printable, text.split()))  # a study's author must not redraw the page
    return textwrap.fill(words, WIDTH, initial_indent="  - ", subsequent_indent="    ")


def _who(site: Site, study: Study) -> list[str]:
    parties = ", ".join(f"{party.name} (key {party.key[:PIN_SHOWN]})" for party in study.parties)
    attendance = study.attendance
    then = (
        f"it may go on without up to {attendance.may_miss} of them, and names those"
        if attendance.may_miss
        else "it halts"
    )
    return [
        f"{parties}. {study.lead} leads. The coordinator is {site.coordinator or 'not set yet'}.",
        f"It waits up to {attendance.deadline_hours:g} hours for a site; then {then}.",
        "Compare the hash with the other sites directly, not through the coordinator's operator.",
    ]


def _what_is_read(site: Site, study: Study) -> list[str]:
    lines = [f"From {site.table}, to cluster on: {', '.join(study.features)}."]
    if study.outcomes:
        lines.append(f"To describe the clusters: {', '.join(study.outcomes)}.")
    if study.table.id:
        lines.append(f"`{study.table.id}` identifies a person, and never leaves as it is.")
    else:
        lines.append("There is no id column, so the guarantee covers a row, not a person with two.")
    return lines


def _what_leaves(study: Study) -> list[str]:
    privacy = study.privacy
    noisy = "noisy" if privacy.noise else "EXACT"
    masked = _MASKED[privacy.masking] if privacy.noise else "EVERY ROW, projected, WITHOUT NOISE"
    pooled = " It can read only their total over all sites." if privacy.honest_parties > 1 else ""
    lines = [
        f"To {study.lead}, sealed so that the coordinator cannot read them: {noisy} counts and "
        f"sums over rows.{pooled}",
        f"To the coordinator, in secretly turned axes, and to {study.lead}: {masked}.",
        f"To every site, through {study.lead}: the result, with this site's {noisy} figures in it.",
    ]
    if privacy.masking == "rows":
        lines.append("The exact number of this site's rows.")
    if study.clear_columns:
        lines.append(f"Declared public, and sent IN THE CLEAR: {', '.join(study.clear_columns)}.")
    return [*lines, "The table and each row's cluster stay here. So does the text of any error."]


def _what_leaves_vertically(study: Study) -> list[str]:
    return [
        f"Blinded ids, which are NOT protected by noise. {study.lead} learns how many people each "
        "site has, and which of its own people each site knows. Every site learns which of its "
        f"people all sites know, and how many {study.lead} has. The coordinator learns only sizes.",
        f"A site that lies can add ids that it guesses. {study.lead} then learns whether each site "
        "knows them, and another site whether all do. They get those people's reports as well.",
        f"To {study.lead}, sealed: noisy centres of this site's columns, and noisy counts.",
        "To every site, sealed: for each person in common, the nearest of those centres, "
        "answered at random so often that no single report can be relied on.",
        "To the coordinator, in secretly turned axes: the joined centres and their weights.",
    ]


def _worst_case(study: Study) -> list[str]:
    privacy = study.privacy
    if not privacy.noise:
        return ["THERE IS NO GUARANTEE. Any other site can undo the projection and recover rows."]
    if study.neighbours == "add_remove":
        question = "whether one person is in this table"
    else:
        question = "which of two sets of values is one person's"
    hits = (1 + privacy.delta * math.exp(-privacy.epsilon)) / (1 + math.exp(-privacy.epsilon))
    others = "even if the coordinator and all other sites collude or lie"
    if privacy.honest_parties > 1:
        others = f"as long as {privacy.honest_parties} of the sites are honest"
    lines = [
        f"All that leaves is differentially private with ε = {privacy.epsilon:g} and "
        f"δ = {privacy.delta:g}, {others}. Someone who knows every other row, and guesses "
        f"at even odds {question}, is right at most {math.ceil(hits * 100)}% of the time.",
        "That ε is a person's total over all sites. It does not cover who is in the table."
        if study.is_vertical
        else "A person who is known to several of the sites is exposed by each of them.",
    ]
    if privacy.honest_parties > 1:
        lines.append(
            f"This site adds only 1/{privacy.honest_parties} of the noise. With fewer honest "
            f"sites, it spends up to {privacy.honest_parties} times the ρ that is charged."
        )
    return lines


def _cost(site: Site, study: Study, ledger: Ledger) -> str:
    policy = site.policy
    if not study.privacy.noise:
        return "Without noise the loss has no bound. The ledger records that, and charges nothing."
    before = float(ledger.total().epsilon(policy.delta))
    after = float(ledger.total_with(study.hash, cost_of(study)).epsilon(policy.delta))
    return (
        f"This data set has spent ε = {before:.3g} of its cap of {policy.total_epsilon:g}, and "
        f"will have spent {after:.3g}. It is charged once, when all sites have joined."
    )
