import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from hedgerow import AdaBoostClassifier, InputError


def table(classes, rows=1500):
    rng = np.random.default_rng(classes)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "colour": rng.choice(np.array([*"abcdef", None], object), rows),
            "town": [f"t{code}" for code in rng.integers(0, 300, rows)],
            "flag": rng.random(rows) < 0.5,
        }
    )
    signal = X["size"].fillna(3) + 2 * X.colour.isin(["a", "d"]) + X.town.str[1:].astype(int) % 2 * 2 + X.flag
    return X, pd.qcut(signal + rng.normal(size=rows) / 2, classes, labels=False)


def read_off(lines, name, cell):
    """Find a cell's points as a person would."""
    own = lines[lines.feature == name]
    if isinstance(cell, str):
        found = own[own.level == cell]
    else:
        ranges = own[:-1][own.level[:-1].isna()]
        found = ranges[(ranges.over.fillna(-np.inf) < cell) & (cell <= ranges.up_to.fillna(np.inf))]
    assert len(found) <= 1
    return (found if len(found) else own[-1:]).filter(like="points").to_numpy().sum(axis=0)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [{"algorithm": "gentle", "max_depth": 1}, {"estimator": DecisionTreeClassifier(max_depth=1)}],
    ids=["gentle", "textbook"],
)
def test_the_points_are_the_contributions_and_add_up_to_the_score(settings, classes):
    X, y = table(classes)
    model = AdaBoostClassifier(n_estimators=60, **settings).fit(X, y)
    lines, rows = model.score_table().to_arrow().to_pandas(), X[:20].copy()
    rows.loc[0, "colour"], rows.loc[1, "size"] = "new", lines.up_to[lines.feature == "size"].min()
    points = np.array([[read_off(lines, name, row[name]) for name in X] for _, row in rows.iterrows()])
    base = lines.filter(like="points").to_numpy()[0]
    np.testing.assert_allclose(
        (points.sum(axis=1) + base).squeeze(), model.decision_function(rows), atol=1e-12
    )
    np.testing.assert_allclose(
        points.swapaxes(1, 2).squeeze(), model.contributions(rows)[..., :-1], atol=1e-12
    )


def test_a_table_prints_conditions_in_the_columns_own_terms():
    def conditions(values, labels):
        model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=1)
        scores = model.fit(pd.DataFrame({"<i>": values}), labels).score_table()
        assert "<i>" not in scores._repr_html_()
        return [" ".join(line.split()) for line in repr(scores).splitlines()]

    assert conditions([1.0, 2.0, 3.0, 4.0], list("nnny")) == [
        "Add the base and one line for each feature. A total over 0 predicts 'y', and otherwise 'n'.",
        "",
        "feature condition points",
        "(base) -1.000",
        "<i> up to 3.5 -1.000",
        "over 3.5 +3.000",
        "(missing) -1.000",
    ]
    assert conditions([1700000000, 1700000001], [0, 1])[4].startswith("<i> up to 1700000000.5 ")
    assert conditions(pd.to_datetime(["2024-03-01", "2024-03-02"]), [0, 1])[5].startswith(
        "over 2024-03-01 12:0"
    )
    assert conditions([False, True], [0, 1])[5] == "true +2.000"
    assert conditions(["a", "b", "c,d", "e"], [0, 1, 1, 0])[4:6] == ["<i> b, 'c,d' +2.000", "a, e -2.000"]
    assert conditions([1.0, 2.0, np.nan, np.nan], [0, 0, 1, 1])[4:] == [
        "<i> any value -2.000",
        "(missing) +2.000",
    ]


@pytest.mark.filterwarnings("ignore:Boosting could not start")
def test_a_model_with_no_split_is_its_base():
    X = np.ones((30, 1))
    for y in ([0, 1] * 15, [0, 1, 1] * 10):
        model = AdaBoostClassifier(n_estimators=3).fit(X, y)
        scores = model.score_table()
        assert not scores.steps and "(base)" in repr(scores)
        np.testing.assert_allclose(scores.base, model.decision_function(X[:1]), atol=1e-12)


def test_deeper_trees_are_refused():
    with pytest.raises(InputError, match="max_depth=1"):
        AdaBoostClassifier(n_estimators=2, max_depth=2).fit(*table(2)).score_table()
