"""AdaBoost on a cluster gives the model that one process does."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import hedgerow
import hedgerow.dask
from hedgerow import InputError

pytestmark = pytest.mark.usefixtures("client")
TEXTBOOK = {"estimator": DecisionTreeClassifier(max_depth=3), "n_estimators": 8}


def assert_same_model(spread, local, X):
    np.testing.assert_array_equal(spread.estimator_weights_, local.estimator_weights_)
    for name in ("feature", "left", "threshold", "majority", "subsets", "level_keys"):
        np.testing.assert_array_equal(getattr(spread.vote_.forest, name), getattr(local.vote_.forest, name))
    np.testing.assert_array_equal(spread.predict(X), local.predict(X))
    np.testing.assert_allclose(spread.predict_proba(X), local.predict_proba(X), atol=1e-9)


def fit_both(parameters, X, y, spread_X, spread_y, weights=None, spread_weights=None):
    spread = hedgerow.dask.AdaBoostClassifier(**parameters).fit(spread_X, spread_y, spread_weights)
    assert_same_model(spread, hedgerow.AdaBoostClassifier(**parameters).fit(X, y, weights), X)
    return spread


@pytest.mark.parametrize("chunks", [(3000,), (1000, 1000, 1000), (0, 1, 1700, 0, 1299, 0)])
def test_the_textbook_run_is_the_same_for_any_partitions(rows, chunks):
    X, y = rows
    order = y.argsort()  # So that partitions lack classes.
    X, y = X[order], y[order]
    fit_both(TEXTBOOK, X, y, da.from_array(X, (chunks, 4)), da.from_array(y, (chunks,)))


def test_weights_and_labels_may_be_chunked_otherwise_or_lie_in_memory(rows):
    X, y = rows
    weights = np.random.default_rng(1).exponential(size=len(y)) * (np.arange(len(y)) > 900)
    parameters = {**TEXTBOOK, "class_weight": {0: 2.0, 1: 0.5}}
    fit_both(parameters, X, y, da.from_array(X, (700, -1)), da.from_array(y, 1100), weights, weights)


def test_a_table_larger_than_the_sample_gets_the_same_bins():
    rng = np.random.default_rng(2)
    X = np.column_stack([rng.normal(size=130_000), rng.geometric(0.3, 130_000)])
    y = X[:, 0] + rng.normal(size=len(X)) > X[:, 1] / 3
    parameters = {**TEXTBOOK, "n_estimators": 3}
    fit_both(parameters, X, y, da.from_array(X, (50_000, -1)), da.from_array(y, 50_000))


def test_the_defaults_give_the_same_model_on_a_frame_whose_partitions_lack_levels():
    rng = np.random.default_rng(3)
    town, colour = rng.integers(400, size=2000), np.sort(rng.integers(5, size=2000))
    frame = pd.DataFrame(
        {"town": town.astype(str), "colour": colour.astype(str), "size": rng.normal(size=2000)}
    )
    frame.loc[:600, "town"] = None
    frame["y"] = np.where(town % 2 + colour % 2 + frame["size"] > 1, "yes", "no")
    spread, columns = dd.from_pandas(frame, npartitions=4), ["town", "colour", "size"]
    model = fit_both({"n_estimators": 12}, frame[columns], frame["y"], spread[columns], spread["y"])
    assert model.feature_names_in_.tolist() == columns
    np.testing.assert_array_equal(model.predict(spread[columns]).compute(), model.predict(frame))
    assert model.score(spread[columns], spread["y"]) == pytest.approx(model.score(frame, frame["y"]))


def test_a_validation_set_stops_the_fit_as_it_does_locally(rows):
    X, y = rows
    held = {"X_val": X[2000:], "y_val": y[2000:]}
    local = hedgerow.AdaBoostClassifier(**TEXTBOOK).fit(X[:2000], y[:2000], **held)
    held = {name: da.from_array(array) for name, array in held.items()}
    spread = hedgerow.dask.AdaBoostClassifier(**TEXTBOOK).fit(da.from_array(X[:2000], 900), y[:2000], **held)
    assert_same_model(spread, local, X)


def test_the_result_is_the_ordinary_model_and_the_workers_are_left_empty(client, rows, tmp_path):
    X, y = rows
    spread_X = da.from_array(X, ((2000, 0, 1000), -1))
    model = hedgerow.dask.AdaBoostClassifier(**TEXTBOOK).fit(spread_X, y)
    hedgerow.save(model, tmp_path / "model")
    for copy in (hedgerow.load(tmp_path / "model"), pickle.loads(pickle.dumps(model.to_local()))):
        assert type(copy) is hedgerow.AdaBoostClassifier
        assert_same_model(copy, model, X)
    for method in (model.predict_proba, model.decision_function):
        np.testing.assert_array_equal(method(spread_X).compute(), method(X))
    assert not any(client.run(lambda dask_worker: len(dask_worker.state.actors)).values())


def test_bad_input_is_named(rows):
    X, y = rows
    spread_X, model = da.from_array(X, (1000, -1)), hedgerow.dask.AdaBoostClassifier(**TEXTBOOK)
    infinite = X.copy()
    infinite[1005, 2] = np.inf
    for arguments, message in [
        ((X, y), "must be a Dask array or frame"),
        ((spread_X, y[:-1]), "X has 3,000 rows, but y has 2,999"),
        ((spread_X, np.zeros(3000)), "only one class"),
        ((spread_X, None), "requires y"),
        ((spread_X[:0], y[:0]), "no rows"),
        ((spread_X, y, np.zeros(3000)), "zero in every row"),
        ((da.from_array(infinite, (1000, -1)), y), "partition 1: Column 'x2' holds infinity in row 5"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(*arguments)
    with pytest.raises(InputError, match="all its rows in one process"):
        hedgerow.dask.AdaBoostClassifier(LogisticRegression()).fit(spread_X, y)
