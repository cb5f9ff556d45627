from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from veil_party.hiding import network
from veil_party.hiding.environment import Environment
from veil_party.hiding.problem import Problem, score
from veil_party.hiding.qlearning import play, train


def batch(rng, rows=6, items=5):
    present = np.arange(items) < rng.integers(1, items + 1, (rows, 1))
    features = rng.normal(size=(rows, network.FEATURES))
    return network.Rows(features, rng.normal(size=(rows, items, network.TOKEN_FEATURES)), present)


@pytest.mark.parametrize("layer", network.LAYERS)
@pytest.mark.parametrize("part", [slice(None, -1), slice(-1, None)], ids=["matrix", "bias"])
def test_gradients_match_finite_differences(layer, part):
    rng = np.random.default_rng(0)
    weights = {
        name: values + rng.normal(0, 0.05, values.shape)
        for name, values in network.initial_weights(rng).items()
    }
    rows, actions = batch(rng), np.array([0, 1, 1, 0, 1, 0])
    # Errors on both sides of the Huber loss's bend.
    targets = network.q_values(weights, rows)[range(6), actions] + [0.3, -0.5, 2, -3, 0.1, 1.5]
    _, gradients = network.loss_and_gradients(weights, rows, actions, targets)
    for _ in range(3):
        step = np.zeros_like(weights[layer])
        step[part] = rng.normal(0, 1e-7, step[part].shape)
        above, below = (
            network.loss_and_gradients(weights | {layer: moved}, rows, actions, targets)[0]
            for moved in (weights[layer] + step, weights[layer] - step)
        )
        assert abs(above - below) > 1e-11
        assert (gradients[layer] * step).sum() == pytest.approx((above - below) / 2, 1e-4, 0)


def test_attention_reads_the_items_and_ignores_padding():
    rng = np.random.default_rng(0)
    weights, rows = network.initial_weights(rng), batch(rng)
    q = network.q_values(weights, rows)
    for changed, matters in ((~rows.present, False), (rows.present, True)):
        other = rows._replace(tokens=rows.tokens + changed[..., None])
        assert np.allclose(network.q_values(weights, other), q) != matters


def test_training_finds_the_best_choices_and_beats_untrained_networks():
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array(rng.random((1000, 12)) < np.linspace(0.5, 0.8, 12))
    problem = Problem(matrix, ((0, 3), (1, 4), (2, 5)), Fraction(28, 100))
    environment = Environment(problem, 200)

    def harm(weights):
        result = score(problem, problem.without(play(environment, weights, rng)))
        assert result.hiding_failure == 0
        return result.missing + result.artificial

    weights, curve = train(environment, rng)
    regrets = [point.best_reward - point.reward for point in curve]
    assert len(curve) == 1000
    assert np.mean(regrets[-100:]) < 0.1 * np.mean([point.best_reward for point in curve[-100:]])
    assert harm(weights) < 0.7 * np.mean([harm(network.initial_weights(rng)) for _ in range(7)])
