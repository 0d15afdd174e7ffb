import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import hedgerow
from hedgerow import SVDD, AdaBoostClassifier, InputError, to_onnx
from hedgerow.io.onnx_export import ball, graph, trees


def table(rows, classes=2, seed=0):
    """Numbers with gaps, a date, a flag, and categories of few and of many levels."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "colour": rng.choice(np.array([*"abcdefgh", "東", None], object), rows),
            "label": 1e9 + rng.integers(0, 50, rows),  # Apart only in float64, and named as an output is.
            "day": np.datetime64("2024-01-01") + rng.integers(0, 99, rows).astype("m8[D]"),
            "flag": rng.random(rows) < 0.5,
            "town": [f"t{code}" for code in rng.integers(0, 400, rows)],
        }
    )
    signal = X["size"].fillna(2) + 2 * X.colour.isin(["a", "d", "東"]) + (X.label - 1e9) / 25 + X.flag
    signal += X.day.dt.month / 2 + X.town.str[1:].astype(int) % 2 * 2 + rng.normal(size=rows) / 2
    return X, np.array(list("wxyz"))[pd.qcut(signal, classes, labels=False)]


def strangers(classes=2):
    X = table(300, classes, seed=1)[0]
    X.loc[::7, "colour"], X.loc[::5, "town"], X.loc[::11, "label"] = "new", "elsewhere", np.nan
    return X


def feeds(exported, X):
    if isinstance(X, np.ndarray):
        return {"X": X}
    days = {name: (X[name] - pd.Timestamp(0)) / pd.Timedelta(days=1) for name in X.select_dtypes("datetime")}
    X = X.assign(**days)
    return {
        item.name: (
            X[[name]].fillna("").to_numpy(object)
            if item.type.tensor_type.elem_type == onnx.TensorProto.STRING
            else X[[name]].to_numpy(float)
        )
        for item, name in zip(exported.graph.input, X, strict=True)
    }


def session(exported):
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def run(model, X, **options):
    exported = to_onnx(model, **options)
    return session(exported).run(None, feeds(exported, X))


def assert_classifies_alike(model, X, **options):
    labels, shares = run(model, X, **options)
    assert labels.tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(shares, model.predict_proba(X), atol=1e-12)


def assert_detects_alike(model, X):
    labels, scores, p_values = run(model, X)
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_allclose(scores, model.decision_function(X), rtol=1e-9, atol=1e-9)
    np.testing.assert_array_equal(p_values, model.p_values(X))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("algorithm", ["samme", "gentle"])
def test_classifiers_agree_on_gaps_dates_and_unseen_levels(algorithm, classes, monkeypatch):
    monkeypatch.setattr(trees, "PANEL", 40)  # Several groups of trees.
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=25, max_depth=5, max_features=None)
    model.fit(*table(2000, classes))
    assert (model.feature_importances_ > 0).all()
    assert_classifies_alike(model, strangers())


def test_the_graph_means_the_same_to_the_reference_runtime():
    model, X = AdaBoostClassifier(n_estimators=5, max_depth=3).fit(*table(500)), strangers()[:20]
    exported = to_onnx(model)
    shares = ReferenceEvaluator(exported).run(None, feeds(exported, X))[1]
    np.testing.assert_allclose(shares, model.predict_proba(X), atol=1e-6)


def test_a_value_on_a_threshold_goes_the_same_way():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2)).fit(X, X[:, 0] * X[:, 2] > 0)
    cuts = model.vote_.forest.threshold[~model.vote_.forest.is_leaf]
    cuts = np.concatenate([cuts, np.nextafter(cuts, 9), [np.nan]])
    assert_classifies_alike(model, rng.choice(cuts, (2000, 3)))
    assert_classifies_alike(model, rng.choice(cuts, (2000, 3)).astype(np.float32), dtype="float32")


@pytest.mark.parametrize("labels", [[3, 7], [1.0, 2.0], [False, True], ["é", "<b>"]], ids=str)
def test_labels_keep_their_type(labels):
    X = np.arange(40.0)[:, None]
    assert_classifies_alike(AdaBoostClassifier(n_estimators=2).fit(X, np.repeat(labels, 20)), X)


@pytest.mark.filterwarnings("ignore:Boosting could not start")
@pytest.mark.parametrize("algorithm", ["samme", "gentle"])
@pytest.mark.parametrize("y", [[0, 1] * 15, [0, 1, 1] * 10, [0, 1, 2, 2, 2] * 6])
def test_a_model_with_no_split_predicts_its_prior(y, algorithm):
    X = np.ones((30, 2))
    assert_classifies_alike(AdaBoostClassifier(algorithm=algorithm, n_estimators=3).fit(X, y), X)


def test_inputs_are_named_as_the_columns_and_the_file_describes_itself(tmp_path):
    X, y = table(300)
    X = X[["size", "label"]].assign(**{"": 1.0})
    model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    assert [item.name for item in to_onnx(model).graph.input] == ["X"]
    to_onnx(model, tmp_path / "m.onnx", by_column=True)
    opened = session(onnx.load(tmp_path / "m.onnx"))
    assert [item.name for item in opened.get_inputs()] == ["size", "label", "_"]
    assert [item.name for item in opened.get_outputs()] == ["label_", "probabilities"]
    notes = opened.get_modelmeta().custom_metadata_map
    assert (json.loads(notes["columns"]), json.loads(notes["classes"])) == (list(X), ["w", "x"])
    assert_classifies_alike(model, X, by_column=True)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "poly"])
def test_detectors_agree_on_gaps_unseen_levels_and_far_rows(kernel, monkeypatch):
    monkeypatch.setattr(ball, "PANEL", 16)  # Several panels, the last of them padded.
    training, X = table(400)[0], strangers()
    model = SVDD(kernel=kernel, nu=0.1).fit(training)
    X.loc[:2, "size"] = [1e3, -1e30, 1e200]
    assert_detects_alike(model, pd.concat([X, training]))


def test_a_narrow_kernel_far_from_the_origin_keeps_its_digits():
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[100:] += 1e7
    assert_detects_alike(SVDD(gamma=0.5, standardize=False).fit(X), X + 0.01)


def test_repeated_rows_on_the_boundary_stay_inliers():
    X = np.random.default_rng(0).integers(0, 3, (500, 3)).astype(float)
    for rows in (X, np.ones((10, 3))):
        assert_detects_alike(SVDD(nu=0.2).fit(rows), X)


def test_sparse_fits_and_blank_columns_export():
    X = sparse.random_array((120, 400), density=0.02, rng=0, format="csr")
    assert_detects_alike(SVDD().fit(X[:100]), X[100:].toarray())
    X = table(100)[0][["size"]].assign(blank=pd.Series([None] * 100, dtype=object))
    assert_detects_alike(SVDD().fit(X), X)


def test_pythons_missing_values_are_missing_levels():
    X = table(300)[0][["colour"]]
    model = SVDD().fit(X)
    cells = np.array([[None], [np.nan], [pd.NA], [""], ["new"]], object)
    scores = session(to_onnx(model)).run(["scores"], {"colour": cells})[0]
    expected = model.decision_function(pd.DataFrame({"colour": [None] * 4 + ["new"]}))
    np.testing.assert_allclose(scores, expected, atol=1e-9)


def test_no_rows_give_no_rows():
    X = np.random.default_rng(0).normal(size=(60, 2))
    gentle = AdaBoostClassifier(algorithm="gentle", n_estimators=3)
    for model in (gentle.fit(X, np.arange(60) % 3), SVDD().fit(X), SVDD(kernel="poly").fit(X)):
        assert all(len(output) == 0 for output in run(model, X[:0]))


def test_what_cannot_be_exported_is_refused_by_name(monkeypatch):
    X, y = np.eye(8), np.arange(8) % 2
    for model, options, cause in [
        (AdaBoostClassifier(GaussianNB(), n_estimators=2).fit(X, y), {}, "GaussianNB.*pickle"),
        (SVDD(kernel="precomputed").fit(X), {}, "precomputed"),
        (hedgerow.LowRankImputer(), {}, "not a LowRankImputer"),
        (SVDD().fit(X), {"dtype": "int8"}, "dtype"),
        (SVDD().fit(table(50)[0]), {"by_column": False}, "'colour', 'town'"),
    ]:
        with pytest.raises(InputError, match=cause):
            to_onnx(model, **options)
    with pytest.raises(NotFittedError):
        to_onnx(AdaBoostClassifier())
    monkeypatch.setattr(graph, "MOST_BYTES", 300)
    with pytest.raises(InputError, match="2 GB"):
        to_onnx(SVDD().fit(X))


def test_without_onnx_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, graph.__name__)
    with pytest.raises(ImportError, match=r"hedgerow\[onnx\]"):
        to_onnx(SVDD())


def test_a_regressor_and_a_margin_vote_with_gaps():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 5))
    y = X[:, 0] * X[:, 1] + X[:, 2]
    X[rng.random(X.shape) < 0.1] = np.nan
    regressor = hedgerow.AdaBoostRegressor(n_estimators=30).fit(X, y)
    margin = hedgerow.MarginBoostClassifier().fit(X, np.digitize(y, [-0.5, 0.5]))
    for model, expected in (regressor, regressor.predict(X)), (margin, margin.predict_proba(X)):
        session = onnxruntime.InferenceSession(hedgerow.to_onnx(model).SerializeToString())
        np.testing.assert_allclose(session.run(None, {"X": X})[-1], expected, atol=1e-5)
