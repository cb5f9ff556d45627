"""Intervals against the plain means of the rows that the model puts in each cluster."""

import numpy as np
import pytest

from fixtures import NO_NOISE, blobs, cube_study, dealt, table
from seeded import seeded
from veilcluster.direct import DirectStudy
from veilcluster.report.profiles import feature_profiles, hallmarks, outcome_profiles, sizes

pytestmark = pytest.mark.usefixtures("seeded_noise")

WIDTH, K, OUTCOMES = 8, 4, 4


def trial(seed, **sections):
    """The profiles and sizes, each with its truth. A third of two columns is missing."""
    rng, (rows, truth) = np.random.default_rng(seed), blobs(8000, WIDTH, K, 0.12, seed)
    outcomes = np.clip(rng.normal(truth[:, None] / 4 - 0.6, 0.2, (len(rows), OUTCOMES)), -1, 1)
    rows[rng.random(len(rows)) < 0.33, 0] = np.nan
    outcomes[rng.random(len(rows)) < 0.33, 0] = np.nan
    columns = {f"y{j}": {"bounds": [-1, 1], "role": "outcome"} for j in range(OUTCOMES)}
    study = cube_study(WIDTH, K, columns=columns, clustering={"algorithms": ["kmeans"]})
    study = study.changed(**sections)
    tables = {f"site-{s}": table(rows[s::2], outcomes[s::2]) for s in range(2)}
    findings = DirectStudy(study, tables).run()
    labels = findings.model.labels(np.float32(rows))["cluster"]

    def beside_truth(profiles, values):
        means = np.array([np.nanmean(values[labels == cluster], axis=0) for cluster in range(K)])
        return list(zip([profile.by_cluster for profile in profiles], means.T, strict=True))

    return {
        "features": beside_truth(feature_profiles(findings), rows),
        "outcomes": beside_truth(outcome_profiles(study, findings), outcomes),
        "sizes": [(sizes(findings), np.bincount(labels, minlength=K))],
    }


def errors(pairs):
    """In half-widths of the interval, from its middle: within 1 is covered."""
    return np.concatenate([(2 * x - e.low - e.high) / (e.high - e.low) for e, x in pairs])


@pytest.fixture(scope="module")
def trials():
    with seeded("trials"):
        return [trial(seed) for seed in range(16)]


# 512, 256 and 64 intervals. Each limit is over four standard errors from 95%.
@pytest.mark.parametrize(("kind", "least"), [("features", 0.9), ("outcomes", 0.88), ("sizes", 0.8)])
def test_intervals_cover_the_truth_and_are_no_wider_than_that_takes(trials, kind, least):
    found = np.abs(errors([pair for each in trials for pair in each[kind]]))
    assert np.mean(found <= 1) >= least
    assert np.mean(found <= 0.5) < 0.9  # 67% is expected


def test_missing_values_do_not_pull_a_profile_towards_the_overall_mean(trials):
    assert np.mean(np.abs(errors([each["features"][0] for each in trials])) <= 1) >= 0.8


@pytest.mark.parametrize("standardise", [False, True])
def test_without_noise_profiles_are_the_plain_means(standardise):
    for pairs in trial(0, privacy=NO_NOISE, clustering={"standardise": standardise}).values():
        for found, truth in pairs:
            np.testing.assert_allclose(found.value, truth, rtol=1e-3, atol=1e-3)


def test_rare_categories_are_not_pulled_away_from_tight_clusters():
    rng, (rows, _) = np.random.default_rng(0), blobs(30_000)
    columns = {"rare": ["no", "yes"], "usual": ["no", "yes"], "ward": ["a", "b", "c"]}
    columns = {name: {"categories": words} for name, words in columns.items()}
    study = cube_study(columns=columns, clustering={"algorithms": ["kmeans"]})
    chances = ([0.97, 0.03], [0.02, 0.98], [0.96, 0.03, 0.01])
    values = np.column_stack([rows, *(rng.choice(len(p), len(rows), p=p) for p in chances)])
    encoded = study.encoding.encode(values)
    findings = DirectStudy(study, dealt(encoded)).run()
    labels = findings.model.labels(encoded)["cluster"]
    means = study.encoding.decode(np.array([encoded[labels == c].mean(axis=0) for c in range(3)]))
    found = [profile.by_cluster for profile in feature_profiles(findings)]
    assert np.mean(np.abs(errors(list(zip(found, means.T, strict=True))[3:])) <= 1) >= 0.8


def test_the_shares_of_a_column_make_a_whole():
    rng, words = np.random.default_rng(0), {"categories": list("abcde")}
    columns = {"ward": words | {"weight": 0.3}, "fate": words | {"role": "outcome"}}
    study = cube_study(k=2, columns=columns, clustering={"algorithms": ["kmeans"]})
    values = np.column_stack([blobs(1500, k=2)[0], rng.integers(5, size=1500)])
    rows = table(study.encoding.encode(values), study.outcome_encoding.encode(values[:, 3:]))
    findings = DirectStudy(study, {"north": rows}).run()
    for shares in (feature_profiles(findings)[3:], outcome_profiles(study, findings)):
        np.testing.assert_allclose(sum(share.by_cluster.value for share in shares), 1, atol=1e-4)
        assert sum(share.overall for share in shares) == pytest.approx(1, abs=1e-4)


def test_the_figure_for_all_rows_counts_those_that_have_a_value():
    rng, (rows, truth) = np.random.default_rng(0), blobs(9000)
    lacking = (truth == 2) & (rng.random(len(rows)) < 0.8)
    marker = np.where(lacking, np.nan, np.where(truth == 2, 0.5, -0.5))[:, None]
    columns = {
        "x3": {"bounds": [-1, 1], "weight": 0.2},
        "y": {"bounds": [-1, 1], "role": "outcome"},
    }
    study = cube_study(columns=columns, clustering={"algorithms": ["kmeans"]})
    study = study.changed(privacy={"epsilon": 4})
    findings = DirectStudy(study, {"north": table(np.hstack([rows, 0.2 * marker]), marker)}).run()
    for profile in (feature_profiles(findings)[3], *outcome_profiles(study, findings)):
        assert profile.overall == pytest.approx(np.nanmean(marker), abs=0.08)


def test_profiles_are_in_real_units(finished):
    study, findings, _ = finished
    profiles = feature_profiles(findings)
    by_label = {profile.label: profile for profile in profiles}
    assert all(
        text.startswith("202") for text in by_label["seen"].texts([by_label["seen"].overall])
    )
    assert by_label["=dose [bold]"].measure == "geometric mean"
    assert by_label["ward = c"].overall == pytest.approx(1 / 3, abs=0.25)
    (died,) = outcome_profiles(study, findings)
    np.testing.assert_allclose(np.sort(died.by_cluster.value), [0.1, 0.4, 0.7], atol=0.06)
    assert all(hallmarks(profiles, cluster) for cluster in range(3))


def test_a_study_that_is_not_scored_pays_for_no_description():
    study = cube_study(clustering={"score": False, "algorithms": ["kmeans"]})
    findings = DirectStudy(study, {"north": table(blobs(2000)[0])}).run()
    assert not {"profiles", "score"} & {release.slot for release in findings.releases}
