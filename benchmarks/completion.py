"""Matrix completion beside cmfrec, Surprise, dense soft-impute and scikit-learn's IterativeImputer."""

import time
import tracemalloc
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import Settings, best_time, show
from hedgerow import LowRankImputer, MatrixCompleter
from hedgerow.completion.descent import Descent
from hedgerow.core.types import Array

MOVIELENS_10M = (70_000, 10_700, 10_000_000)
NETFLIX = (480_000, 17_770, 100_000_000)
TEST_RATINGS = 500_000


@dataclass(frozen=True)
class Ratings:
    """(user, item) pairs with their ratings, to train and to test on."""

    pairs: Array
    ratings: Array
    test_pairs: Array
    test_ratings: Array

    def rmse(self, predictions: Array) -> float:
        """Every library's predictions are clipped to the scale alike."""
        clipped = np.clip(predictions, self.ratings.min(), self.ratings.max())
        return float(np.sqrt(np.mean((clipped - self.test_ratings) ** 2, dtype=np.float64)))


def real_ratings(settings: Settings, name: str) -> Ratings:
    table = pd.read_parquet(settings.folder("ratings") / f"{name}.parquet")
    pairs, ratings = table[["user", "item"]].to_numpy(), table["rating"].to_numpy()
    train = (table["split"] == "train").to_numpy()
    return Ratings(pairs[train], ratings[train], pairs[~train], ratings[~train])


def synthetic_ratings(users: int, items: int, count: int) -> Ratings:
    """Half stars from offsets, 40 factors of falling strength and noise, in random order, no cell twice."""
    rng = np.random.default_rng(0)
    count += TEST_RATINGS
    activity = (np.arange(users) + users / 300) ** -0.7
    popularity = (np.arange(items) + items / 100) ** -1.3
    quotas = rng.multinomial(count, rng.permutation(activity / activity.sum()))
    popularity = rng.permutation(popularity / popularity.sum())
    strength = np.arange(1, 41) ** -0.5
    tastes = (rng.standard_normal((users, 40)) * strength * 0.55 / np.linalg.norm(strength)).astype("f4")
    traits = rng.standard_normal((items, 40), dtype="f4")
    generosity, quality = rng.normal(3.5, 0.4, users), rng.normal(0, 0.45, items)
    user_ids, item_ids = (rng.choice(10 * size, size, replace=False) for size in (users, items))

    pairs, ratings = np.empty((count, 2), np.int32), np.empty(count, np.float32)
    for user, (quota, stop) in enumerate(zip(quotas, np.cumsum(quotas), strict=True)):
        # The first arrivals of an exponential race are a weighted sample without replacement.
        rated = np.argpartition(rng.standard_exponential(items, dtype="f4") / popularity, quota)[:quota]
        liking = generosity[user] + quality[rated] + traits[rated] @ tastes[user] + rng.normal(0, 0.75, quota)
        pairs[stop - quota : stop, 0], pairs[stop - quota : stop, 1] = user_ids[user], item_ids[rated]
        ratings[stop - quota : stop] = np.clip(np.round(2 * liking) / 2, 0.5, 5)
    order = rng.permutation(count)
    pairs, ratings = pairs.take(order, axis=0), ratings[order]
    return Ratings(pairs[TEST_RATINGS:], ratings[TEST_RATINGS:], pairs[:TEST_RATINGS], ratings[:TEST_RATINGS])


def fit_cmfrec(data: Ratings, threads: int, **options: Any) -> Any:
    from cmfrec import CMF

    table = pd.DataFrame({"UserId": data.pairs[:, 0], "ItemId": data.pairs[:, 1], "Rating": data.ratings})
    fastest = {"use_cg": True, "use_float": True, "finalize_chol": False, "precompute_for_predictions": False}
    return CMF(k=50, nthreads=threads, verbose=False, **fastest, **options).fit(table)


def cmfrec_rmse(data: Ratings, model: Any) -> float:
    return data.rmse(model.predict(data.test_pairs[:, 0], data.test_pairs[:, 1]))


def surprise_rmse(data: Ratings, penalty: float) -> float:
    import surprise

    table = pd.DataFrame({"user": data.pairs[:, 0], "item": data.pairs[:, 1], "rating": data.ratings})
    reader = surprise.Reader(rating_scale=(data.ratings.min(), data.ratings.max()))
    train = surprise.Dataset.load_from_df(table, reader).build_full_trainset()
    model = surprise.SVD(reg_all=penalty, random_state=0).fit(train)
    return data.rmse(np.array([model.predict(*pair).est for pair in data.test_pairs.tolist()]))


def fit(data: Ratings, threads: int, **options: Any) -> MatrixCompleter:
    return MatrixCompleter(n_jobs=threads, **options).fit(data.pairs, data.ratings)


def rmse(data: Ratings, model: MatrixCompleter) -> float:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Some test ids are new.
        return data.rmse(model.predict(data.test_pairs))


def warm_up(data: Ratings) -> None:
    MatrixCompleter().fit(data.pairs[:5000], data.ratings[:5000]).predict(data.pairs[:100])


def bench_accuracy(settings: Settings) -> None:
    """Our defaults, against each peer at the penalty that is best on the test set itself."""

    def tuned(error: Any, penalty: float) -> tuple[float, float]:
        errors = {0: error(penalty)}
        while True:  # Walk a geometric grid until both neighbours are worse.
            best = min(errors, key=errors.__getitem__)
            untried = {best - 1, best + 1} - errors.keys()
            if not untried:
                return errors[best], penalty * 1.3**best
            errors |= {step: error(penalty * 1.3**step) for step in untried}

    def row(name: str, cmfrec_start: float, surprise_start: float) -> list[Any]:
        data = real_ratings(settings, name)
        cmfrec = tuned(
            lambda penalty: cmfrec_rmse(data, fit_cmfrec(data, settings.threads, lambda_=penalty)),
            cmfrec_start,
        )
        surprise = tuned(partial(surprise_rmse, data), surprise_start)
        peers = (f"{error:.4f} ({penalty:.3g})" for error, penalty in (cmfrec, surprise))
        return [name, f"{rmse(data, fit(data, settings.threads)):.4f}", *peers]

    starts = [("movielens_latest_small", 13, 0.05), ("insteval", 20, 0.2), ("jester_1", 350, 0.4)]
    show(["Set", "Hedgerow", "cmfrec (penalty)", "Surprise (penalty)"], (row(*start) for start in starts))


def bench_ten_million(settings: Settings) -> None:
    """Time to a test error, from shuffled raw ids. cmfrec's penalty is the best of 20, 35 and 50."""
    data = synthetic_ratings(*MOVIELENS_10M)
    warm_up(data)

    def rows() -> Iterator[list[Any]]:
        peer, model = best_time(partial(fit_cmfrec, data, settings.threads, lambda_=35), repeats=1)
        yield ["cmfrec, rank 50, its 10 sweeps", peer, 1.0, f"{cmfrec_rmse(data, model):.4f}", 50, ""]
        seconds, model = best_time(
            partial(fit_cmfrec, data, settings.threads, lambda_=35, niter=4), repeats=1
        )
        yield ["cmfrec, 4 sweeps", seconds, peer / seconds, f"{cmfrec_rmse(data, model):.4f}", 50, ""]
        for options in ({"penalty": 28}, {"penalty": 28, "max_rank": 50}, {}):
            seconds, model = best_time(partial(fit, data, settings.threads, **options), repeats=2)
            gap = model.certificate_.gap / model.certificate_.upper
            yield [
                f"Hedgerow {options}",
                seconds,
                peer / seconds,
                f"{rmse(data, model):.4f}",
                model.rank_,
                gap,
            ]

    show(["Fit", "Seconds", "Speed-up", "Test RMSE", "Rank", "Relative gap"], rows())


def timed_sweeps(data: Ratings, threads: int, penalty: float) -> list[Any]:
    """Fit at rank 64, and return the times, the peak of memory above the input, and the result."""
    sweep, seconds = Descent.sweep, []

    def timed(descent: Descent, penalty: float) -> float:
        start, rank = time.perf_counter(), descent.factors.rank
        fall = sweep(descent, penalty)
        seconds.append((rank, time.perf_counter() - start))
        return fall

    Descent.sweep = timed
    tracemalloc.start()  # NumPy reports its arrays, and the kernels allocate nothing.
    try:
        total, model = best_time(partial(fit, data, threads, penalty=penalty, max_rank=64), repeats=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        Descent.sweep = sweep
    full = float(np.median([took for rank, took in seconds if rank == 64]))
    return [f"{data.ratings.size:,}", full, total, len(seconds), peak / 1e9, rmse(data, model)]


def bench_netflix(settings: Settings) -> None:
    """The cost of a sweep at ten times the size. Making the data takes two minutes and 4 GB."""

    def row(shape: tuple[int, int, int], penalty: float) -> list[Any]:
        data = synthetic_ratings(*shape)
        warm_up(data)
        return timed_sweeps(data, settings.threads, penalty)

    header = ["Ratings", "Seconds a sweep", "Seconds in all", "Sweeps", "GB above the input", "Test RMSE"]
    show(header, (row(*problem) for problem in ((MOVIELENS_10M, 28), (NETFLIX, 56))))


def soft_impute(matrix: Array, penalty: float, goal: float) -> int:
    """Iterate with full SVDs until the objective is down to `goal`, and return the count of iterations."""
    seen, estimate = ~np.isnan(matrix), np.zeros_like(matrix)
    for iteration in range(1, 10_000):
        left, spectrum, right = np.linalg.svd(np.where(seen, matrix, estimate), full_matrices=False)
        spectrum = spectrum[spectrum > penalty] - penalty
        estimate = left[:, : spectrum.size] * spectrum @ right[: spectrum.size]
        if np.sum((matrix - estimate)[seen] ** 2) / 2 + penalty * spectrum.sum() <= goal:
            return iteration
    raise RuntimeError("Soft-impute did not reach the objective.")


def bench_gap(settings: Settings) -> None:
    """The plain problem on centred ratings, to a relative gap of 1e-3."""
    data = real_ratings(settings, "movielens_latest_small")
    warm_up(data)
    values, penalty = data.ratings - data.ratings.mean(), 10.0
    model = MatrixCompleter(penalty=penalty, weighting=0, biases=False, tol=1e-3, n_jobs=settings.threads)
    ours, _ = best_time(partial(model.fit, data.pairs, values))
    # Tall, which is the shape that LAPACK is quicker on.
    table = pd.DataFrame({"user": data.pairs[:, 0], "item": data.pairs[:, 1], "value": values})
    matrix = table.pivot(index="item", columns="user", values="value").to_numpy(float)
    dense, iterations = best_time(partial(soft_impute, matrix, penalty, model.certificate_.upper), repeats=1)
    gap = model.certificate_.gap / model.certificate_.upper
    header = ["Hedgerow, s", "Rank", "Relative gap", "Soft-impute, s", "Its iterations", "Speed-up"]
    show(header, [[ours, model.rank_, gap, dense, iterations, dense / ours]])


def bench_imputer(settings: Settings) -> None:
    """Hide 20% of the cells. The error is the RMSE on them, in standard deviations of each column."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    def row(name: str) -> list[Any]:
        table = pd.read_parquet(settings.folder("classification") / f"{name}.parquet")
        truth = table.drop(columns=["target", "split"]).to_numpy(float)
        hidden = np.random.default_rng(1).random(truth.shape) < 0.2
        errors, seconds = [], []
        for imputer in (LowRankImputer(n_jobs=settings.threads), IterativeImputer(random_state=0)):
            with warnings.catch_warnings(action="ignore"):  # IterativeImputer stops at its tenth round.
                took, filled = best_time(
                    partial(imputer.fit_transform, np.where(hidden, np.nan, truth)), patience=3
                )
            errors.append(float(np.sqrt(np.mean(((filled - truth) / truth.std(axis=0))[hidden] ** 2))))
            seconds.append(took)
        return [name, *errors, *seconds, seconds[1] / seconds[0]]

    header = ["Set", "Error", "IterativeImputer's", "Seconds", "IterativeImputer's", "Speed-up"]
    show(header, map(row, ("satimage", "spambase", "sonar")))
