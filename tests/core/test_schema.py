import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.estimator_checks import check_estimator

from hedgerow import InputError
from hedgerow.core.schema import Column, Schema, encode_columns, learn_columns
from hedgerow.core.targets import check_weights, encode_labels

NAN = np.nan
TOWNS = ["Oslo", None, "Bern", "Århus", "Bern"]
ORDER = ["Århus", "unused", "Oslo", "Bern"]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"town": TOWNS}),
        pd.DataFrame({"town": TOWNS}, dtype=object),
        pd.DataFrame({"town": TOWNS}, dtype="string[python]"),
        pd.DataFrame({"town": pd.Categorical(TOWNS, ORDER)}),
        pl.DataFrame({"town": TOWNS}),
        pl.DataFrame({"town": TOWNS}, {"town": pl.Categorical}),
        pl.DataFrame({"town": TOWNS}, {"town": pl.Enum(ORDER)}),
        pa.table({"town": pa.chunked_array([TOWNS[:2], TOWNS[2:]])}),
        pa.table(
            {"town": pa.chunked_array([pa.array(t).dictionary_encode() for t in (TOWNS[:2], TOWNS[2:])])}
        ),
        np.array(TOWNS, object)[:, None],
        [[town] for town in TOWNS],
    ],
)
def test_levels_do_not_depend_on_the_container(table):
    schema, matrix = Schema.learn_and_encode(table)
    assert schema.columns[0].levels == ("Bern", "Oslo", "Århus")
    assert matrix.dtype == np.float32
    assert_array_equal(matrix[:, 0], [1, NAN, 0, 2, 0])
    assert_array_equal(schema.encode(table), matrix)
    assert_array_equal(schema.encode(np.array([["Rome"], ["Oslo"]]))[:, 0], [-1, 1])


def mixed():
    return pd.DataFrame(
        {
            "size": [1.5, NAN, 3.0],
            "count": pd.array([1, None, 2**40], "Int64"),
            "town": ["b", "a", None],
            "day": pd.to_datetime(["1970-01-02 12:00", None, "1969-12-31 00:00"]),
            "ok": [True, False, True],
            "maybe": pd.array([True, None, False], "boolean"),
        }
    )


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_every_kind_whole_and_row_by_row(convert):
    schema = pickle.loads(pickle.dumps(Schema.learn(convert(mixed()))))
    kinds = ["number", "number", "category", "date", "boolean", "boolean"]
    assert [column.kind for column in schema.columns] == kinds
    assert schema.level_counts.tolist() == [0, 0, 2, 0, 0, 0]
    expected = np.array([[1.5, 1, 1, 1.5, 1, 1], [NAN, NAN, 0, NAN, 0, NAN], [3, 2**40, NAN, -1, 1, 0]])
    shuffled = mixed().iloc[:, ::-1].assign(extra="x")
    assert_array_equal(schema.encode(convert(shuffled)), expected)
    undated = Schema.learn(mixed().drop(columns="day"))
    for row in range(3):
        one = convert(shuffled.iloc[[row]])
        assert_array_equal(schema.encode(one), expected[[row]])
        assert_array_equal(undated.encode(one), np.delete(expected[[row]], 3, axis=1))


def test_an_instant_is_the_same_in_every_unit_and_zone():
    times = pd.Series(pd.to_datetime(np.random.default_rng(0).integers(0, 2e9, 500), unit="s"))
    forms = [times.dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")]
    forms += [times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), times.astype(object)]
    matrix = Schema.learn_and_encode(pd.concat(forms, axis=1))[1]
    assert (matrix == matrix[:, :1]).all()
    assert Schema.learn_and_encode(pl.DataFrame({"d": [dt.date(1970, 1, 3)]}))[1] == 2


def test_python_objects():
    rows = [[1, "a", Decimal("0.3"), dt.timedelta(hours=12), dt.time(6)], [2.5, "b", None, None, None]]
    assert_array_equal(Schema.learn_and_encode(rows)[1], [[1, 0, 0.3, 0.5, 0.25], [2.5, 1, NAN, NAN, NAN]])
    assert_array_equal(Schema.learn_and_encode(np.ma.masked_equal([[1, 9]], 9))[1], [[1, NAN]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_floats_are_not_copied(dtype, order):
    array = np.ones((50, 3), dtype, order)
    for table in (array, pd.DataFrame(array, columns=list("abc"), copy=False)):
        schema, matrix = Schema.learn_and_encode(table)
        assert np.shares_memory(matrix, array)
        assert np.shares_memory(schema.encode(table), array)
    assert schema.encode(array[::2]).flags.forc


def test_float32_only_where_exact():
    assert Schema.learn_and_encode(np.array([[2**24]]))[1].dtype == np.float32
    assert Schema.learn_and_encode(pl.DataFrame({"a": [2**24 + 1]}))[1].item() == 2**24 + 1


def test_sparse_becomes_canonical_and_leaves_the_input_alone():
    untidy = sparse.csr_matrix(([1, 2, 3], [2, 0, 2], [0, 3, 3]), shape=(2, 10**7))
    matrix = Schema.learn_and_encode(untidy)[1]
    assert (matrix.indices.tolist(), matrix.data.tolist(), matrix.dtype) == ([0, 2], [2, 4], np.float32)
    assert (untidy.indices.tolist(), untidy.dtype.kind) == ([2, 0, 2], "i")
    assert np.shares_memory(Schema.learn_and_encode(matrix)[1].data, matrix.data)


def test_numbers_match_levels_only_when_they_spell_them():
    schema = Schema.learn(pd.DataFrame({"code": pd.Categorical([10, 2])}))
    assert schema.columns == (Column("code", "category", ("10", "2")),)
    assert_array_equal(schema.encode(np.array([[2.0], [NAN], [7]]))[:, 0], [1, NAN, -1])
    with pytest.raises(InputError, match="'code' held categories"):
        Schema.learn(pd.DataFrame({"code": ["007", "2"]})).encode(pd.DataFrame({"code": [7]}))


def test_a_column_with_nothing_in_it_fits_any_kind():
    for nothing in (None, NAN):
        empty = pd.DataFrame(dict.fromkeys(mixed(), [nothing] * 2))
        assert np.isnan(Schema.learn(mixed()).encode(empty)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns=["town", "ok"]), "missing: 'town', 'ok'"),
        (lambda frame: frame.assign(size="big"), "'size' held numbers .* now holds categories"),
        (lambda frame: frame.assign(day=1.0), "'day' held dates"),
        (lambda frame: frame.assign(ok=2), "'ok' held booleans"),
        (lambda frame: frame.assign(size=[1, "?", 2]), "'size' mixes text, such as '\\?'"),
        (lambda frame: frame.assign(size=[[1], [2], [3]]), "Cannot use column 'size'"),
        (lambda frame: frame.assign(count=[1, 2, -np.inf]), "'count' holds infinity in row 2"),
        (lambda frame: pd.concat([frame, frame["ok"]], axis=1), "More than one column is named 'ok'"),
        (lambda frame: frame.iloc[:0], "no rows"),
    ],
)
def test_errors_name_the_column(change, message):
    with pytest.raises(InputError, match=message):
        Schema.learn(mixed()).encode(change(mixed()))


@pytest.mark.parametrize("convert", [np.ascontiguousarray, np.asfortranarray, sparse.csc_array])
def test_infinity_is_found_later_on_request(convert):
    array = np.ones((100_000, 4))
    array[90_000, 3] = np.inf
    schema, matrix = Schema.learn_and_encode(convert(array), check_finite=False)
    with pytest.raises(InputError, match="'x3' holds infinity in row 90000"):
        schema.refuse_infinite(matrix)


class NearestMean(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        matrix = self.dense(learn_columns(self, X))
        self.classes_, codes = encode_labels(y, len(matrix))
        weights = check_weights(sample_weight, len(matrix))
        shares = np.eye(len(self.classes_))[codes].T * (1 if weights is None else weights)
        self.means_ = shares @ matrix / np.maximum(shares.sum(axis=1, keepdims=True), 1e-9)
        return self

    def predict(self, X):
        distances = ((self.dense(encode_columns(self, X))[:, None] - self.means_) ** 2).sum(axis=2)
        return self.classes_[distances.argmin(axis=1)]

    def dense(self, matrix):
        return np.nan_to_num(matrix.toarray() if sparse.issparse(matrix) else matrix)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def test_an_estimator_on_these_helpers_passes_the_checks_of_scikit_learn():
    results = check_estimator(NearestMean(), on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_a_refit_on_an_array_forgets_the_names():
    model = NearestMean().fit(mixed(), [0, 1, 0])
    assert model.feature_names_in_.tolist() == list(mixed())
    assert not hasattr(model.fit(np.eye(3), [0, 1, 0]), "feature_names_in_")
