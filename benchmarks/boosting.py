"""AdaBoostClassifier at its defaults on real tables, beside LightGBM, XGBoost and CatBoost at theirs."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import Settings, best_time, geometric_mean, show
from hedgerow import AdaBoostClassifier

# Test error in % after 600 rounds: Zhu, Rosset, Zou and Hastie, "Multi-class AdaBoost", preprint, 2006.
SAMME_PAPER = {
    "letter": 2.3,
    "nursery": 0.0,
    "pendigits": 2.5,
    "satimage": 8.5,
    "segmentation": 5.1,
    "thyroid": 0.58,
    "vowel": 43.3,
}


class Split(NamedTuple):
    """A table's training and test rows. Text columns are pandas categories, and labels are numbered."""

    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


def read_split(path: Path) -> Split:
    frame = pd.read_parquet(path)
    train = (frame.pop("split") == "train").to_numpy()
    labels = pd.factorize(frame.pop("target"), sort=True)[0]
    frame.columns = [f"c{number}" for number in range(frame.shape[1])]  # LightGBM refuses some names.
    return Split(frame[train], labels[train], frame[~train], labels[~train])


def splits(settings: Settings) -> Iterator[tuple[str, Split]]:
    for path in sorted(settings.folder("classification").glob("*.parquet")):
        yield path.stem, read_split(path)


def fit_ours(split: Split, threads: int) -> Any:
    return AdaBoostClassifier(n_jobs=threads).fit(split.X, split.y)


def fit_lightgbm(split: Split, threads: int) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_jobs=threads, verbose=-1).fit(split.X, split.y)


def fit_xgboost(split: Split, threads: int) -> Any:
    from xgboost import XGBClassifier

    return XGBClassifier(n_jobs=threads, enable_categorical=True).fit(split.X, split.y)


def catboost_probabilities(split: Split, threads: int) -> np.ndarray:
    from catboost import CatBoostClassifier

    text = list(split.X.select_dtypes("category"))
    X, X_test = (part.assign(**{c: part[c].cat.codes for c in text}) for part in (split.X, split.X_test))
    model = CatBoostClassifier(thread_count=threads, verbose=0, allow_writing_files=False, cat_features=text)
    return np.asarray(model.fit(X, split.y).predict_proba(X_test))


def quality(probabilities: np.ndarray, y: np.ndarray) -> tuple[int, float]:
    """Return the count of misclassified rows, and the log loss."""
    classes = range(probabilities.shape[1])
    return int((probabilities.argmax(axis=1) != y).sum()), float(log_loss(y, probabilities, labels=classes))


def error_ratio(ours: list[int], theirs: list[int]) -> float:
    return geometric_mean(np.clip((np.array(ours) + 5) / (np.array(theirs) + 5), 0.5, 2))


def bench_accuracy(settings: Settings) -> None:
    """Misclassified test rows and log loss. CatBoost takes over half an hour of processor time."""
    table = []

    def rows() -> Iterator[list[Any]]:
        for name, split in splits(settings):
            ours, light = (fit(split, settings.threads) for fit in (fit_ours, fit_lightgbm))
            said = [ours.predict_proba(split.X_test), light.predict_proba(split.X_test)]
            said.append(catboost_probabilities(split, settings.threads))
            errors, losses = zip(*(quality(each, split.y_test) for each in said), strict=True)
            table.append([name, len(split.y_test), *errors, *losses[:2]])
            yield table[-1]

    show(["Set", "Test rows", "Errors", "LightGBM", "CatBoost", "Log loss", "LightGBM"], rows())
    _, _, errors, light, cat, loss, light_loss = map(list, zip(*table, strict=True))
    for peer, counts in ("LightGBM", light), ("CatBoost", cat):
        print(f"Errors: {error_ratio(errors, counts):.3f} of {peer}'s.")
    print(f"Log loss: median {statistics.median(np.divide(loss, light_loss)):.3f} of LightGBM's.\n")


def bench_default_time(settings: Settings) -> None:
    """The default fit, on the sets with 5,000 training rows or more."""
    table = []
    for name, split in splits(settings):
        if len(split.y) >= 5000:
            fits = (fit_ours, fit_lightgbm, fit_xgboost)
            ours, *peers = (best_time(lambda: fit(split, settings.threads), 3, 2)[0] for fit in fits)  # noqa: B023
            table.append([name, ours, *peers, min(peers) / ours])
    show(["Set", "Hedgerow, s", "LightGBM, s", "XGBoost, s", "Faster by"], table)
    print(f"Geometric mean: {geometric_mean(row[-1] for row in table):.2f}x.\n")


def bench_samme_paper(settings: Settings) -> None:
    """600 textbook rounds, with the tree's size and features cross-validated on the training rows."""

    def boosted(tree: DecisionTreeClassifier, rounds: int) -> AdaBoostClassifier:
        return AdaBoostClassifier(tree, n_estimators=rounds, n_jobs=1)

    def rows() -> Iterator[list[Any]]:
        for name, paper in SAMME_PAPER.items():
            X, y, X_test, y_test = read_split(settings.folder("classification") / f"{name}.parquet")
            trees = [
                DecisionTreeClassifier(max_leaf_nodes=leaves, max_features=features)
                for leaves in (4, 8, 16, 32, 64, 128, 256, 512, 1024)
                for features in ("sqrt", None)
                if leaves <= len(y) // 8
            ]
            folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=1 + 1000 // len(y), random_state=0)
            scores = [
                cross_val_score(boosted(tree, 200), X, y, cv=folds, n_jobs=settings.threads).mean()
                for tree in trees
            ]
            tree = trees[int(np.argmax(scores))]
            error = 100 * (1 - boosted(tree, 600).fit(X, y).score(X_test, y_test))
            yield [name, tree.max_leaf_nodes, tree.max_features or "all", round(error, 2), paper]

    show(["Set", "Leaves", "Features", "Test error, %", "Paper"], rows())
