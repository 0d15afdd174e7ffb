import datetime as dt
import pickle
import random
import uuid
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import hedgerow
from hedgerow import Certificate, InputError, load, save
from hedgerow.core.schema import Schema, encode_columns, learn_columns
from hedgerow.core.state import require_array
from hedgerow.core.types import Array
from hedgerow.io.model_file import seal, unseal

TABLE = pd.DataFrame({"size": [1.0, 2.0], "town": ["b", "a"]})


@dataclass(frozen=True)
class Picks:
    features: Array
    scale: float
    last: int = field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "last", int(self.features[-1]))

    def check_state(self):
        require_array(self.features, "features", np.int32, (2,), low=0)


class Picker(BaseEstimator):
    saved_state: ClassVar = {
        "schema_": Schema,
        "picks_": Picks,
        "certificate_": Certificate | None,
        "extra_": Any,
    }

    def __init__(self, estimator=None, class_weight=None):
        self.estimator = estimator
        self.class_weight = class_weight

    def fit(self, X, extra=None):
        learn_columns(self, X)
        self.picks_ = Picks(np.array([1, 0], np.int32), np.float32(2))
        self.certificate_ = Certificate(-np.inf, np.float64(0.1), np.True_, "done", "all")
        self.extra_ = extra
        return self

    def predict(self, X):
        return encode_columns(self, X)[:, self.picks_.features] * self.picks_.scale

    def check_state(self):
        require_array(self.picks_.features, "features", np.int32, (2,), below=self.schema_.width)


@pytest.fixture(autouse=True)
def public_picker(monkeypatch):
    monkeypatch.setattr(hedgerow, "__all__", [*hedgerow.__all__, "Picker"])
    monkeypatch.setattr(hedgerow, "Picker", Picker, raising=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.hedgerow"


def test_a_model_comes_back_whole_and_saves_to_the_same_bytes(path):
    weights = {0: 1.5, "a": 2, np.int64(7): 3, None: 1}
    model = Picker(DecisionTreeClassifier(max_depth=3), weights).fit(TABLE)
    save(model, path)
    first, loaded = path.read_bytes(), load(path)
    assert_array_equal(loaded.predict(TABLE), model.predict(TABLE))
    assert (loaded.schema_, loaded.certificate_, loaded.picks_.last) == (model.schema_, model.certificate_, 0)
    assert (loaded.class_weight, loaded.estimator.max_depth) == (weights, 3)
    assert loaded.feature_names_in_.tolist() == ["size", "town"]
    save(loaded, path)
    assert path.read_bytes() == first


LABELS = [1, "1", 2.5, None, b"\xff", dt.date(2020, 1, 2), dt.datetime(2020, 1, 2, 3), Decimal("0.1"), (1, 2)]


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.arange(10, dtype=np.uint64)[::2],
        np.empty((0, 3), np.float32),
        np.array([True, False]),
        np.array(["é", "\udc80 long"]),
        np.array(["2020-01-02", "NaT"], "datetime64[ns]"),
        np.array([*LABELS, uuid.UUID(int=5), 2**70], object),
    ],
)
def test_arrays_keep_their_type_and_order(path, array):
    save(Picker().fit(TABLE, array), path)
    loaded = load(path).extra_
    assert_array_equal(loaded, array, strict=True)
    assert np.isfortran(loaded) == np.isfortran(array)
    assert loaded.flags.writeable
    assert loaded.flags.aligned


def test_sparse_matrices_and_random_states(path):
    save(Picker().fit(TABLE, [sparse.eye_array(3, format="csr"), np.random.RandomState(4)]), path)
    matrix, generator = load(path).extra_
    assert_array_equal(matrix.toarray(), np.eye(3))
    assert generator.rand() == np.random.RandomState(4).rand()


def test_foreign_objects_are_refused_by_name_and_the_old_file_stays(path):
    path.write_text("old")
    with pytest.raises(InputError, match=r"SVC.*pickle"):
        save(Picker(SVC()).fit(TABLE), path)
    with pytest.raises(InputError, match=r"DecisionTreeClassifier.*pickle"):
        save(Picker().fit(TABLE, DecisionTreeClassifier().fit([[0]], [0])), path)
    with pytest.raises(NotFittedError):
        save(Picker(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps([1])])
def test_other_files_are_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError, match="not a Hedgerow model file"):
        load(path)


def test_a_newer_format_says_to_upgrade(path):
    save(Picker().fit(TABLE), path)
    path.write_bytes(path.read_bytes().replace(b'format\\": 1', b'format\\": 2'))
    with pytest.raises(InputError, match=r"version 2.*Upgrade"):
        load(path)


def test_an_index_out_of_range_is_refused_despite_a_good_checksum(path):
    save(Picker().fit(TABLE), path)
    tree, tensors = unseal(path)
    path.write_bytes(seal(tree, {"0": tensors["0"] + 1}))
    with pytest.raises(InputError, match="features has a value of 2 or more"):
        load(path)


def test_every_cut_and_every_changed_byte_is_refused_or_harmless(path):
    save(Picker().fit(TABLE), path)
    good, rng = path.read_bytes(), random.Random(0)
    for at in range(len(good)):
        path.write_bytes(good[:at])
        with pytest.raises(InputError):
            load(path)
        path.write_bytes(good[:at] + bytes([good[at] ^ rng.randrange(1, 256)]) + good[at + 1 :])
        try:
            model = load(path)
        except InputError:
            continue
        save(model, path)
        assert path.read_bytes() == good
