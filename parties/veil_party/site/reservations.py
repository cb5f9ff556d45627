"""The studies that wait or run at one ledger. A reservation ends with its process."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

from veil_core.errors import InputError, Refused
from veil_core.files import drafting, drafts_in
from veil_core.study import Study
from veil_party.gate.accounting import Cost, combined, cost_of
from veil_party.site.ledger import Ledger
from veil_party.site.site_file import Site


@contextmanager
def reserved(site: Site, study: Study, ledger: Ledger) -> Iterator[None]:
    """Hold room for the study, since the other sites pay for it as soon as all have joined."""
    ledger_file, cost = site.ledger.resolve(), cost_of(study)
    folder = ledger_file.with_name(f"{ledger_file.name}-running")
    with ExitStack() as stack:
        with ledger.locked():
            try:
                folder.mkdir(mode=0o700, exist_ok=True)
                own = stack.enter_context(drafting(folder))
                _check_beside(dict(_reservations(folder)), site, study, ledger)
                amounts = [str(cost.rho), str(cost.pure_epsilon), cost.neighbours]
                (own / study.hash).write_text(json.dumps(amounts))
            except OSError as error:
                raise InputError(f"{folder}: cannot be written: {error.strerror}") from None
        yield


def _reservations(folder: Path) -> Iterator[tuple[str, Cost]]:
    for draft in drafts_in(folder):
        with suppress(FileNotFoundError):  # its study has just ended
            for path in draft.iterdir():
                rho, pure_epsilon, neighbours = json.loads(path.read_text())
                yield path.name, Cost(Fraction(rho), Fraction(pure_epsilon), neighbours)


def _check_beside(others: dict[str, Cost], site: Site, study: Study, ledger: Ledger) -> None:
    if study.hash in others:
        raise Refused("another `veilcluster party` is running this study here; stop it first")
    if unpaid := [cost for other, cost in others.items() if not ledger.is_charged(other)]:
        name = f"{study.name}, with the studies that other `party` commands here are waiting for,"
        together, policy = combined([cost_of(study), *unpaid]), site.policy
        ledger.check_room(study.hash, name, together, policy.total_epsilon, policy.delta)
