"""The figures of a study for programs: what goes into result.json."""

import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from veil_core.findings import Checks, Findings
from veil_core.job_messages import Summary
from veil_core.metrics import Agreement
from veil_core.study import Study
from veil_party.gate.accounting import cost_of
from veilcluster.rehearsal.comparison import Comparison
from veilcluster.report.profiles import sizes
from veilcluster.report.verdicts import drift, verdicts

LIBRARIES = ("veilcluster", "numpy", "numba", "opendp", "minisom")


def study_record(study: Study, findings: Findings, comparison: Comparison | None) -> dict[str, Any]:
    structure, checks = findings.structure, findings.checks
    record = _common(study, len(findings.model.centres)) | {
        "private": findings.model.private,
        "absent": findings.absent,
        "warnings": [found.headline for found in verdicts(study, findings) if found.warning],
        "drowned": checks and checks.drowned,
        "clear_structure": structure and structure.clear,
        "silhouettes": structure and dict(zip(structure.ks, structure.silhouettes, strict=True)),
        "rows": round(findings.rows),
        "sizes": [round(size) for size in sizes(findings).value.tolist()],
        "refinement_agreement": _plain(findings.refinement_agreement),
        "stability": checks and _stability(checks),
        "label_accuracy": findings.joining and findings.joining.accuracy,
        "drift": drift(study, findings) or None,
        "columns": fates(study, findings),
        "recovery": findings.recovery and findings.recovery.model_dump(),
    }
    if comparison:
        record |= {name: _plain(found) for name, found in comparison.with_originals.items()}
        record["plain_som_twice"] = _plain(comparison.plain_som_twice)
        record["label"] = {name: _plain(found) for name, found in comparison.with_label.items()}
    return record


def coordinator_record(study: Study, summary: Summary) -> dict[str, Any]:
    closing = summary.closing
    return _common(study, closing.k) | {
        "sizes": [round(size) for size in summary.clusters.partitions[str(closing.k)].sizes],
        "refinement_agreement": _plain(closing.agreement),
        "points_by_party": summary.points_by_party,
    }


def fates(study: Study, findings: Findings) -> dict[str, str]:
    def fate(name: str) -> str:
        if name in study.outcomes:
            return "outcome"
        if name not in study.features:
            return "unread"
        if name in study.clear_columns:
            return "clear"
        return "masked" if name in findings.selection.columns else "dropped"

    return {name: fate(name) for name in study.columns}


def versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES} | {"python": platform.python_version()}


def _common(study: Study, k: int) -> dict[str, Any]:
    privacy, cost = study.privacy, cost_of(study)
    return {
        "study": study.name,
        "hash": study.hash,
        "parties": study.roster,
        "partition": study.partition,
        "k": k,
        "privacy": {
            "epsilon": privacy.epsilon if privacy.noise else None,
            "delta": privacy.delta if privacy.noise else None,
            "rho": float(cost.rho) if privacy.noise else None,
            "pure_epsilon": float(cost.pure_epsilon) if privacy.noise else None,
            "noise": privacy.noise,
            "masking": privacy.masking,
            "neighbours": study.neighbours,
            "honest_parties": privacy.honest_parties,
        },
        "versions": versions(),
    }


def _stability(checks: Checks) -> dict[str, Any]:
    return {
        "reruns": float(np.median(checks.stability)),
        "without_site": checks.without_site,
        "site_association": checks.site_association,
    }


def _plain(agreement: Agreement | None) -> dict[str, float] | None:
    return asdict(agreement) if agreement else None
