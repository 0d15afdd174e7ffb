from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hedgerow


@pytest.fixture
def table(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": np.arange(1, 601),
            "heat": rng.normal(20, 2, 600).round(2),
            "load": rng.normal(500, 50, 600).round(1),
            "site": rng.choice(["north", "south"], 600),
            "fault": 0,
        }
    )
    frame.loc[5, "heat"] = np.nan
    frame.loc[99, ["heat", "fault"]] = 60, 1
    frame.loc[299, ["load", "fault"]] = -100, 1
    frame.to_csv("plant.csv", index=False)
    return frame


def test_it_lists_the_unusual_rows_and_why(run, table):
    result = run("novelty", "plant.csv", "-t", "fault", "--top", 3, "--scores", "all.csv", "--json").json
    assert (result["rows"], result["columns"]) == (600, 3)
    assert [
        (row["row"], row["why"][0]["column"], row["why"][0]["value"]) for row in result["most_unusual"][:2]
    ] == [
        (100, "heat", 60),
        (300, "load", -100),
    ]
    scores = pd.read_csv("all.csv")
    assert result["flagged"] == (scores.prediction == -1).sum() == pytest.approx(30, abs=3)
    assert scores.row[scores.score.idxmin()] == 100
    assert "heat = 60" in run("novelty", "plant.csv", "--drop", "fault").out


def test_the_saved_model_predicts_and_is_evaluated(run, table):
    assert run("novelty", "plant.csv", "--target", "fault", "-o", "m").status == 0
    assert run("predict", "m", "plant.csv", "-o", "out.csv").status == 0
    out, model = pd.read_csv("out.csv"), hedgerow.load("m")
    np.testing.assert_array_equal(out.prediction, model.predict(table))
    np.testing.assert_allclose(out.p_value, model.p_values(table))
    scores = run("evaluate", "m", "plant.csv", "--json").json
    assert (scores["auc"], scores["recall"], scores["outliers"]) == (1, 1, 2)
    assert scores["false_alarm_rate"] == pytest.approx(((out.prediction == -1).sum() - 2) / 598)


@pytest.mark.parametrize(
    ("labels", "options"),
    [((1, -1), []), ((False, True), []), (("Normal", "Anomaly"), []), (("ok", "bad"), ["--outlier", "bad"])],
)
def test_labels_of_outliers(run, table, labels, options):
    run("novelty", "plant.csv", "--drop", "fault", "-o", "m")
    assert "auc" not in run("evaluate", "m", "plant.csv", "--json").json
    table.assign(fault=np.array(labels)[table.fault]).to_csv("new.csv", index=False)
    assert run("evaluate", "m", "new.csv", "-t", "fault", *options, "--json").json["auc"] == 1


@pytest.mark.parametrize("labels", [(1, 1), ("ok", "bad")])
def test_labels_that_could_mean_either_are_refused(run, table, labels):
    run("novelty", "plant.csv", "-t", "fault", "-o", "m")
    table.assign(fault=np.array(labels)[table.fault]).to_csv("new.csv", index=False)
    outcome = run("evaluate", "m", "new.csv")
    assert outcome.status == 2
    assert "--outlier" in outcome.err


def test_libsvm_text(run):
    rows = [f"0 1:{i % 7} 2:{i % 5} 3:{i % 11}" for i in range(200)]
    Path("rows.svm").write_text("\n".join([*rows, "1 1:3 2:90 3:5"]))
    (worst,) = run("novelty", "rows.svm", "--top", 1, "-o", "m", "--json").json["most_unusual"]
    assert (worst["row"], worst["why"][0]["value"]) == (201, 90)
    assert run("evaluate", "m", "rows.svm", "--json").json["auc"] == 1


@pytest.mark.parametrize(("option", "message"), [("--nu=2", "nu must be"), ("--target=nope", "nope")])
def test_bad_options(run, table, option, message):
    outcome = run("novelty", "plant.csv", option)
    assert outcome.status == 2
    assert message in outcome.err
