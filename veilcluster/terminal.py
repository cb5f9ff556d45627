"""What a study says in the terminal. Users' text is always plain text here, never markup."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.text import Text

from veil_core.findings import Findings
from veil_core.study import Study
from veil_party.lead import STEPS
from veilcluster.outputs import REPORT
from veilcluster.rehearsal.comparison import Comparison


def note(text: str) -> None:
    _console(stderr=True).print(Text(text))


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function to call as each step starts. A pipe gets one line for each."""
    console, started = _console(stderr=True), time.monotonic()
    with console.status("Starting") as status:

        def show(step: str) -> None:
            line = f"[{STEPS.index(step) + 1}/{len(STEPS)}] {step}" if step in STEPS else step
            if console.is_terminal:
                status.update(Text(line))
            else:
                console.print(Text(line))

        yield show
    console.print(Text(f"Finished in {time.monotonic() - started:.1f} s.", "dim"))


def summarise(study: Study, findings: Findings, comparison: Comparison | None, out: Path) -> None:
    console = _console()
    console.print(Text(f"{study.name}: {len(findings.model.centres)} clusters"))
    for name, found in comparison.with_originals.items() if comparison else ():
        console.print(Text(f"{name}: Rand {found.rand:.3f}, adjusted {found.adjusted_rand:.3f}"))
    console.print(Text(f"Report: {out / REPORT}"))


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
