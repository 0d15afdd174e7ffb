"""AdaBoostRegressor beside LightGBM at defaults, and beside scikit-learn on the same job."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.metrics import root_mean_squared_error
from sklearn.tree import DecisionTreeRegressor

from benchmarks.harness import Settings, best_time, geometric_mean, show
from benchmarks.trees import table
from hedgerow import AdaBoostRegressor


def bench_default(settings: Settings) -> None:
    """Test RMSE and the time of the fit."""
    from lightgbm import LGBMRegressor

    rows = []
    for path in sorted(settings.folder("regression").glob("*.parquet")):
        X = pd.read_parquet(path)
        train, y = X.pop("split") == "train", X.pop("target")
        models = (
            AdaBoostRegressor(n_jobs=settings.threads),
            LGBMRegressor(n_jobs=settings.threads, verbose=-1),
        )
        seconds = [best_time(partial(model.fit, X[train], y[train]), 2)[0] for model in models]
        errors = [root_mean_squared_error(y[~train], model.predict(X[~train])) for model in models]
        rows.append([path.stem, *errors, errors[0] / errors[1], *seconds])
    show(["Set", "RMSE", "LightGBM's", "Ratio", "Hedgerow, s", "LightGBM, s"], rows)
    print(f"RMSE: {geometric_mean(row[3] for row in rows):.3f} of LightGBM's.\n")


def bench_scikit_learn(settings: Settings) -> None:
    """50 rounds of AdaBoost.R2 on trees of depth 3, at 100,000 x 28."""
    X, _ = table(200_000)
    y = X[:, :6] @ np.linspace(1, 0.2, 6) + X[:, 6] * X[:, 7] + np.random.default_rng(1).normal(size=len(X))
    tree, half = DecisionTreeRegressor(max_depth=3), len(X) // 2
    models = (
        AdaBoostRegressor(tree, n_jobs=settings.threads),
        ensemble.AdaBoostRegressor(tree, random_state=0),
    )
    own, theirs = (best_time(partial(model.fit, X[:half], y[:half]))[0] for model in models)
    scores = [model.score(X[half:], y[half:]) for model in models]
    show(
        ["Hedgerow, s", "scikit-learn, s", "Faster by", "R²", "scikit-learn's"],
        [[own, theirs, theirs / own, *scores]],
    )
