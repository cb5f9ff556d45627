"""Every hiding method on eight cases from chess, mushroom, foodmart and T10I4D100K.

python benchmarks/hiding.py BASKETS CASES [--methods hybrid,items] [--seeds 3] [--out runs.csv]

BASKETS is a folder of <dataset>.dat files, one transaction a line. CASES is a JSON list of
{"id", "dataset", "min_support", "sensitive"}. A figure is the median over the seeds.
"""

import argparse
import json
import time
from dataclasses import asdict
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd

from veil_party.hiding import programme, qlearning
from veil_party.hiding.environment import Environment
from veil_party.hiding.files import read_baskets
from veil_party.hiding.methods import METHODS, attempt
from veil_party.hiding.network import initial_weights
from veil_party.hiding.problem import Problem, score
from veil_party.hiding.tracking import savable
from veil_party.tables import TableFormat

UNTRAINED = "untrained"  # Q-learning's network with its first weights: what training adds
MEASURES = {
    "side_effects": "Missing plus artificial itemsets",
    "hiding_failure": "Hiding failure",
    "missing": "Missing itemsets",
    "artificial": "Artificial itemsets",
    "dissimilarity": "Dissimilarity",
    "fitness": "Fitness",
    "seconds": "CPU seconds, without reading and the two minings that score a run",
}


def load(folder, case):
    baskets = read_baskets(folder / f"{case['dataset']}.dat", None, True, TableFormat()).baskets
    sensitive = tuple(baskets.itemset(items, case["id"]) for items in case["sensitive"])
    return Problem(baskets.matrix, sensitive, Fraction(case["min_support"]))


def sanitise(problem, method, limit, seed):
    if method != UNTRAINED:
        return attempt(problem, method, limit, seed).sanitised
    rng, fewest = np.random.default_rng(seed), programme.fewest_deletions(problem, limit)
    environment = Environment(problem, programme.deletion_budget(problem, len(fewest)))
    return problem.without(qlearning.play(environment, initial_weights(rng), rng))


def measure(problem, method, limit, seed):
    start = time.process_time()
    sanitised = sanitise(problem, method, limit, seed)
    seconds, found = time.process_time() - start, score(problem, sanitised)
    derived = {"side_effects": found.missing + found.artificial, "fitness": found.fitness}
    return asdict(found) | derived | {"seconds": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("baskets", type=Path)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--methods", default=",".join([*METHODS, UNTRAINED]))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--time-limit", type=float, default=10)
    parser.add_argument("--out", type=Path, help="a CSV file of every run")
    options = parser.parse_args()

    runs = []
    for case in json.loads(options.cases.read_text()):
        problem = load(options.baskets, case)
        others = problem.frequent.keys() - set(problem.sensitive)
        floor = len(others) - len(savable(problem, others))
        print(f"{case['id']}: {len(problem.frequent)} frequent, {floor} always lost", flush=True)
        for method in options.methods.split(","):
            for seed in range(options.seeds):
                found = measure(problem, method, options.time_limit, seed)
                runs.append({"case": case["id"], "method": method, "seed": seed} | found)

    runs = pd.DataFrame(runs)
    if options.out:
        runs.to_csv(options.out, index=False)
    for name, title in MEASURES.items():
        table = runs.pivot_table(name, "method", "case", "median", sort=False)
        table = table.assign(total=table.sum(axis=1)).round(1 if name == "seconds" else 3)
        print(f"\n{title}\n{table.to_string(float_format='{:g}'.format)}")


if __name__ == "__main__":
    main()
