"""The swarm method's experiment: a classifier trained on Iris with noise on the kept columns."""

from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_iris
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.naive_bayes import GaussianNB

from veil_core.arrays import Bools, Floats
from veil_party.gate.accounting import BASIS_PART_OF_ROWS
from veil_party.gate.queries import Frame, Rows
from veil_party.swarm.search import Loss, search
from veilcluster.experiments.datasets import from_values
from veilcluster.experiments.running import masked_in_order

# Sepal length and width, then petal length and width.
BOUNDS = [(4.0, 8.0), (2.0, 4.5), (1.0, 7.0), (0.0, 2.5)]
IMPORTANCE = np.array([2.0, 1.0, 3.0, 4.0])
TEST_SHARE = 0.2
UNIFORM_VARIANCE = 1 / 12
SWARM = "the swarm's choice"


@dataclass(frozen=True)
class Accuracy:
    epsilon: float
    choice: str
    columns: int
    accuracy: float


def at_epsilon(epsilon: float, splits: int) -> list[Accuracy]:
    heaviest = (np.greater_equal(IMPORTANCE, lightest) for lightest in np.sort(IMPORTANCE))
    choices = {f"{kept.mean():.0%} kept": kept for kept in heaviest}
    choices[SWARM] = swarm_choice(epsilon)
    return [
        Accuracy(epsilon, choice, int(kept.sum()), accuracy(kept, epsilon, splits))
        for choice, kept in choices.items()
    ]


def swarm_choice(epsilon: float) -> Bools:
    rng = np.random.default_rng(0)
    return search(public_loss(IMPORTANCE, epsilon), rng.random(len(IMPORTANCE)) < 0.5, rng).best


def public_loss(importance: Floats, epsilon: float) -> Loss:
    """A dropped column loses all its importance, and a masked one the share that noise drowns."""

    def loss(masks: Bools) -> Floats:
        noise = 2 * (masks.sum(axis=1) / epsilon) ** 2
        surviving = masks @ importance * UNIFORM_VARIANCE / (noise + UNIFORM_VARIANCE)
        return np.asarray(importance.sum() - surviving)

    return loss


def accuracy(kept: Bools, epsilon: float, splits: int) -> float:
    """Train on noisy rows with their true classes, and test on clean ones."""
    values, classes = load_iris(return_X_y=True)
    iris = from_values("iris", values, classes, BOUNDS)
    # At this radius nothing is clipped, and each column's noise has scale range × count / ε.
    frame = Frame(origin=np.zeros(len(kept)), matrix=np.eye(len(kept))[:, kept])
    query = Rows(frame=frame, radius=float(kept.sum()))
    with_basis = epsilon / float(1 - BASIS_PART_OF_ROWS)  # no basis is bought, so the rows get ε
    splitter, scores = StratifiedShuffleSplit(splits, test_size=TEST_SHARE, random_state=0), []
    for train, test in splitter.split(iris.rows, iris.classes):
        noisy = masked_in_order(iris, with_basis, query)
        classifier = GaussianNB().fit(noisy[train], iris.classes[train])
        scores.append(classifier.score(iris.rows[test][:, kept], iris.classes[test]))
    return float(np.mean(scores))
