import numpy as np
import pandas as pd
import pytest

from hedgerow import combine_forecasts


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    actual = rng.normal(size=30).round(3)
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30), "shop": "north", "actual": actual})
    frame["high"], frame["low"] = actual + 1, actual - 2
    frame.loc[29, "actual"] = frame.loc[3, "low"] = np.nan
    return frame


def test_it_writes_a_prediction_for_each_row(run, sales):
    sales.to_csv("sales.csv")
    result = run("combine", "sales.csv", "-o", "out.csv", "--weights", "--json").json
    expected, written = combine_forecasts(sales[["high", "low"]], sales.actual), pd.read_csv("out.csv")
    assert list(written)[1:] == ["day", "shop", "actual", "prediction", "weight_high", "weight_low"]
    assert list(written.prediction) == pytest.approx(list(expected.predictions))
    assert (result["best_expert"], result["scored_rounds"]) == ("high", 29)
    assert result["regret"] <= result["regret_bound"]


@pytest.mark.parametrize("clock", ["dates", "years"])
def test_newest_first_does_not_learn_from_the_future(run, sales, clock):
    if clock == "years":
        sales["day"] = 1990 + np.arange(30)
    sales.to_csv("up.csv", index=False)
    sales[::-1].to_csv("down.csv", index=False)
    assert (
        run("combine", "down.csv", "--json").json["table"]
        == run("combine", "up.csv", "--json").json["table"][::-1]
    )


def test_options(run, sales):
    sales.rename(columns={"actual": "sold"}).to_csv("sales.csv", index=False)
    assert "--target" in run("combine", "sales.csv").err
    options = ["-t", "sold", "--expert", "high", "--loss", "pinball", "--quantile", "0.9", "--json"]
    assert run("combine", "sales.csv", *options).json["loss"] == pytest.approx(0.1)
    assert run("combine", "sales.csv", "-t", "sold", "--expert", "sold").status == 2


def test_a_slip_in_a_short_column_is_not_a_reason_to_drop_it(run, sales):
    sales = sales[4:9].astype({"low": str})
    sales.loc[6, "low"] = "1.o"
    sales.to_csv("sales.csv", index=False)
    outcome = run("combine", "sales.csv")
    assert outcome.status == 2
    assert "row 3 has '1.o'" in outcome.err
