import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hedgerow
from hedgerow.io import tables

QUICK = ("--rounds", 8)


@pytest.fixture
def frame(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": [f"{row:05}" for row in range(300)],
            "Size": rng.normal(size=300).round(3),
            "town": rng.choice(["Oslo", "Bern", "[red]Rome"], 300),
            "noise": rng.integers(9, size=300),
        }
    )
    frame["sold"] = np.where(frame.Size + (frame.town == "Oslo") + rng.normal(0, 0.3, 300) > 0.3, "yes", "no")
    frame.to_csv("t.csv", index=False)
    return frame


@pytest.fixture
def model(run, frame):
    assert run("fit", "t.csv", "--target", "sold", "-o", "m", *QUICK).status == 0
    return hedgerow.load("m")


def test_the_demo_is_accurate_and_can_write_its_table(run):
    result = run("demo", "-o", "demo.csv", "--json").json
    assert result["held_out"]["accuracy"] > 0.92
    assert pd.read_csv("demo.csv").shape == (569, 31)


def test_fit_reports_held_out_quality_and_saves_the_model_of_all_rows(run, frame):
    outcome = run("fit", "t.csv", "--target", "SOLD", "-o", "m", "--json", *QUICK)
    result = outcome.json
    assert (result["held_out"]["rows"], result["rows_fitted"]) == (60, 300)
    assert result["held_out"]["accuracy"] > 0.75
    assert result["top_features"][0]["feature"] == "Size"
    assert [item["column"] for item in result["left_out"]] == ["id"]
    assert "'id' is left out" in outcome.err
    twin = hedgerow.AdaBoostClassifier(n_estimators=8).fit(frame[["Size", "town", "noise"]], frame.sold)
    np.testing.assert_array_equal(hedgerow.load("m").predict_proba(frame), twin.predict_proba(frame))


def test_a_few_held_out_rows_are_not_worth_a_second_fit(run, frame):
    result = run("fit", "t.csv", "-t", "sold", "--holdout", 0.04, "--json", *QUICK).json
    assert result["rows_fitted"] + result["held_out"]["rows"] == 300
    assert run("fit", "t.csv", "-t", "sold", "--holdout", 0, "--json", *QUICK).json["held_out"] is None


def test_predict_matches_columns_by_name_in_every_format(run, frame, model):
    other = frame[["town", "noise", "id", "Size"]].rename(columns=str.upper)
    other.to_csv("a.tsv.gz", sep="\t", decimal=",", index=False)
    other.to_parquet("a.parquet")
    other.to_excel("a.xlsx", index=False)
    for name in ("a.tsv.gz", "a.parquet", "a.xlsx"):
        outcome = run("predict", "m", name, "-o", "out.csv", "--probabilities", "--copy", "id", "--json")
        assert outcome.json == {"rows": 300, "output": "out.csv"}
        out = pd.read_csv("out.csv", dtype={"ID": str})
        assert list(out) == ["ID", "prediction", "probability_no", "probability_yes"]
        assert (out.ID.tolist(), out.prediction.tolist()) == (
            frame.id.tolist(),
            model.predict(frame).tolist(),
        )
        np.testing.assert_allclose(out.probability_yes, model.predict_proba(frame)[:, 1], 1e-12)


def test_predictions_go_to_standard_output_as_csv_or_json(run, frame, model):
    expected = model.predict(frame).tolist()
    assert run("predict", "m", "t.csv").out.split() == ["prediction", *expected]
    assert run("predict", "m", "t.csv", "--json").json == {"table": [{"prediction": p} for p in expected]}


def test_a_long_file_streams_and_a_late_fault_leaves_the_old_output(run, frame, model, monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_BYTES", 1)
    long = pd.concat([frame] * 250)
    long.to_csv("long.csv", index=False)
    assert run("predict", "m", "long.csv", "-o", "out.csv").status == 0
    assert pd.read_csv("out.csv").prediction.tolist() == model.predict(long).tolist()
    assert (
        run("evaluate", "m", "long.csv", "--json").json["errors"] == (model.predict(long) != long.sold).sum()
    )
    before = Path("out.csv").read_bytes()
    with Path("long.csv").open("a") as file:
        file.write("1,big,Oslo,1,no\n")
    outcome = run("predict", "m", "long.csv", "-o", "out.csv")
    assert (outcome.status, Path("out.csv").read_bytes()) == (2, before)
    assert "'Size' must hold numbers, but row 75,001 has 'big'" in outcome.err


def test_evaluate_agrees_with_scikit_learn(run, frame, model):
    result = run("evaluate", "m", "t.csv", "--json").json
    labels, shares = model.predict(frame), model.predict_proba(frame)
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(frame.sold, labels))
    assert result["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(frame.sold, labels))
    assert result["log_loss"] == pytest.approx(metrics.log_loss(frame.sold, shares))
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(frame.sold, shares[:, 1]))
    precision = metrics.precision_score(frame.sold, labels, average=None)
    assert [row["precision"] for row in result["classes"]] == pytest.approx(precision)
    frame.assign(sold=frame.sold.str.upper() + ".").to_csv("dots.csv", index=False)
    assert run("evaluate", "m", "dots.csv", "--json").json == result


def test_labels_that_training_never_had_are_errors(run, frame, model):
    frame.assign(sold=["maybe", *model.predict(frame)[1:]]).to_csv("new.csv", index=False)
    outcome = run("evaluate", "m", "new.csv", "--json")
    assert (outcome.json["errors"], "'maybe'" in outcome.err) == (1, True)
    assert "All rows have labels" in run("evaluate", "m", "t.csv", "--target", "town").err


def test_models_saved_from_python_serve_too(run, frame):
    numbers, labels = frame[["Size", "noise"]], (frame.sold == "yes")
    numbers.assign(sold=labels).to_csv("n.csv", index=False)
    for X in (numbers, numbers.to_numpy()):
        model = hedgerow.AdaBoostClassifier(n_estimators=8).fit(X, labels)
        hedgerow.save(model, "m")
        assert run("evaluate", "m", "n.csv", "-t", "sold", "--json").json["accuracy"] == model.score(
            X, labels
        )
    assert "--target" in run("evaluate", "m", "n.csv").err


def test_libsvm_text_needs_no_target(run, frame):
    Path("t.svm").write_text("".join(f"{'+1' if size > 0 else '-1'} 2:{size} 5:1\n" for size in frame.Size))
    assert run("fit", "t.svm", "-o", "m", "--json", *QUICK).json["top_features"][0]["feature"] == "x2"
    assert run("evaluate", "m", "t.svm", "--json").json["accuracy"] > 0.97
    assert set(run("predict", "m", "t.svm").out.split()) == {"prediction", "1", "-1"}


def test_users_text_stays_text(run, frame):
    frame.assign(sold=frame.sold.map({"yes": "=1+1", "no": "[bold]\x1b[2Jno"})).to_csv("t.csv", index=False)
    shown = run("fit", "t.csv", "-t", "sold", "-o", "m", *QUICK).out
    assert "[bold]\\x1b[2Jno" in shown
    assert "\x1b" not in shown
    rows = csv.DictReader(io.StringIO(run("predict", "m", "t.csv").out))
    assert {row["prediction"] for row in rows} == {"'=1+1", "[bold]\x1b[2Jno"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "absent.csv", "-t", "y"], "absent.csv: No such file"),
        (["fit", "t.csv"], "--target"),
        (["fit", "t.csv", "-t", "solt"], "Did you mean 'sold'"),
        (["fit", "t.csv", "-t", "sold", "--nu", "0.1"], "--nu does not apply"),
        (["fit", "t.csv", "-t", "sold", "--learning-rate", "-1"], "learning_rate"),
        (["fit", "t.csv", "-t", "sold", "--encoding", "klingon"], "--encoding"),
        (["fit", "t.csv", "-t", "sold", "-o", "no/m"], "no folder"),
        (["fit", "t.csv", "-t", "Size", "--model", "margin"], "needs classes"),
        (["fit", "t.csv", "-t", "town", "--task", "regression"], "must hold numbers"),
        (["predict", "t.csv", "t.csv"], "not a Hedgerow model"),
    ],
)
def test_a_fault_in_the_input_exits_2_with_one_message(run, frame, arguments, message):
    outcome = run(*arguments)
    errors = [line for line in outcome.err.splitlines() if line.startswith("Error: ")]
    assert (outcome.status, outcome.out, len(errors)) == (2, "", 1)
    assert message in errors[0]


def test_a_target_of_ids_or_of_one_class_is_refused_by_name(run):
    Path("ids.csv").write_text("x,y,z\n" + "".join(f"{row % 7},u{row},a\n" for row in range(5000)))
    assert "'y' has 5,000 different labels" in run("fit", "ids.csv", "-t", "y").err
    assert "'z' has only one class" in run("fit", "ids.csv", "-t", "z").err
