"""The swarm against brute force at 16 columns, and its time on wider tables."""

import argparse
import time

import numpy as np

from veil_party.swarm.selection import select
from veilcluster.experiments import swarms

MASKINGS = ("groups", "rows")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=20, help="each gets five trials")
    parser.add_argument("--widths", nargs="*", type=int, default=[4, 16, 100, 1000])
    options = parser.parse_args()
    for masking in MASKINGS if options.tables else ():
        problems = (swarms.Problem(16, masking, seed, 5) for seed in range(options.tables))
        trials = [trial for problem in problems for trial in swarms.run(problem)]
        for rule in ("published", "ours"):
            own = [trial for trial in trials if trial.rule == rule]
            tried = [trial.masks_tried for trial in own]
            print(
                f"{masking:7}{rule:10} found {sum(trial.found_best for trial in own)} of "
                f"{len(own)}; tried {np.mean(tried):,.0f} masks, at most {max(tried):,}; "
                f"{np.mean([trial.last_flips for trial in own]):.0%} of bits still flipping"
            )
    for masking in MASKINGS:
        for width in options.widths:
            rng = np.random.default_rng(0)
            study, figures = swarms.draw_figures(swarms.Problem(width, masking, 0, 1), rng)
            started = time.process_time()
            select(study, figures, rng)
            print(f"{masking:7}{width:5} columns: {time.process_time() - started:.2f} s")


if __name__ == "__main__":
    main()
