import numpy as np
import pandas as pd
import polars as pl
import pytest

from hedgerow import Hedge, InputError, combine_forecasts

LOSSES = {
    "squared": ({}, lambda e: e**2, lambda e: 2 * e),
    "absolute": ({}, abs, np.sign),
    "pinball": ({"quantile": 0.9}, lambda e: np.maximum(0.1 * e, -0.9 * e), lambda e: (e > 0) - 0.9),
}


def history(rounds=300, holes=0.0):
    rng = np.random.default_rng(0)
    outcomes = rng.normal(size=rounds)
    forecasts = outcomes[:, None] + [1, -1, 3] + 0.1 * rng.normal(size=(rounds, 3))
    forecasts[:, 1:][rng.random((rounds, 2)) < holes] = np.nan
    return forecasts, outcomes


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("gradient", [False, True])
def test_it_is_hedge_round_by_round(loss, gradient):
    options, cost, slope = LOSSES[loss]
    forecasts, outcomes = history(60, holes=0.2)
    result = combine_forecasts(forecasts, outcomes, loss=loss, gradient=gradient, share=0.01, **options)
    hedge = Hedge(3, share=0.01)
    for row, outcome, weights, prediction in zip(
        forecasts, outcomes, result.weights, result.predictions, strict=True
    ):
        assert weights == pytest.approx(hedge.weights_among(~np.isnan(row)), abs=1e-9)
        assert prediction == pytest.approx(np.nansum(weights * row))
        hedge.update(slope(prediction - outcome) * row if gradient else cost(row - outcome))
    own, experts = cost(result.predictions - outcomes), cost(forecasts - outcomes[:, None])
    assert result.loss == pytest.approx(own.mean())
    assert result.mean_loss == pytest.approx(cost(np.nanmean(forecasts, axis=1) - outcomes).mean())
    assert result.expert_losses == pytest.approx(np.nanmean(experts, axis=0))
    assert result.regret == pytest.approx(np.nansum(own[:, None] - experts, axis=0).max())
    assert result.regret <= result.regret_bound
    assert result.next_weights == pytest.approx(hedge.weights, abs=1e-9)


def test_a_prediction_never_sees_its_own_outcome():
    forecasts, outcomes = history()
    changed = np.append(outcomes[:100], outcomes[100:] + 1e6)
    one, other = combine_forecasts(forecasts, outcomes), combine_forecasts(forecasts, changed)
    assert np.array_equal(one.predictions[:101], other.predictions[:101])
    assert one.predictions[101] != other.predictions[101]


def test_the_gradient_trick_beats_the_best_expert():
    result = combine_forecasts(*history())
    assert result.loss < 0.1 * result.best_expert_loss
    assert result.loss < 0.1 * result.mean_loss


@pytest.mark.parametrize("scale", [2.0**-200, 2.0**200])
def test_units_do_not_matter(scale):
    forecasts, outcomes = history(40)
    scaled = combine_forecasts(forecasts * scale, outcomes * scale)
    assert scaled.weights == pytest.approx(combine_forecasts(forecasts, outcomes).weights, abs=1e-9)


def test_unknown_outcomes_and_empty_rounds_teach_nothing():
    forecasts, outcomes = history()
    outcomes[[5, 298, 299]], forecasts[9] = np.nan, np.nan
    result = combine_forecasts(forecasts, outcomes)
    scored = np.delete(np.arange(300), [5, 9, 298, 299])
    assert np.array_equal(
        result.weights[scored], combine_forecasts(forecasts[scored], outcomes[scored]).weights
    )
    assert list(np.flatnonzero(np.isnan(result.predictions))) == [9]
    assert result.scored_rounds == 296
    nothing = combine_forecasts([[1, 3]], [None])
    assert (list(nothing.predictions), nothing.best_expert, nothing.regret) == ([2], None, 0)
    assert "2 experts" in repr(nothing)


def test_frames_keep_their_labels():
    forecasts, outcomes = history()
    days = pd.date_range("2020-01-01", periods=300)
    frame = pd.DataFrame(forecasts, days, ["high", "low", "wild"])
    result = combine_forecasts(frame, pd.Series(outcomes, days)[::-1])
    assert np.array_equal(result.predictions, combine_forecasts(forecasts, outcomes).predictions)
    assert result.weights.loc["2020-01-01", "wild"] == pytest.approx(1 / 3)
    assert f"best expert ({result.best_expert})" in repr(result)
    assert combine_forecasts(pl.from_pandas(frame), pl.Series(outcomes)).best_expert == result.best_expert


@pytest.mark.parametrize(
    "forecasts, outcomes, options, message",
    [
        ([[1, np.inf]], [1], {}, "row 0, column 1 is inf"),
        ([[1, 2]], [np.inf], {}, "row 0, column 'outcome' is inf"),
        ([[1, 2]], [1, 2], {}, "1 rows of forecasts and 2 outcomes"),
        ([[1, 2]], ["x"], {}, "outcomes must be numbers"),
        (np.empty((0, 2)), [], {}, "empty"),
        ([[1, 2]], [1], {"loss": "pinball"}, "quantile"),
        ([[1, 2]], [1], {"quantile": 0.5}, "quantile"),
        ([[1, 2]], [1], {"loss": "log"}, "loss must be"),
    ],
)
def test_bad_input_is_explained(forecasts, outcomes, options, message):
    with pytest.raises(InputError, match=message):
        combine_forecasts(forecasts, outcomes, **options)
