"""`mask`, `cluster` and `unmask`: one owner hands a masked table to an outside analyst."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from veilcluster.commands.options import SITE_FILE, Out, SiteFile

OwnStudy = Annotated[Path, Argument(metavar="STUDY", help="The columns, k and the privacy budget.")]


def register(app: typer.Typer) -> None:
    app.command()(mask)
    app.command()(cluster)
    app.command()(unmask)


def mask(
    study_file: OwnStudy,
    site: SiteFile = SITE_FILE,
    out: Annotated[Path, Option(metavar="FILE", help="The file for the analyst.")] = Path(
        "masked.parquet"
    ),
) -> None:
    """As a lone owner, write a masked table for an outside analyst."""
    from veil_core.study import read_study
    from veil_party.site.site_file import read_site
    from veilcluster import terminal
    from veilcluster.centralised import files, owner

    study, own = read_study(study_file), read_site(site)
    files.check_replaceable(out, files.read_masked)
    with terminal.progress() as progress:
        masked = owner.mask(own, study, progress)
        files.write_masked(out, masked)
    print(f"Send {out} to the analyst. It holds {masked.header.describe(masked.rows)}.")
    if study.clear_columns:
        print(f"Not protected, since they are public: {', '.join(study.clear_columns)}.")
    print(f"Keep the folder {own.keys} and {own.ledger} to yourself; `unmask` needs them.")


def cluster(
    masked_file: Annotated[Path, Argument(metavar="MASKED", help="The file from the owner.")],
    out: Annotated[Path, Option(metavar="FILE", help="The file for the owner.")] = Path(
        "clusters.json"
    ),
) -> None:
    """As the analyst, run K-means and a SOM on a masked table."""
    from veilcluster.centralised import analyst, files

    masked = files.read_masked(masked_file)
    files.check_replaceable(out, files.read_analysis)
    analysis = analyst.analyse(masked)
    files.write_analysis(out, analysis)
    print(f"Clustered {masked.header.describe(masked.rows)}.")
    for k, partition in analysis.clusters.partitions.items():
        sizes = ", ".join(f"{size:.0f}" for size in sorted(partition.sizes, reverse=True))
        print(f"k = {k}: clusters of about {sizes} rows")
    print(f"Send {out} to the owner, who runs `veilcluster unmask`.")


def unmask(
    study_file: OwnStudy,
    clusters: Annotated[Path, Argument(metavar="CLUSTERS", help="The file from the analyst.")],
    site: SiteFile = SITE_FILE,
    out: Out = None,
) -> None:
    """As the owner, turn the analyst's clusters into labels, a model and a report."""
    from veil_core.study import read_study
    from veil_party.site.site_file import read_site
    from veilcluster import outputs, terminal
    from veilcluster.centralised import files, owner

    own, analysis = read_site(site), files.read_analysis(clusters)
    study = owner.alone(own, read_study(study_file))
    with (
        outputs.chosen_folder(out) as out,
        terminal.progress() as progress,
        outputs.new_results(out) as draft,
    ):
        findings, table = owner.unmask(own, study, analysis, progress)
        outputs.write_party_outputs(draft, study, findings, own.name, table)
    terminal.summarise(study, findings, None, out)
