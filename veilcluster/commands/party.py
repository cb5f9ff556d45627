"""`party`: take part in a study with this site's table."""

import typer

from veilcluster.commands.options import SITE_FILE, Out, SiteFile, StudyFile


def register(app: typer.Typer) -> None:
    app.command()(party)


def party(
    study_file: StudyFile,
    site: SiteFile = SITE_FILE,
    out: Out = None,
) -> None:
    """Take part in an approved study. After any interruption, run it again to resume."""
    from veil_core.study import read_study
    from veil_party.site.attend import attend
    from veil_party.site.site_file import read_site
    from veilcluster import outputs, terminal

    study, own = read_study(study_file), read_site(site)
    kind = f"study {study.hash}"  # results that were paid for give way to no other study's
    with outputs.chosen_folder(out) as folder, outputs.draft_folder(folder, kind):
        pass  # fail now, before any budget is spent
    with terminal.progress() as progress:
        findings, table = attend(own, study, progress, terminal.note)
        with outputs.chosen_folder(out) as out, outputs.new_results(out, kind) as draft:
            outputs.write_party_outputs(draft, study, findings, own.name, table)
    terminal.summarise(study, findings, None, out)
