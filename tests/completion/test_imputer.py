import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

import hedgerow
from hedgerow import InputError, LowRankImputer, MatrixCompleter


def make_table(rows=100, columns=12, noise=0.1):
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((rows, 2)) @ rng.standard_normal((2, columns))
    truth += noise * rng.standard_normal(truth.shape)
    return np.where(rng.random(truth.shape) < 0.2, np.nan, truth), truth


def error(filled, table, truth):
    return np.sqrt(np.mean((filled - truth)[np.isnan(table)] ** 2))


def test_scikit_learns_checks():
    check_estimator(LowRankImputer(), on_skip=None)


def test_new_rows_are_filled_whatever_their_batch():
    table, truth = make_table()
    imputer = LowRankImputer(clip=False).fit(table[:80])
    filled = imputer.transform(table[80:])
    assert error(filled, table[80:], truth[80:]) < 0.2
    np.testing.assert_array_equal(np.vstack([imputer.transform(row[None]) for row in table[80:]]), filled)
    np.testing.assert_allclose(imputer.transform(np.full((1, 12), np.nan))[0], np.nanmean(table[:80], axis=0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_observed_cells_and_the_input_are_untouched(dtype):
    table = make_table()[0].astype(dtype)
    before = table.copy()
    filled = LowRankImputer().fit_transform(table)
    assert filled.dtype == dtype
    assert (filled >= np.nanmin(table, axis=0)).all()
    np.testing.assert_array_equal(table, before)
    np.testing.assert_array_equal(filled[~np.isnan(table)], table[~np.isnan(table)])


def test_the_units_of_columns_do_not_matter():
    table, units = make_table()[0], 10.0 ** np.linspace(-200, 200, 12)
    moved = LowRankImputer().fit_transform((table + 1000) * units) / units - 1000
    np.testing.assert_allclose(moved, LowRankImputer().fit_transform(table), atol=1e-3)


def test_a_given_penalty_fills_with_the_nuclear_norm_solution():
    table = make_table()[0]
    table[(~np.isnan(table)).cumsum(axis=0) > 60] = np.nan  # Equal counts, so that no column is weighted.
    table = table[~np.isnan(table).all(axis=1)]
    standard = (table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0)
    options = {"penalty": 2, "tol": 1e-7, "clip": False}
    completer = MatrixCompleter(weighting=0, biases=False, **options).fit(standard)
    filled = LowRankImputer(**options).fit_transform(standard)
    np.testing.assert_allclose(
        filled[np.isnan(table)], completer.predict(np.argwhere(np.isnan(table))), atol=1e-4
    )


def test_a_long_table_is_sampled_without_losing_a_rare_column():
    table, truth = make_table(120_000, 6)
    table[60:, 5] = np.nan
    imputer = LowRankImputer().fit(table)
    assert "sampled rows" in imputer.certificate_.scope
    assert (
        error(imputer.transform(table[:5000])[:, 5], table[:5000, 5], truth[:5000, 5])
        < 0.5 * truth[:, 5].std()
    )


@pytest.fixture
def frame():
    frame = pd.DataFrame(make_table()[0][:, :4], np.arange(100)[::-1] * 2, list("abcd")).astype({"b": "f4"})
    counts = pd.array([None, *range(99)], "Int64")
    return frame.assign(name=["x", None] * 50, key=2**60 + np.arange(100), count=counts, flag=True)


def test_a_pandas_frame_keeps_its_labels_and_other_columns(frame):
    imputer = LowRankImputer().fit(frame)
    filled = imputer.transform(frame)
    assert not filled.drop(columns="name").isna().any(axis=None)
    pd.testing.assert_frame_equal(
        filled.mask(frame.isna()).astype({"count": "Int64"}), frame, check_exact=True
    )
    shuffled = frame.iloc[:, ::-1].assign(extra=1)
    pd.testing.assert_frame_equal(imputer.set_output(transform="pandas").transform(shuffled), filled)
    numbers = frame[["a", "c"]]
    pd.testing.assert_frame_equal(LowRankImputer().fit_transform(numbers).mask(numbers.isna()), numbers)


def test_polars_arrow_and_object_arrays_match_pandas(frame):
    expected = LowRankImputer().fit_transform(frame).reset_index(drop=True)
    polars = pl.from_pandas(frame)
    for X in (polars, polars.to_arrow()):
        filled = LowRankImputer().fit_transform(X)
        assert type(filled) is type(X)
        pd.testing.assert_frame_equal(filled.to_pandas(), expected)
    objects = LowRankImputer().fit_transform(frame.to_numpy(na_value=None))
    np.testing.assert_allclose(objects[:, 0].astype(float), expected["a"])
    assert objects[1, 4:6].tolist() == [None, 2**60 + 1]


def test_empty_and_constant_columns_have_a_stated_fill():
    table = make_table()[0]
    table[:, 0], table[:, 1] = np.nan, table[:, 1] * 0 + 7
    with pytest.warns(UserWarning, match="filled with 0: 'x0'"):
        filled = LowRankImputer().fit_transform(table)
    assert (filled[:, :2] == [0, 7]).all()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.full((3, 2), np.nan), "no observed number"),
        (np.zeros((0, 2)), "no rows"),
        ([[1, np.inf]], "infinity"),
        (sparse.eye_array(3), "use MatrixCompleter"),
    ],
)
def test_bad_input_is_named(X, message):
    with pytest.raises(InputError, match=message):
        LowRankImputer().fit(X)


def test_a_file_keeps_the_model_and_none_of_the_text(frame, tmp_path):
    frame = frame.assign(name="a private remark")
    imputer = LowRankImputer().fit(frame)
    hedgerow.save(imputer, tmp_path / "model")
    loaded = hedgerow.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.transform(frame), imputer.transform(frame), check_exact=True)
    assert (loaded.certificate_, loaded.rank_) == (imputer.certificate_, imputer.rank_)
    assert b"private remark" not in (tmp_path / "model").read_bytes()
