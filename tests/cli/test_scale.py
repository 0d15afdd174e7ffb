"""Parquet in parts: streamed through one process, and on a cluster."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import hedgerow
from hedgerow import InputError
from hedgerow.dask.session import local_cluster


def write_folder(frame, name="table"):
    Path(name).mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), 3)):
        frame.iloc[rows].to_parquet(f"{name}/part-{number}.parquet", index=False, row_group_size=400)
    return name


@pytest.fixture
def frame(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=3000), "town": np.sort(rng.choice(list("abcde"), 3000))})
    frame.loc[::50, "size"] = np.nan
    frame["sold"] = np.where(frame["size"].fillna(0) + frame.town.isin(["b", "e"]) > 0.5, "yes", "no")
    return frame


@pytest.fixture(scope="module")
def address():
    with local_cluster(1, 2, processes=False) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    "model",
    [hedgerow.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2)), hedgerow.MarginBoostClassifier()],
)
def test_fit_parquet_gives_the_model_of_the_whole_table(frame, model):
    whole = model.fit(frame[["size", "town"]], frame.sold).decision_function(frame)
    streamed = hedgerow.fit_parquet(model, write_folder(frame), "sold")
    np.testing.assert_allclose(streamed.decision_function(frame), whole, rtol=1e-6)


def test_fit_parquet_names_what_it_cannot_do(frame):
    frame.to_csv("table.csv")
    with pytest.raises(InputError, match="not Parquet"):
        hedgerow.fit_parquet(hedgerow.AdaBoostClassifier(), "table.csv", "sold")
    frame.loc[2500, "sold"] = None
    with pytest.raises(InputError, match=r"part-2.*'sold' is missing"):
        hedgerow.fit_parquet(hedgerow.AdaBoostClassifier(), write_folder(frame), "sold")
    with pytest.raises(InputError, match="in memory"):
        hedgerow.fit_parquet(hedgerow.AdaBoostRegressor(), "table", "size")


def test_fit_streams_or_spreads_to_the_same_model(run, frame, address):
    options = "fit", write_folder(frame), "-t", "sold", "--rounds", "12", "--json"
    results = [
        run(*options, "-o", f"m{at}", *way).json
        for at, way in enumerate([["--stream"], ["--scheduler", address]])
    ]
    assert results[0]["held_out"] == results[1]["held_out"]
    assert results[0]["rows_fitted"] + results[0]["held_out"]["rows"] == 3000
    assert run("evaluate", "m1", "table", "--json").json["accuracy"] > 0.97


def test_novelty_complete_and_game_on_a_cluster(run, frame, address):
    frame.loc[2222, "size"] = 40.0
    found = run("novelty", write_folder(frame), "--scheduler", "local", "--json").json["most_unusual"][0]
    assert (found["row"], found["why"][0]["value"]) == (2223, 40.0)

    rng = np.random.default_rng(0)
    ratings = pd.DataFrame({"user": rng.choice(list("abcdefgh"), 600), "item": rng.integers(30, size=600)})
    options = (
        "complete",
        write_folder(ratings.assign(rating=ratings.item % 5 + rng.random(600)), "r"),
        "--json",
    )
    here, there = (run(*options, "--penalty", "1", *way).json for way in ([], ["--scheduler", address]))
    assert there["certificate"]["upper"] == pytest.approx(here["certificate"]["upper"], rel=1e-4)

    game = pd.DataFrame({"move": ["up", "down", "out"], "left": [5, 2, 0], "right": [1.0, 4, 0]})
    solved = run("game", write_folder(game, "g"), "--scheduler", address, "--json").json
    assert (solved["value"], solved["row_labels"]) == (pytest.approx(3), ["up", "down", "out"])


def test_a_checkpoint_is_written(run, frame):
    assert run("fit", write_folder(frame), "-t", "sold", "--checkpoint", "progress").status == 0
    assert run("fit", "table", "-t", "sold", "--checkpoint", "progress").status == 0
    assert Path("progress").stat().st_size > 1000
