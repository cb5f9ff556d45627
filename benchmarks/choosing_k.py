"""How well `-k 2-8` chooses at ε = 1 with three sites.

python benchmarks/choosing_k.py [FOLDER_OF_LABELLED_CSV_FILES] [--runs N] [--seed S]
"""

import argparse

import numpy as np
from scipy.spatial.distance import pdist

from trial_tables import in_cube, labelled_tables, run_study
from veil_core.structure import assess_rows

ROWS = 10_000
KS = range(2, 9)
WIDTHS = (2, 5, 10, 20)
SEPARATION = 7  # standard deviations between the nearest two centres


def mixture(k, width, rng):
    """Clusters of uneven size. Of 20 random layouts it takes the most even."""
    layouts = rng.normal(size=(20, k, width))
    centres = max(layouts, key=lambda layout: pdist(layout).min() / pdist(layout).max())
    truth = rng.choice(k, ROWS, p=rng.dirichlet(np.full(k, 8)))
    return rng.normal(centres[truth] * SEPARATION / pdist(centres).min())


BLOBS = {
    "Gaussian": lambda width, rng: rng.normal(size=(ROWS, width)),
    "correlated": lambda width, rng: (
        rng.normal(size=(ROWS, width)) + 2 * rng.normal(size=(ROWS, 1))
    ),
    "log-normal": lambda width, rng: rng.lognormal(size=(ROWS, width)),
    "uniform": lambda width, rng: rng.uniform(size=(ROWS, width)),
}


def private_choice(rows, seed):
    return run_study(rows, [KS[0], KS[-1]], seed=seed).structure


def choice_on_originals(rows, rng):
    return assess_rows(rows, KS, rng, restarts=5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, runs = np.random.default_rng(options.seed), range(options.runs)

    for width in WIDTHS:
        found = [
            (k, private_choice(in_cube(mixture(k, width, rng)), run)) for k in KS for run in runs
        ]
        right, clear = sum(k == s.k for k, s in found), sum(s.clear for _, s in found)
        print(f"mixtures of {width:2} columns: true k {right}, clear {clear}, of {len(found)}")
    for name, blob in BLOBS.items():
        found = [private_choice(in_cube(blob(width, rng)), run) for width in WIDTHS for run in runs]
        print(f"{name}: no clear structure in {sum(not s.clear for s in found)} of {len(found)}")

    same_k = same_verdict = total = 0
    for name, rows, _ in labelled_tables(options.folder) if options.folder else ():
        plain, found = choice_on_originals(rows, rng), [private_choice(rows, run) for run in runs]
        same_k += sum(s.k == plain.k for s in found)
        same_verdict += sum(s.clear == plain.clear for s in found)
        total += len(found)
        plain_text, *texts = (f"{s.k}{'' if s.clear else '?'}" for s in (plain, *found))
        print(f"{name:14}{len(rows):6} rows  originals {plain_text:3} private {' '.join(texts)}")
    if total:
        print(f"Same k {same_k}, same verdict {same_verdict}, of {total}. `?`: no clear structure.")


if __name__ == "__main__":
    main()
