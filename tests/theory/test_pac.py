import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.tree import DecisionTreeClassifier

from hedgerow import InputError, theory

STUMP = DecisionTreeClassifier(max_depth=1)
QUICK = {"epsilon": 0.3, "delta": 0.1, "gamma": 1 / 6, "vc_dim": 2}  # An interval is a vote of three stumps.


class Interval:
    def __init__(self, seed=0, low=0.3, high=0.7):
        self.rng, self.low, self.high, self.asked = np.random.default_rng(seed), low, high, []

    def __call__(self, rows):
        self.asked.append(rows)
        X = self.rng.random((rows, 1))
        return X, np.where((X[:, 0] > self.low) & (X[:, 0] < self.high), 1, -1)


def best_stump(X, y, weights):
    order = X[:, 0].argsort()
    left = np.cumsum((weights * y)[order])
    edges = left[-1] - 2 * left
    best = np.abs(edges).argmax()
    cut, sign = X[order[best], 0], np.sign(edges[best])
    return lambda rows: np.where(rows[:, 0] > cut, sign, -sign)


@pytest.mark.parametrize("seed", range(8))
def test_epsilon_is_met_in_seeded_trials(seed):
    sampler = Interval(seed, 0.2 + seed / 50, 0.6 + seed / 40)
    result = theory.pac_boost(sampler, STUMP, **QUICK)
    assert sampler.asked[-1] == result.plan.samples
    X, y = sampler(20_000)
    assert (result.predict(X) != y).mean() <= result.bound.value <= QUICK["epsilon"]
    assert result.guaranteed
    assert 1 < len(result.edges) < result.plan.rounds


def test_a_function_can_be_the_weak_learner_and_keeps_its_edge_in_all_rounds():
    result = theory.pac_boost(Interval(), best_stump, 0.8, 0.1, 1 / 6, 2, early_stopping=False)
    assert (len(result.edges), len(result.broken_rounds)) == (result.plan.rounds, 0)
    assert result.training_error == 0
    assert "edge of 0.166667: none" in repr(result)


def test_rounds_that_break_the_assumed_edge_are_reported():
    result = theory.pac_boost(Interval(), STUMP, **QUICK | {"gamma": 0.25})
    np.testing.assert_array_equal(result.broken_rounds, np.flatnonzero(result.model.estimator_errors_ > 0.25))
    assert 0 in result.broken_rounds
    assert result.guaranteed  # The training error is measured, not assumed.


def test_a_run_that_proves_nothing_says_so():
    def constant(X, y, weights):
        return lambda rows: np.full(len(rows), -1)

    with pytest.warns(ConvergenceWarning, match="is not met"):
        result = theory.pac_boost(Interval(), constant, **QUICK)
    assert (result.guaranteed, result.broken_rounds.tolist()) == (False, [0, 1])
    assert result.edges == pytest.approx([0.1, 0], abs=0.01)


def test_a_perfect_learner_ends_the_run():
    def exact(X, y, weights):
        return lambda rows: np.where(rows[:, 0] > 0.3, 1, -1)

    result = theory.pac_boost(Interval(high=2), exact, **QUICK, early_stopping=False)
    assert (result.edges.tolist(), result.guaranteed) == ([0.5], True)


def test_a_sample_too_large_for_memory_is_not_drawn():
    sampler = Interval()
    with pytest.raises(InputError, match="GB of memory"):
        theory.pac_boost(sampler, STUMP, 0.001, 0.05, 0.01, 3)
    assert not sampler.asked

    def wide(rows):
        assert rows <= 100
        return np.zeros((rows, 5000)), np.arange(rows) % 2

    with pytest.raises(InputError, match="GB of memory"):
        theory.pac_boost(wide, STUMP, **QUICK, max_memory=1e9)


@pytest.mark.parametrize(
    ("sampler", "learner", "message"),
    [
        (lambda rows: np.zeros((rows, 2)), STUMP, "the pair X, y"),
        (lambda rows: Interval()(50), STUMP, "and gave 50"),
        (lambda rows: (np.arange(rows)[:, None], np.arange(rows) % 3), STUMP, "two classes"),
        (Interval(), lambda X, y, weights: y, "must return a function"),
        (Interval(), None, "weak_learner must be"),
    ],
)
def test_a_fault_of_the_sampler_or_the_learner_is_named(sampler, learner, message):
    with pytest.raises(InputError, match=message):
        theory.pac_boost(sampler, learner, 0.9, 0.5, 0.4, 1)
