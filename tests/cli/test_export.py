import csv
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import hedgerow


@pytest.fixture
def saved(run):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"=size": rng.normal(size=200), "kind": rng.choice(["=1+1", "b"], 200)})
    model = hedgerow.AdaBoostClassifier(n_estimators=20, max_depth=1, max_features=None)
    hedgerow.save(model.fit(X, X["=size"] + (X.kind == "b") > 0.5), "model")
    return model, X


def test_export_writes_onnx_and_lists_what_it_takes(run, saved):
    model, X = saved
    result = run("export", "model", "-o", "model.onnx", "--float32", "--json").json
    assert result["inputs"] == [
        {"name": "=size", "type": "float", "shape": ["N", 1]},
        {"name": "kind", "type": "string", "shape": ["N", 1]},
    ]
    feeds = {"=size": X[["=size"]].to_numpy(np.float32), "kind": X[["kind"]].to_numpy(object)}
    shares = onnxruntime.InferenceSession("model.onnx").run(["probabilities"], feeds)[0]
    np.testing.assert_allclose(shares, model.predict_proba(X), atol=1e-12)


def test_a_score_table_goes_to_a_file_or_the_screen_with_no_live_formula(run, saved):
    assert run("export", "model", "-o", "points.csv").status == 0
    text = Path("points.csv").read_text()
    assert run("export", "model", "--table").out == text
    cells = {cell for row in csv.reader(text.splitlines()) for cell in row}
    assert {"'=size", "'=1+1", "base"} <= cells


def test_a_refusal_leaves_the_old_file(run, saved):
    hedgerow.save(hedgerow.SVDD(kernel="precomputed").fit(np.eye(5)), "gram")
    Path("old.onnx").write_text("old")
    for arguments, cause in [
        (["gram", "-o", "old.onnx"], "precomputed"),
        (["gram", "--table"], "stumps"),
        (["model"], "-o MODEL.onnx"),
        (["model", "-o", "model"], "is an input"),
        (["model", "--table", "--float32"], "apply to ONNX"),
    ]:
        outcome = run("export", *arguments)
        assert outcome.status == 2 and cause in outcome.err
    assert Path("old.onnx").read_text() == "old"
