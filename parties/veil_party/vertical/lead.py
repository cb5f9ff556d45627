"""A vertical study, in order, as the lead conducts it. From the shift on, it is like any other."""

import math

import numpy as np

from veil_core.arrays import Floats
from veil_core.findings import Cloud, Findings, Joining, Selection
from veil_core.job_messages import Done, Points
from veil_core.kernel import LocalRows
from veil_core.kmeans import lloyd
from veil_core.study import Study
from veil_party.budget import Budget
from veil_party.consortium import Consortium
from veil_party.estimation.checks import check
from veil_party.lead import Progress, hand_out
from veil_party.steps.basis import Space
from veil_party.steps.choose import choose_start
from veil_party.steps.exchange import Masked, have_clustered, have_shifted
from veil_party.steps.mask import upload
from veil_party.steps.refine import unrefined
from veil_party.steps.score import conclude
from veil_party.steps.survey import Survey
from veil_party.vertical.intersection import intersect
from veil_party.vertical.joining import Joined, Releases, collect
from veil_party.vertical.labels import expected_accuracy
from veil_party.vertical.member import VerticalMember
from veil_party.vertical.messages import ALIGN, VERDICT, Alignment, Verdict

REDRAWS = 6  # from which the noise in the centres is estimated


def conduct_vertical(
    study: Study, member: VerticalMember, consortium: Consortium, progress: Progress
) -> Findings:
    rng = np.random.default_rng([study.seed, study.run])
    people = _align(consortium)
    member.check_overlap()

    progress("Basis")
    releases = collect(study, consortium, people)
    joined = releases.join()
    survey, space, cloud = _as_groups(releases, joined)

    progress("Shift")
    shift = have_shifted(study, consortium, space.basis)

    progress("Mask")
    points = Points(points=cloud.points, weights=cloud.weights)
    masked = Masked(cloud, {study.lead: member.send_all(upload(study.lead, points, shift.turn))})

    progress("Cluster")
    clusters = have_clustered(study, consortium, shift, masked)
    start, structure = choose_start(study, space, cloud, clusters, rng)

    progress("Score")  # nobody holds a whole row, so nothing more can be asked about the clusters
    unscored = study.changed(clustering={"score": False})
    spent = Budget(study, consortium.sums, len(study.roster), 1, parts=0)
    refinement = unrefined(space, cloud, start, clusters.map)
    findings = conclude(unscored, spent, survey, space, cloud, structure, refinement, rng)
    findings = _with_noise_figures(findings, releases, joined, rng)
    hand_out(consortium, findings)
    return findings


def _align(consortium: Consortium) -> int:
    """Find the people in common, and put them in the order of the lead's blinded ids."""
    places = intersect(consortium, "ids")
    consortium.ask(ALIGN, {name: Alignment(places=own) for name, own in places.items()}, Done)
    spelt_alike = all(len(found) for found in intersect(consortium, "spelling").values())
    verdict = Verdict(problem=None if spelt_alike else "spelling")
    consortium.ask(VERDICT, dict.fromkeys(consortium.roster, verdict), Done)
    return len(places[consortium.member.keyring.name])


def _as_groups(releases: Releases, joined: Joined) -> tuple[Survey, Space, Cloud]:
    """The joined centres as groups on their own principal axes."""
    own = releases.own
    mean = releases.side_by_side({name: part.mean for name, part in own.items()})
    offsets, ones = joined.rows - mean, np.ones(len(mean))
    weighted = offsets * np.sqrt(joined.weights / releases.people)[:, None]
    _, deviations, axes = np.linalg.svd(weighted, full_matrices=False)
    spread = math.hypot(*(part.spread for part in own.values()))
    variances = deviations**2 + spread**2 / len(mean)
    selection = Selection(
        columns=tuple(name for part in own.values() for name in part.selection.columns),
        components=tuple(range(len(variances))),
        progress=own[releases.study.lead].selection.progress,
    )
    noises = [part.noise[c] for part, c in zip(own.values(), joined.combinations.T, strict=True)]
    cloud = Cloud(
        points=offsets @ axes.T,
        weights=joined.weights,
        noise=np.mean(noises, axis=0),
        spreads=np.full(len(offsets), spread),
        sites=np.full(len(offsets), -1),
    )
    survey = Survey(releases.people, 0.0, {}, mean, ones, ones, math.hypot(spread, *deviations))
    return survey, Space(mean, ones, axes.T, variances, len(variances), selection), cloud


def _with_noise_figures(
    findings: Findings, releases: Releases, joined: Joined, rng: np.random.Generator
) -> Findings:
    """How noisy the centres, the sizes and each party's labels are, from released figures."""
    study, centres = releases.study, findings.model.centres
    others = (releases.join(rng) for _ in range(REDRAWS))
    fits = [lloyd(LocalRows(other.rows, other.weights), centres) for other in others]
    joining = Joining(
        combinations=joined.combinations, options=releases.options, lie=releases.lie, accuracy={}
    )
    everyone = releases.join(sharp=False)  # with the rare pairs, which are the hardest to label
    accuracy = {
        name: expected_accuracy(findings, joining, everyone, party, rng)
        for party, name in enumerate(study.roster)
    }
    figures = {
        "centre_noise": _typical(np.array([fit.centres for fit in fits]) - centres),
        "size_noise": float(
            _typical(np.array([fit.weights for fit in fits]) - findings.sizes).max()
        ),
        "joining": joining.model_copy(update={"accuracy": accuracy}),
        "releases": releases.own[study.lead].releases,
    }
    findings = findings.model_copy(update=figures)
    return findings.model_copy(update={"checks": check(findings, rng)})


def _typical(errors: Floats) -> Floats:
    return np.asarray(np.sqrt((errors**2).mean(axis=0)))
