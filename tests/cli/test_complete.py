from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import MatrixCompleter


@pytest.fixture
def ratings(run):
    rng = np.random.default_rng(0)
    matrix = np.round(3 + rng.standard_normal((30, 2)) @ rng.standard_normal((2, 12)), 1)
    users, items = np.nonzero(rng.random(matrix.shape) < 0.6)
    table = pd.DataFrame({"userId": users + 80, "movieId": items + 1, "rating": matrix[users, items]})
    table.to_csv("r.csv", index=False)
    return table


def expected(ratings):
    return MatrixCompleter(penalty=1, tol=1e-6).fit(ratings.iloc[:, :2], ratings["rating"])


def complete(run, file, *options):
    return run("complete", file, "-o", "m", "--penalty", 1, "--tol", 1e-6, "--json", *options).json


def predictions(run, file):
    return [row["prediction"] for row in run("predict", "m", file, "--json").json["table"]]


def wide(table):
    return table.pivot(index="userId", columns="movieId", values="rating")


LAYOUTS = {
    "plain": (lambda table: table.to_csv(index=False), ()),
    "reordered": (lambda table: table.assign(time=9).iloc[:, ::-1].to_csv(), ()),
    "no header": (lambda table: table.assign(time=9).to_csv(index=False, header=False, sep="\t"), ()),
    "double colons": (
        lambda table: table.to_csv(index=False, header=False).replace(",", "::"),
        ("--delimiter", "::"),
    ),
    "decimal commas": (lambda table: table.to_csv(index=False, sep=";", decimal=","), ()),
    "odd names": (lambda table: table.set_axis(list("abc"), axis=1).to_csv(), ()),
    "named": (
        lambda table: table.set_axis(list("abc"), axis=1).iloc[:, ::-1].to_csv(),
        ("--user", "a", "--item", "b", "--rating", "c"),
    ),
    "wide": (lambda table: wide(table).to_csv(), ()),
    "wide with a marker": (lambda table: wide(table).fillna(99).to_csv(header=False), ("--missing", 99)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_model_that_python_does(run, ratings, layout):
    write, options = LAYOUTS[layout]
    Path("in.csv").write_text(write(ratings))
    result = complete(run, "in.csv", *options)
    assert (result["users"], result["items"], result["ratings"]) == (30, 12, len(ratings))
    assert result["certificate"]["converged"]
    pairs = ratings.iloc[:, :2].to_numpy()
    np.testing.assert_allclose(hedgerow.load("m").predict(pairs), expected(ratings).predict(pairs), atol=1e-3)
    np.testing.assert_allclose(predictions(run, "r.csv"), expected(ratings).predict(pairs), atol=1e-3)


def test_a_wide_table_with_a_marker_and_a_count_is_not_misread(run, ratings):
    table = wide(ratings)
    table.insert(0, "count", table.count(axis=1))
    table.fillna(99).to_csv("w.csv", index=False, header=False)
    refused = run("complete", "w.csv")
    assert refused.status == 2
    assert "--missing=99" in refused.err
    result = run("complete", "w.csv", "--missing", 99, "--json").json
    assert (result["items"], result["ratings"]) == (12, len(ratings))
    assert len(result["path"]["penalties"]) > 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item\n1,2\n", "needs a column for each"),
        ("user,item,rating\n1,,3\n2,2,4\n", "'item' is missing in row 1"),
        ("user,item,rating\n1,1,good\n2,2,4\n", "must hold numbers"),
        ("user,item,rating\n1,1,\n2,2,\n", "every one is missing"),
        ("a,b,c\n1.5,2.5,3\n2,2,4\n", "--wide"),
        ("a,b,c,d\n1,2,3,4\n2,2,4,5\n", "--user, --item and --rating"),
    ],
)
def test_a_file_that_is_not_ratings_is_refused(run, text, message):
    Path("bad.csv").write_text(text)
    outcome = run("complete", "bad.csv", "-o", "m")
    assert outcome.status == 2
    assert message in outcome.err
    assert not Path("m").exists()


def test_text_ids_stay_as_typed_and_never_become_formulas(run):
    Path("t.csv").write_text("user,item,rating\n007,=1+1,5\n7,NA,1\n7,x,2\n007,x,3\n")
    complete(run, "t.csv")
    assert hedgerow.load("m").row_ids_.tolist() == ["007", "7"]
    lines = run("recommend", "m").out.splitlines()
    assert [line.rsplit(",", 1)[0] for line in lines] == ["user,rank,item", "007,1,NA", "7,1,'=1+1"]
    Path("p.csv").write_text("user,item\n7,x\n")
    assert predictions(run, "p.csv") == hedgerow.load("m").predict([("7", "x")]).tolist()


def test_predict_and_evaluate_serve_a_model_saved_from_python(run, ratings):
    model = expected(ratings)
    hedgerow.save(model, "m")
    ratings.iloc[:, ::-1].to_parquet("r.parquet")
    errors = model.predict(ratings) - ratings["rating"]
    assert run("evaluate", "m", "r.parquet", "--json").json["rmse"] == pytest.approx(
        np.sqrt(np.mean(errors**2))
    )
    Path("p.csv").write_text("80,1\n5000,1\n")
    assert "1 of 2 pairs" in run("predict", "m", "p.csv").err
    Path("p.csv").write_text("userId,movieId\nann,1\n")
    assert "whole numbers" in run("predict", "m", "p.csv").err
    Path("p.csv").write_text("b,a\n1,80\n")
    assert "lacks columns" in run("predict", "m", "p.csv").err


def test_recommend_serves_known_users_new_users_and_items(run, ratings):
    complete(run, "r.csv")
    model = hedgerow.load("m")

    def items(*options):
        return [row["item"] for row in run("recommend", "m", "-n", 3, "--json", *options).json["table"]]

    assert items("--user", 85) == model.recommend(85, 3).items.tolist()
    assert items("--like", 2) == model.similar_items(2, 3).items.tolist()
    assert len(items("--include-rated")) == 90
    Path("new.csv").write_text("userId,movieId,rating\n1,2,5\n1,3,1\n")
    assert items("--ratings", "new.csv") == model.recommend(ratings={2: 5, 3: 1}, n=3).items.tolist()
    assert run("recommend", "m", "-o", "all.parquet").status == 0
    assert pd.read_parquet("all.parquet").merge(ratings.set_axis(["user", "item", "x"], axis=1)).empty


@pytest.fixture
def gappy(run):
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((60, 1)) * [1, 20, 300] + 0.01 * rng.standard_normal((60, 3))
    table = pd.DataFrame(numbers, columns=list("abc")).round(3).mask(rng.random((60, 3)) < 0.1)
    table = table.assign(id=[f"{row:03}" for row in range(60)], colour=["red", None, "NA"] * 20)
    table.to_csv("t.csv", index=False, float_format="%.3f")
    return table


def test_impute_fills_numbers_and_copies_the_rest_as_typed(run, gappy):
    result = run("impute", "t.csv", "-o", "out.csv", "--save", "m", "--json").json
    assert result["filled_cells"] == gappy[list("abc")].isna().sum().sum()
    before, after = (pd.read_csv(name, dtype=str, keep_default_na=False) for name in ("t.csv", "out.csv"))
    pd.testing.assert_frame_equal(after.where(before != "", ""), before)
    filled = hedgerow.LowRankImputer().fit_transform(gappy[list("abc")])
    np.testing.assert_allclose(after[list("abc")].astype(float), filled)
    assert run("impute", "t.csv", "--model", "m").out == Path("out.csv").read_text()
    np.testing.assert_allclose(pd.DataFrame(run("predict", "m", "t.csv", "--json").json["table"]), filled)
    scores = run("evaluate", "m", "t.csv", "--json").json
    assert scores["rmse"] < scores["rmse_of_column_means"] / 2
    assert "hedgerow complete" in run("recommend", "m").err


def test_impute_reads_and_writes_other_formats(run, gappy):
    filled = hedgerow.LowRankImputer().fit_transform(gappy[list("abc")])
    gappy.to_csv("commas.csv", index=False, sep=";", decimal=",")
    gappy.to_parquet("t.parquet")
    for source, output, read in [
        ("commas.csv", "o.csv", pd.read_csv),
        ("t.csv", "o.parquet", pd.read_parquet),
        ("t.parquet", "o.parquet", pd.read_parquet),
    ]:
        assert run("impute", source, "-o", output).status == 0
        np.testing.assert_allclose(read(output)[list("abc")], filled)
