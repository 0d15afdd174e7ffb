import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

from hedgerow import Hedge, InputError

RATES = [{}, {"learning_rate": 0.3}, {"learning_rate": 50.0}, {"learning_rate": "horizon", "horizon": 400}]


@pytest.mark.parametrize("count", [2, 7, 8, 9, 20])
@pytest.mark.parametrize("share", [0, 0.05])
def test_a_fixed_rate_is_the_textbook_update(count, share):
    rng = np.random.default_rng(count)
    weights = prior = rng.dirichlet(np.ones(count))
    hedge = Hedge(count, learning_rate=0.7, prior=prior, share=share)
    for losses in rng.normal(size=(50, count)):
        assert hedge.weights == pytest.approx(weights, rel=1e-11)
        hedge.update(losses)
        weights = weights * np.exp(-0.7 * losses)
        weights = (1 - share) * weights / weights.sum() + share * prior


@pytest.mark.parametrize("count", [2, 8, 17])
def test_the_adaptive_rate_is_adahedge(count):
    table = np.random.default_rng(count).random((60, count))
    hedge = Hedge(count).update(table[0])
    totals, gap = table[0], table[0].mean() - table[0].min()
    for losses in table[1:]:
        rate = np.log(count) / gap
        weights = softmax(-rate * totals)
        assert hedge.weights == pytest.approx(weights, rel=1e-10)
        assert hedge.learning_rate == pytest.approx(rate)
        gap += weights @ losses + logsumexp(-rate * losses, b=weights) / rate
        totals = totals + losses
        hedge.update(losses)
    assert hedge.expert_losses == pytest.approx(totals)
    assert hedge.regret == pytest.approx(hedge.loss - totals.min())
    assert hedge.regret_bound == pytest.approx(2 * gap)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("extra", [{}, {"share": 0.02}, {"prior": [1, 2, 3, 4, 90]}])
@pytest.mark.parametrize("adversary", ["punish the leader", "wild scales", "absences"])
def test_regret_stays_under_its_bound(rate, extra, adversary):
    rng, hedge = np.random.default_rng(0), Hedge(5, **rate, **extra)
    regrets = np.zeros(5)
    for _ in range(400):
        present = (rng.random(5) < 0.6) | (np.arange(5) == 4) if adversary == "absences" else np.ones(5, bool)
        weights = hedge.weights_among(present)
        losses = 1.0 * (np.argsort(np.argsort(-weights)) < 2)
        if adversary == "wild scales":
            losses = (losses + rng.normal(size=5)) * 10 ** rng.uniform(-8, 8)
        regrets += present * (weights @ losses - losses)
        hedge.update(np.where(present, losses, np.nan))
        assert hedge.regret <= hedge.regret_bound
    assert hedge.regret == pytest.approx(regrets.max())
    if "horizon" in rate and not extra and adversary != "wild scales":
        assert hedge.regret_bound <= np.sqrt(400 * np.log(5) / 2)


@pytest.mark.parametrize("rate", RATES)
def test_large_and_tied_losses(rate):
    table = np.random.default_rng(0).integers(0, 64, (1000, 3)) / 64
    table[:, 2] = table[:, 1]
    weights = Hedge(3, **rate).update(table + 1e6).weights
    assert weights == pytest.approx(Hedge(3, **rate).update(table).weights)
    assert weights[1] == weights[2]
    assert Hedge(3, **rate).update(np.full((1000, 3), 1e6 + 0.1)).weights == pytest.approx([1 / 3] * 3)


def test_a_million_rounds_leave_a_way_back():
    hedge = Hedge(2, learning_rate=1.0).update(np.tile([0.0, 1.0], (1_000_000, 1)))
    assert list(hedge.weights) == [1, 0]
    assert list(hedge.weights_among([1])) == [0, 1]
    assert hedge.update(np.tile([1.0, 0.0], (1_000_000, 1))).weights == pytest.approx([0.5, 0.5])


def test_absent_experts_keep_their_standing():
    hedge = Hedge(["a", "b", "c"], learning_rate=1.0)
    assert list(hedge.weights_among(["a", "b"])) == [0.5, 0.5, 0]
    hedge.update({"b": 1, "a": 0}).update([np.nan] * 3)
    assert (hedge.rounds, hedge.loss) == (1, 0.5)
    assert hedge.weights[2] == pytest.approx(1 / 3)


@pytest.mark.parametrize("rate", RATES[:2])
def test_share_follows_a_change(rate):
    table = np.repeat([[0.0, 1.0], [1.0, 0.0]], [1000, 50], axis=0)
    assert Hedge(2, share=0.001, **rate).update(table).weights[1] > 0.99
    assert Hedge(2, **rate).update(table).weights[1] < 0.01


def test_frames_are_matched_by_name_and_a_pickle_goes_on():
    hedge = Hedge(["a", "b"]).update(pd.DataFrame({"b": [1, 1], "a": [0, 0]}))
    hedge = pickle.loads(pickle.dumps(hedge)).update(pd.Series({"b": 1, "a": 0}))
    assert list(hedge.expert_losses) == [0, 3]
    assert "3 rounds" in repr(hedge)


@pytest.mark.parametrize(
    "losses, message",
    [
        ([[0, 1], [0, np.inf]], "row 1, column 'b' is inf"),
        ([1], "2 numbers"),
        ({"z": 1}, "'z'"),
        ([[1]], "2 col"),
    ],
)
def test_bad_losses_change_nothing(losses, message):
    hedge = Hedge(["a", "b"])
    with pytest.raises(InputError, match=message):
        hedge.update(losses)
    assert hedge.rounds == 0


@pytest.mark.parametrize(
    "options, message",
    [
        ({"experts": 0}, "experts"),
        ({"experts": ["a", "a"]}, "differ"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"learning_rate": "horizon"}, "horizon"),
        ({"horizon": 5}, "horizon"),
        ({"share": 1}, "share"),
        ({"prior": [1, 0]}, "positive"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Hedge(**{"experts": 2, **options})
