"""Rehearse a study on tables that one person holds, with a real process for every role."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from veil_core.findings import Findings
from veil_core.study import Study
from veilcluster.outputs import new_results, write_rehearsal_outputs
from veilcluster.rehearsal.comparison import Comparison, compare
from veilcluster.rehearsal.dealing import deal, pool
from veilcluster.rehearsal.planning import Options, party_names
from veilcluster.rehearsal.processes import run_study


@dataclass(frozen=True)
class Rehearsal:
    study: Study
    findings: Findings
    comparison: Comparison | None


def simulate(
    study: Study, tables: list[Path], options: Options, out: Path, progress: Callable[[str], None]
) -> Rehearsal:
    """`out` appears, or is changed, only when the whole rehearsal has succeeded."""
    names = party_names(study, tables, options)
    progress("Encode")
    pooled = pool(tables, study, options) if options.compare else None
    with new_results(out) as draft, tempfile.TemporaryDirectory() as scratch:
        if len(tables) == len(names):
            paths = dict(zip(names, tables, strict=True))
        else:
            paths = {name: Path(scratch, f"{name}.parquet") for name in names}
            deal(tables[0], study, options, paths)
        study, findings = run_study(study, paths, draft, progress, options.reading)
        model = findings.model.model_copy(update={"private": False})
        findings = findings.model_copy(update={"model": model})
        comparison = compare(study, findings, pooled.rows, pooled.known) if pooled else None
        write_rehearsal_outputs(draft, study, findings, comparison)
    return Rehearsal(study, findings, comparison)
