"""Hard cases for accuracy. Unless one says otherwise it has three parties and ε = 1."""

from unittest.mock import patch

import numpy as np
from minisom import MiniSom

from accuracy_tables import Table, excess, geometric_mean, scaled
from veil_core import som
from veil_core.findings import Selection
from veil_core.kernel import nearest
from veil_core.metrics import agreement
from veil_core.study import Study, read_study
from veil_party.gate.queries import Batch
from veil_party.swarm.selection import plain_rule
from veil_party.tables import read_table
from veilcluster import PrivateSOM
from veilcluster.direct import DirectStudy
from veilcluster.rehearsal import comparison

MAP = (10, 10)
MAP_ROWS = 20_000  # the errors are measured on a sample, since MiniSom holds all distances at once
MINISOM_STEPS = 50_000
UNEQUAL_SITES = (0.7, 0.2, 0.06, 0.03, 0.01)


def mean_excess(table, runs, fit):
    return float(excess(np.mean([table.cost(fit(table)) for _ in range(runs)]), table.plain_cost))


def adjusted_rand(table, centres):
    return agreement(nearest(table.rows, centres), table.plain_labels).adjusted_rand


def compare(tables, runs, fits):
    """The excess of each way to fit, table by table."""
    print(f"{'':16}", *(f"{name:>12}" for name in fits))
    lines = []
    for table in tables.values():
        lines.append([mean_excess(table, runs, fit) for fit in fits.values()])
        print(f"{table.name:16}", *(f"{each:12.3f}" for each in lines[-1]), flush=True)
    for name, average in {"geometric mean": geometric_mean, "mean": np.mean}.items():
        print(f"{name:16}", *(f"{average(column):12.3f}" for column in np.transpose(lines)))


def with_sparse_columns(table):
    spikes = np.random.default_rng(0).random((len(table.rows), 120)) < 0.002
    return Table(f"{table.name} + 120", np.hstack([table.rows, 2.0 * spikes - 1]), table.k)


def sparse_columns(tables, runs):
    table = with_sparse_columns(tables["wifi"])
    print_indices(table.name, [adjusted_rand(table, table.private_centres()) for _ in range(runs)])


def print_indices(name, indices):
    summary = f"median {np.median(indices):.3f}, mean {np.mean(indices):.3f}"
    print(f"{name}: adjusted Rand {summary}, least {min(indices):.3f}")


def in_wide_bounds(table):
    """Each column's bounds are three times as far apart, and lie anywhere around its values."""
    low = -1 - np.random.default_rng().uniform(0, 4, table.rows.shape[1])
    return table.private_centres(bounds=(low, low + 6))


def wide_bounds(tables, runs):
    compare(tables, runs, {"tight": Table.private_centres, "wide": in_wide_bounds})
    if table := tables.get("breast_cancer"):
        print_indices(
            table.name, [adjusted_rand(table, in_wide_bounds(table)) for _ in range(runs)]
        )


def small_cluster(_, runs):
    """Four large Gaussian clusters and one of 110 rows, at least 8 deviations apart."""
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(5), [2723, 2723, 2722, 2722, 110])
    small = labels == 4

    def finds(centres):
        cells = nearest(table.rows, centres)
        cell = cells == np.bincount(cells[small]).argmax()
        return (cell & small).sum() > (cell | small).sum() / 2

    for width in 2, 5, 10, 20:
        found = 0
        for _ in range(runs):
            while True:  # until plain K-means finds it too
                means = rng.normal(size=(5, width))
                gaps = np.linalg.norm(means[:, None] - means, axis=2)[np.triu_indices(5, 1)]
                values = 8 / gaps.min() * means[labels] + rng.normal(size=(len(labels), width))
                table = Table("mixture", scaled(values), 5)
                if finds(table.plain_centres):
                    break
            found += finds(table.private_centres())
        print(f"{width} columns: found in {found} of {runs}", flush=True)


def maps(tables, runs):
    def errors(units):
        units = units.reshape(-1, sample.shape[1])
        return som.quantisation_error(units, MAP, sample), som.topographic_error(units, MAP, sample)

    for table in (table for table in tables.values() if len(table.rows) >= 10_000):
        sample = np.random.default_rng(0).permutation(table.rows)[:MAP_ROWS]
        plain = MiniSom(*MAP, sample.shape[1], sigma=1, random_seed=0)
        plain.pca_weights_init(table.rows)
        plain.train(sample, MINISOM_STEPS, random_order=True)
        plain_error, plain_folds = errors(plain.get_weights())
        model = PrivateSOM(MAP, bounds=(-1, 1))
        fits = (model.fit(table.rows, party=table.dealt(3)).weights_ for _ in range(runs))
        error, folds = np.mean([errors(units) for units in fits], axis=0)
        print(
            f"{table.name:16} quantisation error {error / plain_error - 1:+.1%},",
            f"topographic error {folds:.3f} (MiniSom {plain_folds:.3f})",
            flush=True,
        )


def unlike_sites(tables, runs):
    rng = np.random.default_rng()

    def unequal(table):
        return table.private_centres(rng.choice(5, len(table.rows), p=UNEQUAL_SITES))

    def own_clusters(table):
        at_home = rng.random(len(table.rows)) < 0.9
        return table.private_centres(np.where(at_home, table.plain_labels % 5, table.dealt(5)))

    fits = {"equal": lambda table: table.private_centres(table.dealt(5))}
    compare(tables, runs, fits | {"unequal": unequal, "own clusters": own_clusters})


def epsilons(tables, runs):
    def at(epsilon):
        return lambda table: table.private_centres(epsilon=epsilon)

    compare(tables, runs, {f"ε = {10.0**power:g}": at(10.0**power) for power in range(-3, 4)})


def row_counts(tables, runs):
    def with_rows(count):
        def fit(table):
            rows = np.random.default_rng().choice(table.rows, count)
            return Table(table.name, rows, table.k).private_centres()

        return fit

    compare(tables, runs, {f"{10**power:,}": with_rows(10**power) for power in range(2, 6)})


def swarm(tables, runs):
    def by_plain_rule(study, figures, _):
        components = np.flatnonzero(plain_rule(study, figures)[len(study.features) :])
        return Selection(columns=tuple(study.features), components=components.tolist(), progress=())

    def without(table):
        with patch("veil_party.steps.basis.select", by_plain_rule):
            return table.private_centres()

    compare(tables, runs, {"swarm": Table.private_centres, "plain rule": without})
    table = with_sparse_columns(tables["wifi"])
    for name, fit in {"swarm": Table.private_centres, "plain rule": without}.items():
        print_indices(
            f"{table.name}, {name}", [adjusted_rand(table, fit(table)) for _ in range(runs)]
        )


def whole_studies(folder, tables, runs):
    """As the commands run them: both algorithms share the budget with profiles and scores."""
    heart = read_study(folder / "cases" / "heart.toml")
    hospitals = sorted((folder / "data" / "raw").glob("processed.*.data"))
    _print_agreements(heart, [read_table(path, heart) for path in hospitals], runs)

    beans = tables["dry_bean"]
    columns = {f"x{index}": {"bounds": [-1, 1]} for index in range(beans.rows.shape[1])}
    study = Study(name=beans.name, clustering={"k": beans.k}, columns=columns)
    party = beans.dealt(3)
    parts = [beans.rows[party == site] for site in range(3)]
    _print_agreements(study, [Batch(part, part[:, :0]) for part in parts], runs)


def _print_agreements(study, sites, runs):
    rows, named = (
        np.vstack([site.features for site in sites]),
        dict(zip("abcd", sites, strict=False)),
    )
    results = [
        comparison.compare(study, DirectStudy(study.changed(seed=run), named).run(), rows, None)
        for run in range(runs)
    ]
    for name in results[0].with_originals:
        indices = [result.with_originals[name].adjusted_rand for result in results]
        print_indices(f"{study.name}, {name}", indices)
    twice = [result.plain_som_twice.adjusted_rand for result in results]
    print_indices(f"{study.name}, two plain maps", twice)


CASES = {
    "sparse": sparse_columns,
    "wide-bounds": wide_bounds,
    "small-cluster": small_cluster,
    "som": maps,
    "sites": unlike_sites,
    "epsilons": epsilons,
    "rows": row_counts,
    "swarm": swarm,
}
