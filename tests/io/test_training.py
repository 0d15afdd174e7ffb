"""Reading a file to train on, and then another as that one was read."""

from datetime import datetime

import pytest

from hedgerow import InputError
from hedgerow.core.schema import Schema
from hedgerow.io.matching import open_matched
from hedgerow.io.read_options import ReadOptions
from hedgerow.io.tables import open_table
from hedgerow.io.training import read_training


@pytest.fixture
def learn(tmp_path):
    def learn(text, target="y", options=None, **choices):
        (tmp_path / "train.csv").write_text(text)
        with open_table(tmp_path / "train.csv", options) as file:
            return read_training(file, target, **choices)

    return learn


@pytest.fixture
def match(tmp_path):
    def match(training, text, notes=True):
        (tmp_path / "new.csv").write_text(text)
        schema = Schema.learn(training.features)
        with open_matched(
            tmp_path / "new.csv", ReadOptions(), schema, training.notes if notes else None
        ) as file:
            ((features, _),) = file.batches(schema)
        return features.to_pydict() if hasattr(features, "to_pydict") else features.toarray().tolist()

    return match


def test_ids_and_free_text_are_left_out_with_a_notice(learn, caplog):
    rows = [f"{at + 1},{at * 37 % 101},note {at},,{1990 + at},{at % 3},{at % 2}" for at in range(40)]
    text = "n,UserId,comment,spare,year,store_id,y\n" + "\n".join(rows)
    training = learn(text)
    assert training.features.column_names == ["year", "store_id"]
    assert list(training.left_out) == ["n", "UserId", "comment", "spare"]
    assert "'comment' is left out" in caplog.text
    assert learn(text, keep=["N"], drop=["year"]).features.column_names == ["n", "store_id"]


@pytest.mark.parametrize(
    ("labels", "task", "values"),
    [
        (["yes", "no"], "classification", ["yes", "no"]),
        (["TRUE", "FALSE"], "classification", ["TRUE", "FALSE"]),
        (["1", "-1"], "classification", [1, -1]),
        (["01", "02"], "classification", ["01", "02"]),
        (["1.0", "2.0"], "classification", ["1.0", "2.0"]),
        (["1", "1.0", "0"], "classification", [1, 1, 0]),
        (["1.5", "2", "3"], "regression", [1.5, 2, 3]),
        ([str(at) for at in range(21)], "regression", list(range(21))),
    ],
)
def test_the_target_sets_the_task_and_labels_stay_as_typed(learn, labels, task, values):
    training = learn("x,y\n" + "\n".join(f"0.5,{label}" for label in labels))
    assert (training.task, training.target.to_pylist()) == (task, values)


def test_the_task_can_be_overruled(learn):
    assert learn("x,y\n1,1\n2,2\n", task="regression").target.to_pylist() == [1.0, 2.0]
    assert learn("x,y\n1,.5\n2,1.5\n3,2.5\n", task="classification").target.to_pylist() == [
        ".5",
        "1.5",
        "2.5",
    ]


def test_a_missing_label_is_refused_unless_such_rows_are_to_be_dropped(learn):
    text = "x,y\n1,a\n2,NA\n3,b\n"
    with pytest.raises(InputError, match=r"'y' is missing in row 2.*--drop-unlabelled"):
        learn(text)
    training = learn(text, drop_unlabelled=True)
    assert (training.features["x"].to_pylist(), training.target.to_pylist()) == ([1, 3], ["a", "b"])


def test_a_column_is_read_as_it_was_in_training(learn, match):
    text = "Zip Code;day;price;y\n007;13/01/2024;1,5;a\n120;14/01/2024;-999;b\n"
    training = learn(text, options=ReadOptions(missing=("-999",)))
    assert match(training, "PRICE;extra;day;zip_code\n1.234;x;01/02/2024;120\n-999;x;;7\n") == {
        "Zip Code": ["120", "007"],
        "day": [datetime(2024, 2, 1), None],
        "price": [1234, None],
    }
    with pytest.raises(InputError, match="'price' must hold numbers, but row 1 has 'cheap'"):
        match(training, "price,day,zip code\ncheap,,1\n")
    with pytest.raises(InputError, match="lacks columns that the model needs: 'day'"):
        match(training, "price,zip code\n1,1\n")


@pytest.mark.parametrize("header", ["a,y,b\n", ""])
def test_without_a_header_columns_go_by_place(learn, match, header):
    training = learn(header + "1,u,2\n3,v,4\n", "2")
    for text in ("5,u,6\n", "5,6\n"):
        assert list(match(training, text).values()) == [[5], [6]]
    with pytest.raises(InputError, match="has 4 columns, and the training file had 3"):
        match(training, "5,6,7,8\n")


def test_a_delimiter_at_each_line_end_shifts_no_column(learn, match):
    training = learn("u,1,2,\nv,3,4,\n", "1")
    for text in ("u,5,6,\n", "u,5,6\n", "5,6,\n", "5,6\n"):
        assert list(match(training, text).values()) == [[5], [6]]


def test_a_header_is_there_or_not_as_in_training(learn, match):
    training = learn("0,1,y\n5,6,a\n7,8,b\n", options=ReadOptions(header=True))
    assert match(training, "1,0\n3,4\n") == {"0": [4], "1": [3]}
    training = learn("red,a\nblue,b\n", "2", ReadOptions(header=False))
    assert match(training, "red\nblue\n") == {"column1": ["red", "blue"]}


def test_libsvm_indices_mean_the_same_in_every_file(learn, match):
    training = learn("+1 0:1 2:0.5\n-1 1:2\n-1\n", None)
    assert training.target.to_pylist() == [1, -1, -1]
    assert match(training, "0 1:3 9:1\n") == [[0, 3, 0]]
    assert match(training, "0 1:3\n", notes=False) == [[3, 0, 0]]
    with pytest.raises(InputError, match="limit is 16,777,216"):
        learn("1 1000000000:1\n", None)
