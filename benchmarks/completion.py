"""Matrix completion beside cmfrec, Surprise, dense soft-impute and scikit-learn's IterativeImputer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import Settings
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
