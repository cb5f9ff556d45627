"""The Q-network, its gradients and its optimiser, in NumPy.

A transaction's features pass a dense layer, whose output attends over the transaction's embedded
items (Luong's dot score). Both go through two more dense layers to Q(keep) and Q(delete).
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from veil_core.arrays import Bools, Floats, Ints

KEEP, DELETE = 0, 1
FEATURES, TOKEN_FEATURES = 5, 2
WIDTH, LAST_WIDTH = 100, 350
LAYERS = {
    "row": (FEATURES, WIDTH),
    "token": (TOKEN_FEATURES, WIDTH),
    "joint": (2 * WIDTH, WIDTH),
    "wide": (WIDTH, LAST_WIDTH),
    "out": (LAST_WIDTH, 2),
}
LEARNING_RATE = 1e-3
ADAM_DECAYS, ADAM_FLOOR = (0.9, 0.999), 1e-8

Weights = dict[str, Floats]  # each layer's matrix, with its bias as the last row


class Rows(NamedTuple):
    features: Floats  # rows × FEATURES
    tokens: Floats  # rows × items × TOKEN_FEATURES
    present: Bools  # rows × items: False where a short transaction is padded


def initial_weights(rng: np.random.Generator) -> Weights:
    def layer(inputs: int, outputs: int) -> Floats:
        matrix = rng.normal(0, np.sqrt(2 / (inputs + outputs)), (inputs, outputs))
        return np.vstack([matrix, np.zeros(outputs)]).astype(np.float32)

    return {name: layer(*shape) for name, shape in LAYERS.items()}


def q_values(weights: Weights, rows: Rows) -> Floats:
    return _forward(weights, rows).q


def loss_and_gradients(
    weights: Weights, rows: Rows, actions: Ints, targets: Floats
) -> tuple[float, Weights]:
    """The mean Huber loss between Q(action) and the target, and its gradient by backpropagation."""
    at, taken = _forward(weights, rows), (np.arange(len(actions)), actions)
    error = at.q[taken] - targets
    slope = error.clip(-1, 1)
    gradients = {}

    def back(name: str, inputs: Floats, change: Floats) -> Floats:
        gradients[name] = np.vstack([inputs.T @ change, change.sum(axis=0)])
        return change @ weights[name][:-1].T

    d_q = np.zeros_like(at.q)
    d_q[taken] = slope / len(actions)
    d_wide = back("out", at.wide, d_q) * (at.wide > 0)
    d_joint = back("wide", at.joint, d_wide) * (at.joint > 0)
    d_row, d_context = np.hsplit(back("joint", at.both, d_joint), 2)

    # The embedding is linear, so attention can work on the tokens before they are embedded.
    embedding = weights["token"][:-1]
    d_attention = np.einsum("rif,rf->ri", rows.tokens, back("token", at.pooled, d_context))
    d_scores = at.attention * (d_attention - (at.attention * d_attention).sum(1, keepdims=True))
    d_query = np.einsum("ri,rif->rf", d_scores, rows.tokens)
    gradients["token"][:-1] += d_query.T @ at.row
    back("row", rows.features, (d_row + d_query @ embedding) * (at.row > 0))
    return float(np.mean(slope * (error - slope / 2))), gradients


@dataclass
class Adam:
    steps: int = 0
    means: Weights = field(default_factory=dict)
    squares: Weights = field(default_factory=dict)

    def stepped(self, weights: Weights, gradients: Weights) -> Weights:
        """New weights. The old ones stay as they are, so they can serve as the target network."""
        self.steps += 1
        first, second = ADAM_DECAYS
        rate = LEARNING_RATE * (1 - second**self.steps) ** 0.5 / (1 - first**self.steps)
        for name, gradient in gradients.items():
            self.means[name] = first * self.means.get(name, 0) + (1 - first) * gradient
            self.squares[name] = second * self.squares.get(name, 0) + (1 - second) * gradient**2
        return {
            name: layer - rate * self.means[name] / (np.sqrt(self.squares[name]) + ADAM_FLOOR)
            for name, layer in weights.items()
        }


class _Activations(NamedTuple):
    row: Floats
    attention: Floats
    pooled: Floats
    both: Floats
    joint: Floats
    wide: Floats
    q: Floats


def _forward(weights: Weights, rows: Rows) -> _Activations:
    def dense(name: str, inputs: Floats) -> Floats:
        outputs: Floats = inputs @ weights[name][:-1] + weights[name][-1]
        return outputs

    row = np.maximum(dense("row", rows.features), 0)
    # row · embed(token), less the bias's term, which is the same for every item and cancels.
    scores = np.einsum("rif,rf->ri", rows.tokens, row @ weights["token"][:-1].T)
    attention = softmax(np.where(rows.present, scores, -np.inf), axis=1)
    pooled = np.einsum("ri,rif->rf", attention, rows.tokens)
    both = np.hstack([row, dense("token", pooled)])
    joint = np.maximum(dense("joint", both), 0)
    wide = np.maximum(dense("wide", joint), 0)
    return _Activations(row, attention, pooled, both, joint, wide, dense("out", wide))
