"""Whether what a report says about its own result is true, on real tables with three sites.

python benchmarks/result_checks.py FOLDER_OF_LABELLED_CSV_FILES [--runs N]
"""

import argparse
from itertools import combinations

import numpy as np

from trial_tables import labelled_tables, run_study
from veil_core.kernel import LocalRows
from veil_core.kmeans import kmeans
from veil_core.metrics import agreement
from veilcluster.report.profiles import feature_profiles

EPSILONS = (0.1, 1, 4)
MOST_CLUSTERS = 15


def coverage(findings, rows, labels):
    """The share of intervals that hold the cluster's plain mean."""
    used = np.unique(labels)
    means = np.array([rows[labels == cluster].mean(axis=0, dtype=float) for cluster in used])
    found = [profile.by_cluster for profile in feature_profiles(findings)]
    low, high = np.array([(each.low[used], each.high[used]) for each in found]).transpose(1, 2, 0)
    return np.mean((low - 1e-6 <= means) & (means <= high + 1e-6))


def trial(rows, k, epsilon, runs, plain):
    """`kept` is the share of the variance explained by plain K-means that the centres explain."""
    source, total = LocalRows(rows), rows.var(axis=0, dtype=float).sum() * len(rows)
    found = [run_study(rows, k, epsilon) for _ in range(runs)]
    labels = [each.model.labels(rows, flag_misfits=True) for each in found]
    clusters = [each["cluster"] for each in labels]
    costs = np.array([source.cell_sums(each.model.centres).cost for each in found])
    return {
        "coverage": np.mean([coverage(f, rows, c) for f, c in zip(found, clusters, strict=True)]),
        "flagged": np.mean([each["fits_no_cluster"] for each in labels]),
        "simulated": np.median([each.checks.stability for each in found]),
        "real": np.median([agreement(*pair).adjusted_rand for pair in combinations(clusters, 2)]),
        "kept": np.median((total - costs) / (total - plain.cost)),
        "drowned": np.mean([each.checks.drowned for each in found]),
        "against": np.median([each.checks.against_noise for each in found]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    cells = []
    for name, rows, k in labelled_tables(options.folder):
        if k > MOST_CLUSTERS:
            continue
        plain = kmeans(rows, k, np.random.default_rng(0), restarts=3)
        for epsilon in EPSILONS:
            cells.append(trial(rows, k, epsilon, options.runs, plain))
            figures = "  ".join(f"{key} {value:6.3f}" for key, value in cells[-1].items())
            print(f"{name:14} ε = {epsilon:<4}{figures}", flush=True)

    def column(key):
        return np.array([cell[key] for cell in cells])

    ruined, sound, gaps = (
        column("kept") < 0.3,
        column("kept") > 0.7,
        column("simulated") - column("real"),
    )
    print(f"Coverage: mean {column('coverage').mean():.3f}, least {column('coverage').min():.3f}")
    print(f"Flagged: median {np.median(column('flagged')):.4f}, most {column('flagged').max():.4f}")
    print(
        f"Stability, simulated less real: mean {gaps.mean():.2f}, absolute {abs(gaps).mean():.2f}"
    )
    for name, chosen in {"under 0.3": ruined, "over 0.7": sound}.items():
        share = column("drowned")[chosen].mean()
        print(f"Called drowned: {share:.0%} of runs in the {chosen.sum()} cells that kept {name}")


if __name__ == "__main__":
    main()
