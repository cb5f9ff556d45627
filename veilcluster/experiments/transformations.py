"""The baselines: Oliveira and Zaïane's geometric transformations, and random projection.

Each is drawn as a matrix and an offset, and takes rows to `rows @ matrix + offset`.
"""

import numpy as np

from veil_core.arrays import Floats, Ints

Affine = tuple[Floats, Floats]

GEOMETRIC = ("translation", "scaling", "rotation", "hybrid")
LARGEST_OFFSET = 1.0  # half the range of an encoded column
LARGEST_STRETCH = 2.0


def geometric(name: str, width: int, rng: np.random.Generator) -> Affine:
    """Columns go in random pairs. A hybrid gives each pair one of the other three, in turn."""
    matrix, offset, order = np.eye(width), np.zeros(width), rng.permutation(width)
    for turn, start in enumerate(range(0, width, 2)):
        pair, kind = order[start : start + 2], GEOMETRIC[2 - turn % 3] if name == "hybrid" else name
        if kind == "translation":
            offset[pair] = rng.uniform(-LARGEST_OFFSET, LARGEST_OFFSET, len(pair))
        elif kind == "scaling":
            matrix[:, pair] *= LARGEST_STRETCH ** rng.uniform(-1, 1, len(pair))
        else:  # a column that is left over turns with the first
            _rotate(matrix, np.append(pair, order[0])[:2], rng.uniform(0, 2 * np.pi))
    return matrix, offset


def random_projection(width: int, components: int, rng: np.random.Generator) -> Affine:
    return rng.normal(size=(width, components)) / np.sqrt(components), np.zeros(components)


def _rotate(matrix: Floats, pair: Ints, angle: float) -> None:
    cosine, sine = np.cos(angle), np.sin(angle)
    matrix[:, pair] = matrix[:, pair] @ np.array([[cosine, -sine], [sine, cosine]])
