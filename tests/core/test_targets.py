import numpy as np
import pandas as pd
import polars as pl
import pytest

from hedgerow import InputError
from hedgerow.core.targets import check_numbers, check_weights, encode_labels, match_labels


@pytest.mark.parametrize(
    "y",
    [
        np.array([5, -100, 100, 5], np.int8),
        np.array([2**63, 1, 2**63], np.uint64),
        np.array([1.0, -1.0, 1.0], np.float32),
        np.array([True, False, True]),
        np.array(["no", "yes", "no"]),
        pd.Series(["b", "a", "b"], index=[7, 8, 9]),
        pd.Series(pd.Categorical(["b", "a", "b"], ["z", "b", "a"])),
        pd.Series([10, 9, 10], dtype="category"),
        pd.Series([3, 1, 2], dtype="Int64"),
        pl.Series(["b", "a", "b"], dtype=pl.Categorical),
        np.random.default_rng(0).integers(0, 50, 100_000) * 3,
    ],
)
def test_labels_equal_a_sort(y):
    classes, codes = encode_labels(y, len(y))
    expected, inverse = np.unique(np.asarray(y), return_inverse=True)
    assert (classes.tolist(), codes.tolist(), codes.dtype) == (expected.tolist(), inverse.tolist(), np.int32)
    if isinstance(y, np.ndarray):
        assert classes.dtype == y.dtype
        assert not np.shares_memory(codes, y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", None, "b"], "missing value .* row 1"),
        (["a", "b", np.nan], "missing value .* row 2"),
        ([0, 1, np.inf], "infinity in row 2"),
        (["a", "a", "a"], "only one class, 'a'"),
        ([0.5, 1, 2], "continuous"),
        ([0, 1], "X has 3 rows, but y has 2"),
        (np.eye(3), "1d array"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(InputError, match=message):
        encode_labels(y, 3)


def test_too_many_classes():
    with pytest.raises(InputError, match="5,000 different labels"):
        encode_labels(np.arange(5000).astype(str), 5000)


def test_labels_are_matched_to_fitted_classes():
    assert match_labels([7.0, 7.0, 1.0], np.array([1, 4, 7]), 3).tolist() == [2, 2, 0]
    with pytest.raises(InputError, match="not fitted on: 'c'"):
        match_labels(["a", "c"], np.array(["a", "b"]), 2)


def test_numbers_and_weights():
    assert check_numbers(pl.Series([1, 2]), 2).dtype == np.float64
    assert check_weights(None, 2) is None
    assert check_weights(3, 2).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2], r"negative \(-2\) in row 1"),
        ([np.nan, 1], "missing value"),
        ([0, 0], "zero in every row"),
        ([1], "X has 2 rows"),
        (["a", "b"], "must hold numbers"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(InputError, match=message):
        check_weights(weights, 2)
