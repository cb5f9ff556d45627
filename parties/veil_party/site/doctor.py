"""Every check that `party` depends on, one at a time. None of them sends or charges anything."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from veil_core.errors import InputError, VeilError
from veil_core.study import Study
from veil_core.tls.certificates import fingerprint
from veil_core.tls.kit import read_kit
from veil_core.transport import HASH_SHOWN, VERSION, version_problem
from veil_party.network.enquiries import greeting, rival_problem, statuses
from veil_party.site.attend import check_allowed, check_approved, checked_table
from veil_party.site.ledger import Ledger
from veil_party.site.site_file import Site

LARGEST_CLOCK_GAP = 300  # seconds; beyond it the sites' audit logs cannot be laid side by side
RENEW_WITHIN = timedelta(days=30)


@dataclass(frozen=True)
class Verdict:
    ok: bool
    text: str


def examine(site: Site, study: Study | None) -> Iterator[Verdict]:
    """A check that fails skips only those that depend on it."""
    reachable = True
    for check in (_certificate, _route):
        for verdict in _verdicts(partial(check, site)) if reachable else ():
            reachable = verdict.ok
            yield verdict
    for check in (_version, _clock) if reachable else ():
        yield from _verdicts(partial(check, site))
    if study:
        online = [_hash] if reachable else []
        for study_check in (_pin, _policy, _approval, *online, _table):
            yield from _verdicts(partial(study_check, site, study))


def _verdicts(check: Callable[[], Iterator[str]]) -> Iterator[Verdict]:
    try:
        for text in check():
            yield Verdict(True, text)
    except VeilError as error:
        yield Verdict(False, str(error))


def _certificate(site: Site) -> Iterator[str]:
    kit = read_kit(site.keys, site.name)
    end = kit.certificate.not_valid_after_utc
    soon = ", so have it renewed soon" if end - datetime.now(UTC) < RENEW_WITHIN else ""
    yield f"own certificate: `{site.name}` until {end:%Y-%m-%d}{soon}"
    yield f"authority: {fingerprint(kit.authority)}"


def _route(site: Site) -> Iterator[str]:
    route = site.route()
    yield from route.probe()
    greeting(route)
    yield "gRPC: the coordinator accepts this site"


def _version(site: Site) -> Iterator[str]:
    if problem := version_problem(VERSION, greeting(site.route()).version):
        raise InputError(f"version: {problem}")
    yield f"version: {VERSION} works with the coordinator's"


def _clock(site: Site) -> Iterator[str]:
    gap = greeting(site.route()).unix_time - time.time()
    if not abs(gap) <= LARGEST_CLOCK_GAP:
        way = "behind" if gap > 0 else "ahead of"
        raise InputError(
            f"clock: {abs(gap) / 60:.0f} minutes {way} the coordinator's; set one right"
        )
    yield "clock: agrees with the coordinator's"


def _pin(site: Site, study: Study) -> Iterator[str]:
    site.keyring(study)
    yield f"study: lists `{site.name}` with this site's key"


def _policy(site: Site, study: Study) -> Iterator[str]:
    with closing(Ledger(site.ledger)) as ledger:
        check_allowed(site, study, ledger)
    yield "policy: allows the study, and the budget has room"


def _approval(site: Site, study: Study) -> Iterator[str]:
    with closing(Ledger(site.ledger)) as ledger:
        check_approved(study, ledger)
    yield "approval: on record"


def _hash(site: Site, study: Study) -> Iterator[str]:
    if problem := rival_problem(study, statuses(site.route())):
        raise InputError(f"study hash: {problem}")
    yield f"study hash: {study.hash[:HASH_SHOWN]}, and no site waits with another version"


def _table(site: Site, study: Study) -> Iterator[str]:
    with closing(Ledger(site.ledger)) as ledger:
        rows = len(checked_table(site, study, ledger).table.features)
    yield f"table: {rows:,} rows fit the study"
