"""The folder of results: which files each role gets, and how they arrive all at once."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from veil_core.errors import InputError
from veil_core.files import drafting, remove_abandoned_drafts, write_text
from veil_core.findings import Findings
from veil_core.job_messages import Summary
from veil_core.metrics import agreement
from veil_core.study import Study
from veil_party.tables import SiteTable, write_labels
from veilcluster.rehearsal.comparison import Comparison, plain_kmeans
from veilcluster.report.coordinator_page import coordinator_page
from veilcluster.report.record import coordinator_record, study_record
from veilcluster.report.study_page import study_page

FORMAT = 1
REPORT = "report.html"
MOST_ROWS_COMPARED = 200_000  # comparing copies them, and a large site has no memory to spare
# Lists what a run wrote, so that the next one removes that and nothing else.
MANIFEST = ".veilcluster-files.json"


@contextmanager
def chosen_folder(out: Path | None) -> Iterator[Path]:
    """`out`, or else a new folder. That is made at once, so that no other run takes its name."""
    if out:
        yield out
        return
    for number in count(1):
        new = Path("veilcluster-run" + (f"-{number}" if number > 1 else ""))
        with _writing(new), suppress(FileExistsError):
            new.mkdir()
            break
    try:
        yield new
    finally:
        with suppress(OSError):  # it stays if it holds results
            new.rmdir()


@contextmanager
def draft_folder(out: Path, kind: str = "study") -> Iterator[Path]:
    _earlier_files(out, kind)
    with ExitStack() as stack:
        with _writing(out):
            parents = out.absolute().parents
            for folder in parents[:2]:  # where a killed run drafted, before it made `out`
                remove_abandoned_drafts(folder)
            nearest = next(folder for folder in (out, *parents) if folder.exists())
            draft = stack.enter_context(drafting(nearest))
        yield draft


@contextmanager
def new_results(out: Path, kind: str = "study") -> Iterator[Path]:
    """Yield a draft folder whose files replace an earlier run's in `out` if the block succeeds."""
    with draft_folder(out, kind) as draft:
        yield draft
        with _writing(out):
            _publish(draft, out, kind)


def write_rehearsal_outputs(
    folder: Path, study: Study, findings: Findings, comparison: Comparison | None
) -> None:
    _write_shared(folder, study, findings, comparison)


def write_party_outputs(
    folder: Path, study: Study, findings: Findings, name: str, table: SiteTable
) -> None:
    """The shareable files, and two that must stay at the site: its labels and `local.json`."""
    _write_shared(folder, study, findings, None)
    write_labels(folder / "labels" / f"{name}.csv", table, findings.model.labels(table.features))
    _write_json(folder / "local.json", _local_figures(study, findings, table))


def write_coordinator_outputs(folder: Path, study: Study, summary: Summary) -> None:
    _write_json(folder / "result.json", coordinator_record(study, summary))
    write_text(folder / REPORT, coordinator_page(study, summary))


def _write_shared(
    folder: Path, study: Study, findings: Findings, comparison: Comparison | None
) -> None:
    _write_json(folder / "result.json", study_record(study, findings, comparison))
    write_text(folder / "model.json", findings.model.model_dump_json())
    write_text(folder / REPORT, study_page(study, findings, comparison))


def _local_figures(study: Study, findings: Findings, table: SiteTable) -> dict[str, Any]:
    model, rows, rng = findings.model, table.features, np.random.default_rng(study.seed)
    if len(rows) > MOST_ROWS_COMPARED:
        rows = rng.choice(rows, MOST_ROWS_COMPARED, replace=False)
    k, own = len(model.centres), None
    if len(rows) > k and not study.is_vertical:  # a vertical site holds no whole row
        plain = plain_kmeans(model.prepared(rows), k, rng)
        own = asdict(agreement(model.nearest(rows, model.centres), plain))
    return {
        "note": "Exact figures about this site's rows. They are not private: keep them here.",
        "rows": len(table.features),
        "rows_compared": len(rows),
        "agreement_with_own_kmeans": own,
        "share_clipped": dict(table.clipped),
        "share_missing": dict(table.missing),
    }


def _write_json(path: Path, values: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT} | values, indent=2, ensure_ascii=False, allow_nan=False)
    write_text(path, text + "\n")


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{out}: cannot hold the results: {error.strerror}") from None


def _publish(draft: Path, out: Path, kind: str) -> None:
    """Replace and remove only what an earlier run of the same kind wrote."""
    names = sorted(p.relative_to(draft).as_posix() for p in draft.rglob("*") if p.is_file())
    earlier = _earlier_files(out, kind)
    if foreign := [name for name in names if name not in earlier and (out / name).exists()]:
        raise InputError(
            f"{out / foreign[0]}: would be replaced, and no earlier run wrote it; "
            "choose another --out"
        )
    # Listed before they arrive, so that a run that is killed here can be repeated.
    _write_json(out / MANIFEST, {"kind": kind, "files": sorted({*earlier, *names})})
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(out / name)
    for stale in earlier.difference(names):
        (out / stale).unlink(missing_ok=True)
    _write_json(out / MANIFEST, {"kind": kind, "files": names})


def _earlier_files(out: Path, kind: str) -> set[str]:
    try:
        manifest = json.loads((out / MANIFEST).read_bytes())
        earlier_kind, paths = manifest["kind"], {n: (out / n).resolve() for n in manifest["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    if earlier_kind != kind:
        raise InputError(f"{out}: holds the results of another command or study; change --out")
    return {n for n, path in paths.items() if path.is_relative_to(out.resolve()) and path.is_file()}
