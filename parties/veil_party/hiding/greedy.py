"""The simplest baseline: delete what holds the most sensitive itemsets, blind to the harm."""

import numpy as np

from veil_core.arrays import Ints
from veil_party.hiding.problem import Problem


def greedy(problem: Problem) -> Ints:
    """Delete the candidate with the most still-frequent sensitive itemsets, the shortest first."""
    supports, deleted = problem.supports.copy(), list[int]()
    shortest_first = np.argsort(problem.lengths, kind="stable")
    patterns, pattern_of = np.unique(problem.holds[shortest_first], axis=0, return_inverse=True)
    # For each pattern of sensitive itemsets, the places of its candidates; the next one is last.
    queues: list[list[int]] = [[] for _ in patterns]
    for place in reversed(range(len(pattern_of))):
        queues[pattern_of[place]].append(place)
    heads = np.array([queue[-1] for queue in queues])
    counted = patterns.astype(np.float32)
    while (counts := counted @ (supports >= problem.min_count(len(deleted)))).any():
        fullest = np.flatnonzero(counts == counts.max())
        pattern = fullest[heads[fullest].argmin()]
        deleted.append(int(shortest_first[queues[pattern].pop()]))
        supports -= patterns[pattern]
        if queues[pattern]:
            heads[pattern] = queues[pattern][-1]
        else:
            counted[pattern] = 0
    return np.array(deleted, np.int64)
