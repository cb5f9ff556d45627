"""The pipeline, in order, as the lead party conducts it."""

from collections.abc import Callable

import numpy as np

from veil_core.envelopes import COORDINATOR
from veil_core.findings import Findings
from veil_core.job_messages import FINISH, Closing, Done
from veil_core.study import Study
from veil_core.wire import Message
from veil_party.budget import Budget
from veil_party.consortium import Consortium
from veil_party.gate.gate import Gate
from veil_party.steps.basis import choose_space
from veil_party.steps.choose import choose_start
from veil_party.steps.exchange import have_clustered, have_masked, have_shifted
from veil_party.steps.published import with_clear_columns, with_sampled_matrix
from veil_party.steps.recovery import exact_scatter, recovery
from veil_party.steps.refine import refine
from veil_party.steps.score import conclude, scoring_share
from veil_party.steps.survey import take_survey

Progress = Callable[[str], None]

STEPS = ("Encode", "Basis", "Shift", "Mask", "Cluster", "Refine", "Score")


def conduct(study: Study, gate: Gate, consortium: Consortium, progress: Progress) -> Findings:
    """Steps 2 to 7. Each party did step 1, encoding its table, before it joined."""
    rng = np.random.default_rng([study.seed, study.run])  # for starting points; never for noise
    budget = Budget(study, consortium.sums, len(study.roster), study.privacy.honest_parties)
    budget.hold_back(scoring_share(study))

    progress("Basis")
    survey = take_survey(study, budget)
    scatter = exact_scatter(study, budget, survey)
    sampled = with_sampled_matrix(study, gate, survey, rng)
    space = with_clear_columns(study, choose_space(sampled, budget, survey, rng))

    progress("Shift")
    shift = have_shifted(study, consortium, space.basis)

    progress("Mask")
    masked = have_masked(study, consortium, budget, survey, shift, rng)

    progress("Cluster")
    clusters = have_clustered(study, consortium, shift, masked)
    start, structure = choose_start(study, space, masked.cloud, clusters, rng)

    progress("Refine")
    best_cloud = masked.pooled or masked.cloud
    refinement = refine(study, budget, space, best_cloud, start, clusters.map, rng)

    progress("Score")
    budget.hold_back(0)
    findings = conclude(study, budget, survey, space, masked.cloud, structure, refinement, rng)
    extras = {"absent": tuple(consortium.absent), "recovery": recovery(study, space, scatter)}
    findings = findings.model_copy(update=extras)
    hand_out(consortium, findings)
    return findings


def hand_out(consortium: Consortium, findings: Findings) -> None:
    k, agreement = len(findings.model.centres), findings.refinement_agreement
    requests: dict[str, Message] = dict.fromkeys(consortium.roster, findings)
    requests[COORDINATOR] = Closing(k=k, agreement=agreement)
    consortium.ask(FINISH, requests, Done)
