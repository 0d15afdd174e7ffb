import numpy as np
import pytest

from hedgerow.trees.binning import learn_bins
from hedgerow.trees.keys import make_quantizer, write_keys


def keys_of(column, weights=None):
    X = np.asarray(column)[:, None]
    bins = learn_bins(X, np.zeros(1, np.int64), np.zeros(len(X), np.uint16), weights, 1)
    return write_keys(bins.quantizer, X, slice(0, len(X)), np.empty(X.shape, np.uint8)).keys


@pytest.mark.parametrize("count", [0, 1, 15, 16, 17, 254, 255, 256, 257, 1000])
def test_keys_equal_a_binary_search(count):
    rng = np.random.default_rng(count)
    edges = np.sort(rng.normal(size=count))
    values = np.concatenate([edges, np.nextafter(edges, 9), rng.normal(size=300), [-1e308, 1e308, np.nan]])
    none = np.zeros(0, np.uint8)
    quantizer = make_quantizer(np.arange(1), edges, np.array([count]), np.zeros(2, np.int64), none)
    out = np.empty((len(values), 1), np.uint16)
    keys = write_keys(quantizer, values[:, None], slice(0, len(values)), out).keys
    assert (keys == np.where(np.isnan(values), 0, edges.searchsorted(values) + 1)).all()


def test_few_values_get_a_bin_each_however_close_or_large():
    values = [-1.7e308, -1.0, 0.0, 5e-324, 1.0, np.nextafter(1.0, 2), 1.6e308, 1.7e308]
    assert keys_of([*values, np.nan]).tolist() == [*range(1, 9), 0]


def test_bins_hold_about_equal_weight():
    rng = np.random.default_rng(0)
    column = rng.lognormal(size=20_000)
    weights = 1 + 4.0 * (column > 2)
    mass = np.bincount(keys_of(column, weights), weights)[1:]
    assert len(mass) == 255
    assert mass.max() < 1.1 * mass.mean()


def test_a_common_value_leaves_the_other_bins_to_the_rest():
    column = np.append(np.zeros(50_000), np.random.default_rng(0).random(2000))
    keys = keys_of(column)
    assert keys[50_000:].min() > keys[0]
    assert len(np.unique(keys)) > 245
