"""A lost worker, or an interrupted fit, costs time and not the result."""

import os
import signal
import threading
import time

import dask.array as da
import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import hedgerow
import hedgerow.dask
from hedgerow.dask.executor import Hosts

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture
def kill_a_worker(client, monkeypatch):
    """Kill one of the cluster's own worker processes, just before a fit's n-th call."""

    def arrange(at):
        run, calls, victim = Hosts.run, [], min(client.run(os.getpid).values())

        def counted(*arguments):
            calls.append(1)
            if len(calls) == at:
                os.kill(victim, signal.SIGKILL)
            return run(*arguments)

        monkeypatch.setattr(Hosts, "run", counted)

    return arrange


def test_boosting_survives_a_killed_worker(rows, kill_a_worker, caplog):
    X, y = rows
    options = {"estimator": DecisionTreeClassifier(max_depth=3), "n_estimators": 12}
    kill_a_worker(45)
    spread = hedgerow.dask.AdaBoostClassifier(**options).fit(da.from_array(X, (700, -1)), y)
    assert "read again" in caplog.text
    local = hedgerow.AdaBoostClassifier(**options).fit(X, y)
    np.testing.assert_array_equal(spread.decision_function(X), local.decision_function(X))


def test_completion_survives_a_killed_worker(kill_a_worker, caplog):
    rng = np.random.default_rng(0)
    pairs, values = rng.integers(40, size=(900, 2)), rng.normal(size=900)
    kill_a_worker(14)
    spread = hedgerow.dask.MatrixCompleter(penalty=7.0, tol=1e-3).fit(da.from_array(pairs, (300, 2)), values)
    assert "read again" in caplog.text
    local = hedgerow.MatrixCompleter(penalty=7.0, tol=1e-3).fit(pairs, values).certificate_
    assert spread.certificate_.lower <= local.upper and local.lower <= spread.certificate_.upper


@pytest.mark.skipif(threading.current_thread() is not threading.main_thread(), reason="needs signals")
def test_an_interrupted_fit_stops_at_once_and_resumes_from_its_checkpoint(rows, tmp_path):
    X, y = rows
    lazy, tree, path = (
        da.from_array(X, (1000, -1)),
        DecisionTreeClassifier(max_depth=2),
        tmp_path / "progress",
    )
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sent = []

    def interrupt():
        while not path.exists():
            time.sleep(0.05)
        sent.append(time.monotonic())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt), hedgerow.checkpoint(path, every=0.5):
        hedgerow.dask.AdaBoostClassifier(tree, n_estimators=10**6).fit(lazy, y)
    assert time.monotonic() - sent[0] < 10
    with hedgerow.checkpoint(path):
        resumed = hedgerow.dask.AdaBoostClassifier(tree, n_estimators=150).fit(lazy, y)
    local = hedgerow.AdaBoostClassifier(tree, n_estimators=150).fit(X, y)
    np.testing.assert_array_equal(resumed.estimator_weights_, local.estimator_weights_)
