"""A ledger, for people and for an auditor's tools."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from fractions import Fraction

from veil_core.transport import HASH_SHOWN, printable
from veil_party.gate.accounting import Cost, combined, epsilon_of, exact, rho_for
from veil_party.site.ledger import Charge, Ledger
from veil_party.site.policy import Policy


def statement(ledger: Ledger, policy: Policy) -> Iterator[str]:
    charges, sendings = ledger.charges(), ledger.sendings()
    for charge in charges:
        sizes = [sending.size for sending in sendings if sending.study == charge.study]
        yield (
            f"{charge.time[:10]}  {charge.study[:HASH_SHOWN]}  {printable(charge.name)}: "
            f"{_price(charge, policy)}; {len(sizes):,} messages, {sum(sizes):,} bytes"
        )
    total = ledger.total()
    yield (
        f"Spent: ε = {float(total.epsilon(policy.delta)):.3g} of {policy.total_epsilon:g}, "
        f"at δ = {policy.delta:g}."
    )
    left = _largest_study(total, policy)
    yield (
        f"Left: room for a `groups` or `joint` study of ε = {left:g}." if left else "Left: nothing."
    )
    if total.neighbours == "replace":
        yield (
            "A study showed the exact number of rows, so the total is for replacing a person's "
            "values, not for their presence. In it, `groups` and `joint` count about double."
        )
    if not all(charge.cost.noise for charge in charges):
        yield "A study ran without noise, so these figures do not bound what has been revealed."


def audit_log(ledger: Ledger) -> Iterator[str]:
    events = [
        *({"event": "decision"} | asdict(decision) for decision in ledger.decisions()),
        *({"event": "charge"} | asdict(charge) for charge in ledger.charges()),
        *({"event": "sent"} | asdict(sending) for sending in ledger.sendings()),
    ]
    for event in sorted(events, key=lambda event: event["time"]):
        yield json.dumps(event, default=float)


def _price(charge: Charge, policy: Policy) -> str:
    cost = charge.cost
    if not cost.noise:
        return "no noise, no guarantee"
    trust = f" if {cost.honest_parties} sites were honest" if cost.honest_parties > 1 else ""
    return f"ε = {float(cost.epsilon(policy.delta)):.3g}{trust}"


def _largest_study(total: Cost, policy: Policy) -> float:
    """More than the cap less the ε spent, since Gaussian releases add up in ρ. Rounded down."""
    room = exact(policy.total_epsilon) - total.pure_epsilon
    if room <= 0:
        return 0.0
    if total == Cost():
        return float(room)
    counted_as = combined([Cost(neighbours=total.neighbours), Cost(Fraction(1))]).rho
    rho = max(rho_for(room, policy.delta) - total.rho, Fraction(0)) / counted_as
    return math.floor(100 * epsilon_of(rho, policy.delta)) / 100
