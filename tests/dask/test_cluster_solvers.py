"""The other solvers on a cluster agree with one process, within their certificates."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import hedgerow
import hedgerow.dask
from hedgerow import InputError

pytestmark = pytest.mark.usefixtures("client")
UNEVEN = (0, 1, 1700, 0, 1299)


def overlap(one, other):
    return one.converged and other.converged and max(one.lower, other.lower) <= min(one.upper, other.upper)


@pytest.mark.parametrize("options", [{}, {"nu": 0.8}, {"nu": 0.9, "max_depth": 2, "tol": 0.05}])
def test_margin_boosting_gives_the_same_vote(rows, options):
    X, y = rows if options else (np.sign(rows[0][:, :3]), rows[1] > 0)
    spread = hedgerow.dask.MarginBoostClassifier(**options).fit(da.from_array(X, (UNEVEN, -1)), y)
    local = hedgerow.MarginBoostClassifier(**options).fit(X, y)
    assert spread.certificate_ == local.certificate_
    np.testing.assert_array_equal(spread.row_weights_, local.row_weights_)
    np.testing.assert_allclose(spread.predict_proba(X), local.predict_proba(X), atol=1e-6)


def test_the_ball_is_the_same(rows):
    X = np.nan_to_num(rows[0])
    spread, local = hedgerow.dask.enclosing_ball(da.from_array(X, (UNEVEN, 2))), hedgerow.enclosing_ball(X)
    assert overlap(spread.certificate, local.certificate)
    np.testing.assert_array_equal(spread.support, local.support)
    with pytest.raises(InputError, match="NaN"):
        hedgerow.dask.enclosing_ball(da.from_array(rows[0], (UNEVEN, -1)))


def test_svdd_agrees_on_a_frame_whose_partitions_lack_levels(rows):
    frame = pd.DataFrame(rows[0], columns=list("abcdef")).assign(kind=np.sort(rows[1]).astype(str))
    lazy = dd.from_pandas(frame, npartitions=4)
    spread, local = hedgerow.dask.SVDD(gamma=0.1).fit(lazy), hedgerow.SVDD(gamma=0.1).fit(frame)
    assert overlap(spread.certificate_, local.certificate_)
    np.testing.assert_allclose(spread.score_samples(lazy).compute(), local.score_samples(frame), atol=1e-3)
    default = hedgerow.dask.SVDD().fit(da.from_array(rows[0][:2000], ((0, 1, 1999), -1)))
    assert np.mean(default.predict(rows[0][2000:]) < 0) == pytest.approx(0.05, abs=0.025)


@pytest.mark.parametrize("method", ["auto", "pdhg"])
def test_a_game_has_the_same_value_and_keeps_its_labels(method):
    payoff = np.random.default_rng(0).random((90, 70))
    spread = hedgerow.dask.solve_game(da.from_array(payoff, ((0, 1, 50, 39), 30)), tol=1e-4, method=method)
    assert overlap(spread.certificate, hedgerow.solve_game(payoff).certificate)
    assert hedgerow.exploitability(payoff, spread.row_strategy, spread.column_strategy) <= 1e-4
    frame = pd.DataFrame([[5.0, 1], [2, 4]], ["down", "up"], ["left", "right"])
    solution = hedgerow.dask.solve_game(dd.from_pandas(frame, npartitions=2))
    assert dict(solution.row_support) == pytest.approx({"down": 1 / 3, "up": 2 / 3})


def test_completion_agrees_with_text_ids(tmp_path):
    rng = np.random.default_rng(0)
    users, items = np.sort(rng.integers(150, size=6000)), rng.integers(80, size=6000)
    truth = rng.normal(size=(150, 3)) @ rng.normal(size=(3, 80))
    frame = pd.DataFrame(
        {"user": users.astype(str), "item": items, "y": truth[users, items] + rng.normal(size=6000)}
    )
    lazy, pairs = dd.from_pandas(frame, npartitions=3), ["user", "item"]
    options = {"penalty": 12.0, "tol": 1e-4}
    spread = hedgerow.dask.MatrixCompleter(**options).fit(lazy[pairs], lazy.y)
    local = hedgerow.MatrixCompleter(**options).fit(frame[pairs], frame.y)
    assert overlap(spread.certificate_, local.certificate_)
    np.testing.assert_allclose(spread.predict(lazy[pairs]).compute(), local.predict(frame[pairs]), atol=0.02)
    hedgerow.save(spread, tmp_path / "model")
    best = hedgerow.load(tmp_path / "model").recommend("7").items
    assert not set(best) & set(items[users == 7])
