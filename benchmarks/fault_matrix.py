"""Run the fault matrix again and again, each time with another seed, and count what it did.

    python benchmarks/fault_matrix.py faults.jsonl --matrices 100

Each study adds a line to the file, so a run may be stopped and continued.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from deploy.launch import matrix_process
from deploy.matrix import CASES


def read(log):
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def run(log, seeds):
    done = {(study["case"], study["seed"]) for study in read(log)}
    with matrix_process() as run_case, log.open("a") as lines:
        for seed in seeds:
            for case in CASES:
                if (case, seed) not in done:
                    print(json.dumps(run_case(case, seed)), file=lines, flush=True)


def count(studies):
    whole = sum(n == len(CASES) for n in Counter(study["seed"] for study in studies).values())
    victims = Counter(victim for study in studies for victim, _, _ in study["faults"])
    failed = [study for study in studies if study["problem"]]
    seconds = sum(study["cpu_seconds"] for study in studies)
    print(f"{whole} whole matrices, {len(studies)} studies, {victims.total()} faults")
    print(f"By victim: {dict(victims.most_common())}")
    print(f"{len(failed)} studies failed; {seconds:.0f} s of CPU")
    for study in failed:
        print(f"\n{study['case']}, seed {study['seed']}, in {study['folder']}:\n{study['problem']}")
    return len(failed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--matrices", type=int, default=100, help="0 only counts the file")
    parser.add_argument("--first-seed", type=int, default=1)
    options = parser.parse_args()
    if options.matrices:
        run(options.log, range(options.first_seed, options.first_seed + options.matrices))
    sys.exit(1 if count(read(options.log)) else 0)


if __name__ == "__main__":
    main()
