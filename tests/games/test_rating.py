import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

from hedgerow import InputError, nash_average

NAMES = ["rock", "paper", "scissors", "weak"]
RATES = pd.DataFrame(
    [[0.5, 0, 1, 1], [1, 0.5, 0, 1], [0, 1, 0.5, 0.5], [0, 0, 0.5, 0.5]], index=NAMES, columns=NAMES
)
WINS = [("paper", "rock"), ("rock", "scissors"), ("scissors", "paper"), ("rock", "weak"), ("paper", "weak")]
WINS += [("scissors", "weak"), ("weak", "scissors")]


@pytest.mark.parametrize(
    "results",
    [
        RATES,
        RATES[NAMES[::-1]],
        RATES.mask(np.eye(4, dtype=bool)),
        RATES.reset_index(),
        pl.from_pandas(RATES),
        WINS,
        pd.DataFrame(WINS),
        [(loser, winner, 0.0) for winner, loser in WINS],
        pl.DataFrame([(winner, loser, 3, 2) for winner, loser in WINS], orient="row"),
    ],
)
def test_every_form_of_results_gives_the_same_ratings(results):
    average = nash_average(results)
    ratings = dict(zip(average.agents, average.ratings, strict=True))
    assert ratings == {"rock": 0, "paper": 0, "scissors": 0, "weak": pytest.approx(-1 / 3)}
    assert average.ranking[-1] == "weak"
    assert "-0.333333" in repr(average)


def test_copies_of_an_agent_change_no_rating():
    rates = np.random.default_rng(0).random((30, 30))
    copies = np.append(np.arange(30), [3, 3, 3, 7])
    before, after = nash_average(rates), nash_average(rates[copies][:, copies])
    assert after.ratings == pytest.approx(before.ratings[copies], abs=1e-9)
    assert np.bincount(copies, after.weights) == pytest.approx(before.weights, abs=1e-9)


def test_log_odds_recover_elo_ratings():
    skill = np.array([0.3, 2.0, -1.0])
    average = nash_average(expit(skill[:, None] - skill), scale="log_odds")
    assert average.ratings == pytest.approx(skill - 2)
    assert average.ranking == [1, 0, 2]


@pytest.mark.parametrize(
    "results, options, message",
    [
        (WINS[1:], {}, "'rock' and 'paper' never met"),
        ([("a", "b", 2)], {}, "Match 0 has the result 2"),
        ([("a", "b", 1), ("a", "b", np.nan)], {}, "Match 1 has the score nan"),
        ([("a", "b"), ("a", None)], {}, "Match 1 lacks"),
        (np.ones((2, 3)), {}, "square"),
        (RATES.replace(0, np.nan), {}, "'rock' against 'paper' is nan"),
        (RATES.rename(columns={"weak": "other"}), {}, "'other'"),
        (RATES, {"scale": "log_odds"}, "row 'rock', column 'paper'"),
    ],
)
def test_bad_results_are_explained(results, options, message):
    with pytest.raises(InputError, match=message):
        nash_average(results, **options)
