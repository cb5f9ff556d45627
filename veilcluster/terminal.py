"""What a study says in the terminal. Users' text is always plain text here, never markup."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.text import Text

from veil_core.findings import Findings
from veil_core.study import Study
from veil_core.transport import printable
from veil_party.lead import STEPS
from veilcluster.outputs import REPORT
from veilcluster.rehearsal.comparison import Comparison
from veilcluster.report import profiles
from veilcluster.report.verdicts import ALGORITHMS, verdicts

MOST_CLUSTERS_LISTED = 8


def note(text: str) -> None:
    _console(stderr=True).print(Text("\n".join(map(printable, text.splitlines()))))


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function to call as each step starts. A pipe gets one line for each."""
    console, started = _console(stderr=True), time.monotonic()
    with console.status("Starting") as status:

        def show(step: str) -> None:
            line = (
                f"[{STEPS.index(step) + 1}/{len(STEPS)}] {step}"
                if step in STEPS
                else printable(step)
            )
            if console.is_terminal:
                status.update(Text(line))
            else:
                console.print(Text(line))

        yield show
    console.print(Text(f"Finished in {time.monotonic() - started:.1f} s.", "dim"))


def summarise(study: Study, findings: Findings, comparison: Comparison | None, out: Path) -> None:
    lines = [
        Text.assemble((v.headline, "bold yellow" if v.warning else "bold"), " ", v.detail)
        if v.warning
        else Text(v.headline, "dim")
        for v in verdicts(study, findings)
    ]
    lines += [Text(_headline(study, findings), "bold"), *map(Text, _clusters(findings))]
    lines += map(Text, _agreements(findings, comparison))
    for line in [*lines, Text.assemble("Report: ", (printable(str(out / REPORT)), "bold"))]:
        _console().print(line)


def _headline(study: Study, findings: Findings) -> str:
    k, sites, privacy = len(findings.model.centres), len(findings.counted), study.privacy
    ks = study.clustering.k
    return (
        f"{printable(study.name)}: {k} cluster{'s' * (k > 1)}"
        + (f" (chosen from {ks[0]}-{ks[1]})" if ks[0] < ks[1] else "")
        + f" among about {findings.rows:,.0f} rows at {sites} site{'s' * (sites > 1)}"
        + (f", with ε = {privacy.epsilon:g} and δ = {privacy.delta:g}" if privacy.noise else "")
    )


def _clusters(findings: Findings) -> Iterator[str]:
    features, shares = profiles.feature_profiles(findings), profiles.shares(findings)
    for cluster, share in enumerate(shares[:MOST_CLUSTERS_LISTED]):
        words = printable(", ".join(profiles.hallmarks(features, cluster)))
        yield f"  {cluster}  {share:4.0%}  {words}".rstrip()
    if len(shares) > MOST_CLUSTERS_LISTED:
        yield f"  and {len(shares) - MOST_CLUSTERS_LISTED} more"


def _agreements(findings: Findings, comparison: Comparison | None) -> Iterator[str]:
    if comparison:
        rows = {ALGORITHMS[name]: found for name, found in comparison.with_originals.items()}
        if comparison.plain_som_twice:
            rows["Two plain SOMs, each other"] = comparison.plain_som_twice
        yield f"{'Against the originals':30}  Rand  adjusted"
        for name, found in rows.items():
            yield f"  {name:28}{found.rand:6.3f}{found.adjusted_rand:z10.3f}"
    elif refined := findings.refinement_agreement:
        yield f"Refinement agreement: Rand {refined.rand:.3f}, adjusted {refined.adjusted_rand:.3f}"
    if findings.joining:
        shares = (f"{site} {share:.0%}" for site, share in findings.joining.accuracy.items())
        yield f"Labels expected to be right: {', '.join(shares)}. Membership is not protected."
    if findings.checks:
        stability = np.median(findings.checks.stability)
        yield f"Stability across reruns: {stability:z.2f} (adjusted Rand, simulated)"


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
