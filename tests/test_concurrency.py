"""Every solver gives the same result from many threads at once, in a forked child, and under joblib."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

import hedgerow
from hedgerow.core.threads import thread_count

X = np.random.default_rng(0).normal(size=(2000, 6))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2]
JOBS = {
    "classifier": lambda: hedgerow.AdaBoostClassifier(n_estimators=16).fit(X, SIGNAL > 0).predict_proba(X),
    "margin": lambda: hedgerow.MarginBoostClassifier(nu=0.6).fit(X, SIGNAL > 0).predict_proba(X),
    "regressor": lambda: hedgerow.AdaBoostRegressor(n_estimators=16).fit(X, SIGNAL).predict(X),
    "game": lambda: hedgerow.solve_game(X.reshape(100, 120)).value,
    "imputer": lambda: hedgerow.LowRankImputer().fit_transform(np.where(X > 1.5, np.nan, X)[:300]),
    "ball": lambda: hedgerow.enclosing_ball(X).center,
    "novelty": lambda: hedgerow.SVDD().fit(X).score_samples(X),
}


def run(name):
    return JOBS[name]()


@pytest.fixture(scope="module")
def expected():
    return [run(name) for name in JOBS]


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-6, atol=1e-9)


def test_from_many_threads(expected):
    with ThreadPoolExecutor(8) as pool:
        assert_same(pool.map(run, [*JOBS] * 3), expected * 3)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork(expected):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_same(pool.map_async(run, JOBS).get(120), expected)


def test_under_joblib_each_worker_keeps_to_its_share_of_the_cores(expected, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    jobs = [*JOBS.values(), lambda: thread_count(None)]
    with joblib.parallel_config("loky"):
        *results, threads = joblib.Parallel(2)(joblib.delayed(job)() for job in jobs)
    assert_same(results, expected)
    assert threads == max(joblib.cpu_count() // 2, 1)
