"""The swarm: modes, links, the stopping rule, and whether it finds the best mask."""

import numpy as np
import pytest

from fixtures import cube_study
from veil_core.errors import InputError
from veil_party.swarm.figures import Figures
from veil_party.swarm.search import search
from veil_party.swarm.selection import clustering_loss, plain_rule, select
from veil_party.swarm.stages import search_in_stages
from veilcluster.experiments import iris, swarms

TAGS = ("who", "when", "where", "what", "how", "why")


def tagged(importance=None, **sections):
    columns = {
        tag: {"bounds": [-1, 1], "tag": tag, "importance": (importance or {}).get(tag, 1.0)}
        for tag in TAGS
    }
    columns["who"]["purposes"] = columns["why"]["purposes"] = ["triage"]
    study = cube_study(1, columns={"x0": {"bounds": [-1, 1], "role": "outcome"}} | columns)
    return study.changed(**sections)


def chosen(study, variances=None, seed=0):
    """For columns that are independent of each other."""
    width = study.encoding.width
    variances = np.linspace(0.2, 0.1, width) if variances is None else np.array(variances)
    order = np.argsort(-variances)
    figures = Figures(np.eye(width)[:, order], variances[order], 10_000, 5.0)
    return select(study, figures, np.random.default_rng(seed))


@pytest.mark.parametrize(
    ("swarm", "columns"),
    [
        ({}, TAGS),
        ({"mode": "DDP"}, ("who", "when", "where")),
        ({"mode": "IDP"}, ("what",)),
        ({"mode": "KDP"}, ("how",)),
        ({"mode": "DIDP"}, ("who", "when", "where", "what")),
        ({"mode": "IKDP"}, ("what", "how")),
        ({"mode": "PDP", "purpose": "triage"}, ("who", "why")),
    ],
)
@pytest.mark.parametrize("masking", ["groups", "rows"])
def test_a_mode_keeps_its_own_columns(swarm, columns, masking):
    selection = chosen(tagged(swarm=swarm, privacy={"masking": masking, "epsilon": 500.0}))
    assert (selection.columns, selection.mode) == (columns, swarm.get("mode", "DIKDP"))


@pytest.mark.parametrize(
    ("informative", "mode"),
    [(["what"], "IDP"), (["when"], "DDP"), (["what", "how"], "IKDP"), (["what", "why"], "DIKDP")],
)
def test_the_swarm_takes_the_narrowest_mode_that_suffices(informative, mode):
    study = tagged(swarm={"mode": "auto"}, privacy={"masking": "rows", "epsilon": 8.0})
    selection = chosen(study, [0.2 if tag in informative else 1e-5 for tag in TAGS])
    assert selection.mode == mode
    assert set(informative) <= set(selection.columns)


def test_a_link_to_another_layer_widens_the_mode():
    swarm = {"mode": "auto", "links": [["what", "where"]]}
    study = tagged(swarm=swarm, privacy={"masking": "rows", "epsilon": 8.0})
    selection = chosen(study, [0.2 if tag == "what" else 1e-5 for tag in TAGS])
    assert selection.mode == "DIDP"
    assert {"what", "where"} <= set(selection.columns)


def test_importance_decides_and_linked_columns_stay_together():
    study = tagged({"why": 50.0}, privacy={"masking": "rows", "epsilon": 2.0})
    assert chosen(study).columns == ("why",)
    linked = study.changed(swarm={"links": [["why", "how"], ["when", "how"]]})
    assert chosen(linked).columns == ("when", "how", "why")


def test_a_link_to_an_unknown_column_is_refused():
    with pytest.raises(InputError, match=r"swarm\.links: `whence`"):
        tagged(swarm={"links": [["where", "whence"]]})


@pytest.mark.parametrize("masking", ["groups", "rows"])
def test_the_same_figures_and_seed_give_the_same_choice_and_never_a_worse_one(masking):
    study, figures = swarms.draw_figures(swarms.Problem(9, masking, 0, 1), np.random.default_rng(3))
    first, second = (select(study, figures, np.random.default_rng(7)) for _ in range(2))
    assert first == second
    assert list(first.progress) == sorted(first.progress, reverse=True)
    plain = clustering_loss(study, figures)(plain_rule(study, figures)[None])
    assert first.progress[-1] <= plain[0]


@pytest.mark.parametrize(("rise", "last_cap"), [(0.05, 1), (0.2, 12)])
def test_the_cap_on_columns_falls_until_the_loss_rises_by_a_tenth(rise, last_cap):
    asked = []

    def loss(masks):
        asked.append(masks[:, :16].sum(axis=1).max())
        return np.where(masks[:, :16].all(axis=1), 1, 1 + rise)

    sizes, rng = np.array([1] * 16 + [0]), np.random.default_rng(0)
    found = search_in_stages(loss, np.ones(17, bool), sizes, rng)
    assert found.best[:16].all()
    assert asked[-1] == last_cap


@pytest.mark.parametrize("epsilon", [1, 4, 16, 64])
def test_on_the_published_loss_it_keeps_the_best_run_of_heaviest_columns(epsilon):
    rng = np.random.default_rng(epsilon)
    importance = rng.lognormal(size=12)
    loss = iris.public_loss(importance, epsilon)
    best = loss(importance >= importance[:, None]).min()
    assert search(loss, rng.random(12) < 0.5, rng).loss == pytest.approx(best)


@pytest.mark.parametrize("masking", ["groups", "rows"])
def test_it_finds_the_best_of_16_columns_and_the_published_rule_does_not_settle(masking):
    trials = swarms.run(swarms.Problem(16, masking, seed=1, trials=4))
    ours = [trial for trial in trials if trial.rule == "ours"]
    assert all(trial.found_best and trial.masks_tried < 2**16 / 20 for trial in ours)
    assert all(trial.last_flips > 0.4 for trial in trials if trial.rule == "published")


@pytest.mark.parametrize("masking", ["groups", "rows"])
@pytest.mark.parametrize("seed", range(4))
def test_the_reference_equals_trying_every_mask(masking, seed):
    problem = swarms.Problem(6, masking, seed, 1)
    loss = clustering_loss(*swarms.draw_figures(problem, np.random.default_rng(seed)))
    every = (np.arange(2**12)[:, None] >> np.arange(12) & 1).astype(bool)
    assert swarms.least_loss(loss, 6) == pytest.approx(loss(every).min())
