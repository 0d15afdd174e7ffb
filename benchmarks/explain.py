"""SHAP values against XGBoost's and LightGBM's, on trees of the same count and depth."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import make_classification

from benchmarks.harness import Settings, best_time, show
from hedgerow import AdaBoostClassifier


class Case(NamedTuple):
    """`trees` counts every tree: a peer grows one for each class in a round, past two classes."""

    algorithm: str
    classes: int
    trees: int
    depth: int
    rows: int
    columns: int = 28


CASES = (
    Case("samme", 2, 200, 1, 50_000),
    Case("gentle", 2, 100, 3, 20_000),
    Case("gentle", 2, 100, 6, 4_000),
    Case("gentle", 2, 100, 6, 100),
    Case("gentle", 2, 100, 6, 1),
    Case("samme", 2, 50, 12, 256),
    Case("gentle", 10, 100, 6, 4_000),
    Case("samme", 10, 100, 6, 4_000),
    Case("samme", 10, 50, 12, 256),
    Case("gentle", 2, 100, 4, 1_000, columns=5_000),
    Case("samme", 200, 200, 6, 500),
    Case("gentle", 200, 200, 6, 500),
)
_TRAINING_CELLS = 1_000_000


def bench_contributions(settings: Settings) -> None:
    """Time `contributions` from a NumPy array. XGBoost's `DMatrix` is built outside its timing."""
    header = ["Algorithm", "Classes", "Trees", "Depth", "Rows", "Columns", "Leaves a tree (ours / XGBoost)"]
    times = ["Hedgerow ms", "XGBoost ms", "LightGBM ms", "XGBoost / ours"]
    show([*header, *times], _compare((_fit(case, settings.threads) for case in CASES), settings.threads))


def _fit(case: Case, threads: int) -> tuple[Any, ...]:
    import lightgbm
    import xgboost

    count = max(2_000, _TRAINING_CELLS // case.columns)
    X, y = make_classification(
        count + case.rows, case.columns, n_informative=20, n_classes=case.classes, flip_y=0.05, random_state=0
    )
    X = X.astype(np.float32)
    rows, X, y = X[count:], X[:count], y[:count]
    shared = {"max_depth": case.depth, "n_jobs": threads, "learning_rate": 0.1}
    rounds = case.trees // (1 if case.classes == 2 else case.classes)
    ours = AdaBoostClassifier(
        algorithm=case.algorithm, n_estimators=case.trees, max_leaf_nodes=None, **shared
    ).fit(X, y)
    assert ours.n_estimators_ == case.trees
    xgb = xgboost.XGBClassifier(n_estimators=rounds, **shared).fit(X, y).get_booster()
    lgb = lightgbm.LGBMClassifier(n_estimators=rounds, num_leaves=2**case.depth, verbose=-1, **shared)
    return case, rows, ours, xgb, lgb.fit(X, y).booster_


def _compare(fits: Iterable[tuple[Any, ...]], threads: int) -> Iterator[list[Any]]:
    import xgboost

    for case, rows, ours, xgb, lgb in fits:
        leaves = (ours.vote_.forest.is_leaf.sum(), sum(tree.count("leaf=") for tree in xgb.get_dump()))
        jobs = (
            partial(ours.contributions, rows),
            partial(xgb.predict, xgboost.DMatrix(rows), pred_contribs=True),
            partial(lgb.predict, rows, pred_contrib=True, num_threads=threads),
        )
        np.testing.assert_allclose(jobs[0]().sum(axis=-1), ours.decision_function(rows), atol=1e-9)
        times = [1000 * best_time(job, 30, patience=0.4)[0] for job in jobs]
        sizes = " / ".join(f"{count / case.trees:.0f}" for count in leaves)
        yield [*case, sizes, *times, times[1] / times[0]]
