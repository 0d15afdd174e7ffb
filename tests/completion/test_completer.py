import datetime as dt
import pickle
import tracemalloc
import uuid
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import hedgerow
from hedgerow import InputError, MatrixCompleter
from hedgerow.completion.factors import blank_table
from hedgerow.completion.ids import Ids

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def ratings(make_ratings):
    return make_ratings()[:2]


@pytest.fixture(scope="module")
def model(ratings):
    return MatrixCompleter(penalty=2, tol=1e-6).fit(*ratings)


def unclipped(model):
    low_rank = model.row_factors_ @ model.column_factors_.T
    return model.mean_ + model.row_biases_[:, None] + model.column_biases_ + low_rank


SPELLINGS = {
    "negative": lambda k: k - 30,
    "far apart": lambda k: k * 10**15 + 1,
    "past int64": lambda k: 2**64 + k,
    "fractions": lambda k: k / 4,
    "text": lambda k: f"é{k}",
    "dates": lambda k: dt.datetime(2020, 1, 1) + dt.timedelta(k),
    "uuids": lambda k: uuid.UUID(int=k),
    "tuples": lambda k: (k // 7, str(k % 7)),
    "mixed": lambda k: k if k % 2 else str(k),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_ids_of_any_type_give_the_same_model_and_survive_a_file(ratings, model, spelling, tmp_path):
    spell = SPELLINGS[spelling]
    pairs = [(spell(user), spell(item)) for user, item in ratings[0].tolist()]
    frame = pd.DataFrame(pairs, columns=["user", "item"])
    hedgerow.save(MatrixCompleter(penalty=2, tol=1e-6).fit(frame, ratings[1]), tmp_path / "model")
    loaded = hedgerow.load(tmp_path / "model")
    for X in (pairs, frame):
        np.testing.assert_allclose(loaded.predict(X), model.predict(ratings[0]), atol=1e-3)
    assert loaded.recommend(spell(5), 3).items.tolist() == list(
        map(spell, model.recommend(5, 3).items.tolist())
    )


@pytest.mark.parametrize(
    "container",
    [
        np.asfortranarray,
        lambda pairs: pairs.astype(np.uint8),
        lambda pairs: pairs.astype(np.float32),
        lambda pairs: pairs.astype(object),
        lambda pairs: pairs.tolist(),
        lambda pairs: pd.DataFrame(pairs).astype("Int64"),
        lambda pairs: pd.DataFrame(pairs).astype(pd.CategoricalDtype(range(99, -1, -1))),
        lambda pairs: pl.DataFrame(pairs),
        lambda pairs: pl.DataFrame(pairs).cast(pl.UInt16).to_arrow(),
    ],
)
def test_every_container_gives_the_same_model(ratings, model, container):
    X = container(ratings[0])
    fitted = MatrixCompleter(penalty=2, tol=1e-6).fit(X, ratings[1])
    np.testing.assert_array_equal(fitted.predict(X), model.predict(ratings[0]))
    np.testing.assert_array_equal(model.predict(X), model.predict(ratings[0]))


def test_sparse_and_wide_input_match_pairs(ratings, model):
    pairs, values = ratings
    wide = np.full((60, 40), np.nan)
    wide[tuple(pairs.T)] = values
    for X in (sparse.coo_array((values, pairs.T)), sparse.csc_matrix((values, pairs.T)), wide):
        fitted = MatrixCompleter(penalty=2, tol=1e-6).fit(X)
        np.testing.assert_allclose(fitted.predict(pairs), model.predict(pairs), atol=1e-3)
    labelled = pd.DataFrame(wide, [f"u{row}" for row in range(60)], np.arange(40)[::-1] + 100)
    fitted = MatrixCompleter(penalty=2, tol=1e-6).fit(labelled)
    assert fitted.predict([("u12", 139)]) == pytest.approx(model.predict([(12, 0)]), abs=1e-3)


def test_frames_are_matched_by_name(ratings):
    frame = pl.DataFrame(ratings[0], ["user", "item"]).cast(pl.String).cast({"item": pl.Categorical})
    model = MatrixCompleter(penalty=2).fit(frame, pl.Series(ratings[1]))
    assert model.feature_names_in_.tolist() == ["user", "item"]
    np.testing.assert_array_equal(
        model.predict(frame.select("item", pl.lit(1), "user")), model.predict(frame)
    )
    with pytest.raises(InputError, match="missing: 'item'"):
        model.predict(frame.rename({"item": "film"}))


def test_a_stored_zero_is_observed_and_repeats_are_not_summed():
    matrix = sparse.coo_array(([0.0, 4, 2, 5], ([0, 1, 1, 0], [0, 1, 1, 1])))
    model = MatrixCompleter(penalty=1e-4, clip=False).fit(matrix)
    np.testing.assert_allclose(model.predict([(0, 0), (1, 1)]), [0, 3], atol=1e-2)
    assert model.recommend(0).items.size == 0


def test_nan_ratings_are_left_out(ratings, model):
    pairs, values = np.vstack([ratings[0], [(0, 0), (1, 1)]]), np.append(ratings[1], [np.nan, np.nan])
    fitted = MatrixCompleter(penalty=2, tol=1e-6).fit(pairs, values)
    np.testing.assert_array_equal(fitted.predict(pairs), model.predict(pairs))


def test_rows_and_columns_with_no_cell_get_the_biases(ratings):
    model = MatrixCompleter(clip=False).fit(sparse.coo_array((ratings[1], ratings[0].T), (62, 43)))
    expected = model.mean_ + np.array([0, model.column_biases_[3], model.row_biases_[2]])
    np.testing.assert_allclose(model.predict([(61, 42), (61, 3), (2, 42)]), expected, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"radius": 1}, {"radius": 0}, {"penalty": 1, "tol": 1e-6}])
@pytest.mark.parametrize("pairs", [[(0, 0)], [(0, 0), (0, 1), (0, 2)], [(k, k % 3) for k in range(9)]])
@pytest.mark.parametrize("value", [0.0, 4.0])
def test_constant_values_are_predicted(options, pairs, value):
    model = MatrixCompleter(clip=False, **options).fit(pairs, [value] * len(pairs))
    np.testing.assert_allclose(model.predict(pairs), value)
    assert model.certificate_.lower <= model.certificate_.upper < 1e-12


def test_a_huge_penalty_predicts_from_the_biases(ratings):
    model = MatrixCompleter(penalty=1e30).fit(*ratings)
    assert model.rank_ == 0
    rows, columns = ratings[0].T
    expected = model.mean_ + model.row_biases_[rows] + model.column_biases_[columns]
    np.testing.assert_allclose(model.predict(ratings[0]), expected)
    assert len(model.recommend(ratings={1: 3.0}).items) == 10
    with pytest.raises(InputError, match="rank 0"):
        model.similar_items(0)


def test_unknown_ids_fall_back_with_a_count(model):
    with pytest.warns(UserWarning, match=r"3 of 4 pairs .*\(2 row ids, 2 column ids\)"):
        predictions = model.predict([(-5, 3), (2, 10**18), (99, 99), (1, 1)])
    offsets = [model.column_biases_[3], model.row_biases_[2], 0]
    np.testing.assert_allclose(predictions[:3], model.mean_ + np.array(offsets))
    with pytest.warns(UserWarning, match="1 of 1 users"):
        assert model.recommend(99, 3).items.tolist() == np.argsort(-model.column_biases_)[:3].tolist()


def test_ids_of_another_type_are_refused(ratings, model):
    text = MatrixCompleter(penalty=2).fit(ratings[0].astype(str), ratings[1])
    with pytest.raises(InputError, match=r"row ids were text .* now hold numbers"):
        text.predict(ratings[0])
    with pytest.raises(InputError, match=r"were numbers .* now hold text"):
        model.recommend("3")


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.zeros((0, 2)), [], "no rows"),
        (sparse.csr_array((3, 3)), None, "every one is missing"),
        ([(0, 0)], [np.nan], "every one is missing"),
        ([(0, 0)], [np.inf], "must be finite"),
        ([(0, 0)], ["good"], "must hold numbers"),
        ([(0, 0)], [1, 2], "1 rows, but y has 2"),
        ([(0, 0, 1)], [1], "two columns"),
        ([("a", 0), (None, 1)], [1, 2], "row ids have a missing value in row 1"),
        (np.array([(0, 0), (1, np.nan)]), [1, 2], "column ids have a missing value in row 1"),
        ([([1], 0)], [1], "cannot serve as ids"),
        (np.ones((5, 3)), None, "looks like a list of ids"),
        (pd.DataFrame({"user": ["a"], "rating": [1]}), None, "text in 'user'"),
        (sparse.eye_array(2), [1, 2], "y must be None"),
    ],
)
def test_bad_input_is_named(X, y, message):
    with pytest.raises(InputError, match=message):
        MatrixCompleter().fit(X, y)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": 0},
        {"penalty": "big"},
        {"radius": -1},
        {"radius": 1, "penalty": 1},
        {"weighting": 2},
        {"max_rank": 1.5},
        {"tol": np.nan},
        {"bias_penalty": 0},
    ],
)
def test_bad_parameters_are_named(ratings, options):
    with pytest.raises(InputError, match=next(iter(options))):
        MatrixCompleter(**options).fit(*ratings)


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        MatrixCompleter().recommend()
    assert not hasattr(MatrixCompleter(), "rank_")


@pytest.mark.parametrize("count", [1, 7, 25, 1000])
def test_recommend_matches_a_full_sort(ratings, model, count):
    scores = unclipped(model)
    assert model.recommend(n=1, exclude_rated=False).items[:, 0].tolist() == scores.argmax(axis=1).tolist()
    scores[tuple(ratings[0].T)] = np.nan
    ranking = model.recommend(n=count)
    for user, line in enumerate(scores):
        best = np.argsort(-line)[: min(count, np.isfinite(line).sum())].tolist()
        assert ranking.items[user].tolist() == best + [None] * (min(count, 40) - len(best))
        assert model.recommend(user, count).items.tolist() == best
        np.testing.assert_array_equal(
            ranking.scores[user, : len(best)], model.predict([(user, j) for j in best])
        )


def test_recommending_to_many_users_takes_bounded_memory(model):
    rng, (users, items) = np.random.default_rng(0), (135_000, 4_600)
    rows, columns = blank_table(0, users, model.rank_, "f4"), blank_table(1, items, model.rank_, "f4")
    rows[:, 2], columns[:, 1] = rng.random(users), -np.arange(items)
    large = deepcopy(model).set_params(n_jobs=2)
    large.ids_ = Ids(np.arange(users)), Ids(np.arange(items))
    rated = {"rated_starts": np.arange(users + 1), "rated": np.zeros(users, np.int32)}
    large.completion_ = replace(model.completion_, rows=rows, columns=columns, **rated)
    tracemalloc.start()
    ranking = large.recommend()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # All the scores would take 2.5 GB.
    assert (ranking.items == np.arange(1, 11)).all()


def test_similar_items_are_the_largest_cosines(model):
    directions = model.column_factors_ / np.linalg.norm(model.column_factors_, axis=1, keepdims=True)
    cosines = directions @ directions.T - 3 * np.eye(40)
    ranking = model.similar_items(n=4)
    np.testing.assert_array_equal(ranking.items, np.argsort(-cosines)[:, :4])
    np.testing.assert_allclose(ranking.scores, -np.sort(-cosines)[:, :4], atol=1e-5)
    with pytest.raises(InputError, match="not seen the item 77"):
        model.similar_items([1, 77])


def test_folding_in_a_users_ratings_gives_their_fitted_row(ratings, model):
    pairs, values = ratings
    copies = pairs + np.array([100, 0])
    grown = deepcopy(model).fold_in(copies, values)
    np.testing.assert_allclose(grown.predict(copies), model.predict(pairs), atol=1e-3)
    np.testing.assert_array_equal(grown.predict(pairs), model.predict(pairs))
    np.testing.assert_array_equal(grown.recommend([107, 3], 3).items, model.recommend([7, 3], 3).items)


def test_a_new_user_with_five_ratings_gets_recommendations(model):
    given = {0: 3.0, 5: -2.0, 9: 1.0, 20: 0.5, 31: 2.0}
    visitor = model.recommend(ratings=given, n=40)
    assert sorted(visitor.items) == sorted(set(range(40)) - set(given))
    grown = deepcopy(model).fold_in([(500, item) for item in given], [*given.values()])
    np.testing.assert_array_equal(grown.recommend(500, 40).scores, visitor.scores)
    with pytest.warns(UserWarning, match="1 of 6 ratings are of items"):
        np.testing.assert_array_equal(model.recommend(ratings={**given, 77: 1}, n=40).items, visitor.items)


def test_folding_in_a_known_user_never_forgets_ratings(ratings, model):
    pairs, values = ratings
    grown, favourite = deepcopy(model), int(model.recommend(7, 1).items[0])
    with pytest.raises(InputError, match="knows the user 7"):
        grown.fold_in([(7, favourite)], [-3])
    own = pairs[:, 0] == 7
    grown.fold_in(np.vstack([pairs[own], [(7, favourite), (-1, 2)]]), np.append(values[own], [-3, 1]))
    assert favourite not in grown.recommend(7, 40).items
    assert 2 not in grown.recommend(-1, 40).items
    np.testing.assert_array_equal(
        grown.recommend([6, 8, 59], 40).items, model.recommend([6, 8, 59], 40).items
    )


def test_a_warm_start_on_new_data_is_quicker_and_as_good(make_ratings):
    pairs, values, _ = make_ratings(200, 100, share=0.3)
    old = (pairs[:, 0] >= 5) & (pairs[:, 1] != 50)
    warm = MatrixCompleter(warm_start=True).fit(pairs[old], values[old]).fit(pairs, values)
    cold = MatrixCompleter(penalty=warm.penalty_).fit(pairs, values)
    assert warm.path_ is None
    assert warm.n_iter_ < cold.n_iter_
    assert warm.certificate_.upper == pytest.approx(cold.certificate_.upper, rel=1e-4)


def test_files_and_pickles_keep_everything(ratings, tmp_path):
    model = MatrixCompleter().fit(*ratings).fold_in([(99, 1)], [2.0])
    hedgerow.save(model, tmp_path / "model")
    for loaded in (hedgerow.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert loaded.certificate_ == model.certificate_
        np.testing.assert_array_equal(loaded.path_.rmse, model.path_.rmse)
        np.testing.assert_array_equal(loaded.recommend().scores, model.recommend().scores)
        np.testing.assert_array_equal(loaded.recommend(ratings={3: 1}), model.recommend(ratings={3: 1}))


@pytest.mark.parametrize(
    "damage",
    [
        {"rated": np.full(3, 40, np.int32)},
        {"rated_starts": np.arange(61)[::-1].copy()},
        {"scale": 0.0},
        {"columns": blank_table(1, 39, 3, "f4")},
    ],
)
def test_inconsistent_state_is_refused(model, damage, tmp_path):
    broken = deepcopy(model)
    broken.completion_ = replace(model.completion_, **damage)
    with pytest.raises(InputError):
        hedgerow.save(broken, tmp_path / "model")


def test_it_works_in_a_grid_search_and_from_many_threads(ratings, model):
    assert GridSearchCV(MatrixCompleter(), {"penalty": [2, 500]}, cv=3).fit(*ratings).best_params_ == {
        "penalty": 2
    }
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: MatrixCompleter(penalty=2, tol=1e-6).fit(*ratings), range(4)))
    assert all(fit.certificate_ == model.certificate_ for fit in fits)
