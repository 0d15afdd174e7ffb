"""The tree engine on large synthetic tables: fitting, prediction, memory and start-up."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import Settings, best_time, show
from hedgerow import AdaBoostClassifier

ROUNDS = 100
WIDTH = 28


def table(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return Gaussian float32 columns, and noisy labels that depend on ten of them and on their products."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, WIDTH), np.float32)
    score = X[:, :6] @ np.linspace(1, 0.2, 6, dtype=np.float32) + X[:, 6] * X[:, 7] + np.sin(2 * X[:, 8])
    return X, (score + np.abs(X[:, 9]) - 0.8 + rng.standard_normal(rows, np.float32) > 0).astype(np.int8)


def ours(depth: int, threads: int, rounds: int = ROUNDS) -> Any:
    return AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), n_estimators=rounds, n_jobs=threads)


def lightgbm(depth: int, threads: int) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(
        n_estimators=ROUNDS, max_depth=depth, num_leaves=2**depth, n_jobs=threads, verbose=-1
    )


def xgboost(depth: int, threads: int) -> Any:
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=ROUNDS, max_depth=depth, n_jobs=threads)


def catboost(depth: int, threads: int) -> Any:
    from catboost import CatBoostClassifier

    return CatBoostClassifier(
        iterations=ROUNDS, depth=depth, thread_count=threads, verbose=0, allow_writing_files=False
    )


def bench_fit(settings: Settings) -> None:
    """The whole fit on 1M rows, binning included, with all rows and columns in every round."""
    X, y = table(1_000_000)

    def rows() -> Iterator[list[Any]]:
        for depth in (1, 6):
            models = (make(depth, settings.threads) for make in (ours, lightgbm, xgboost))
            own, *peers = (best_time(partial(model.fit, X, y), 3, 4)[0] for model in models)
            yield [depth, own, *peers, min(peers) / own]

    show(["Depth", "Hedgerow, s", "LightGBM, s", "XGBoost, s", "Faster by"], rows())


def bench_scikit_learn(settings: Settings) -> None:
    """The same 100 rounds of stumps on 100,000 rows. scikit-learn's AdaBoost has no threads."""
    from sklearn import ensemble

    X, y = table(100_000)
    peer = ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=ROUNDS)
    own, theirs = (best_time(partial(model.fit, X, y), 5)[0] for model in (ours(1, settings.threads), peer))
    show(["Hedgerow, s", "scikit-learn, s", "Faster by"], [[own, theirs, theirs / own]])


def bench_predict(settings: Settings) -> None:
    """Probabilities from 100 trees, for 1M rows and for one."""
    (X, y), (fresh, _) = table(100_000), table(1_000_000, seed=1)

    def one_row(model: Any) -> float:
        row = fresh[:1]
        return 1e3 * best_time(lambda: [model.predict_proba(row) for _ in range(1000)], 5, 1)[0]

    def rows() -> Iterator[list[Any]]:
        for depth in (1, 6):
            models = [make(depth, settings.threads).fit(X, y) for make in (ours, xgboost, catboost)]
            own, xgb, cat = (best_time(partial(model.predict_proba, fresh))[0] for model in models)
            yield [depth, "1M rows, s", own, xgb, cat]
            yield [depth, "one row, µs", *map(one_row, models)]

    show(["Depth", "Input", "Hedgerow", "XGBoost", "CatBoost"], rows())


_MEMORY = """
import sys
from pathlib import Path
from benchmarks.trees import AdaBoostClassifier, ours, table

def status(field):
    return 1024 * int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0])

threads = int(sys.argv[1])
model = AdaBoostClassifier(n_jobs=threads) if sys.argv[2] == "default" else ours(6, threads, 10)
model.fit(*table(1000))
X, y = table(10_000_000)
Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
before = status("VmRSS")
model.fit(X, y)
print(status("VmHWM") - before, X.nbytes)
"""


def bench_memory(settings: Settings) -> None:
    """Peak resident memory above the input, at 10M rows, in a process of its own. Needs Linux."""

    def rows() -> Iterator[list[Any]]:
        for job in ("depth 6", "default"):
            peak, size = map(int, _python("-c", _MEMORY, str(settings.threads), job).stdout.split())
            yield [job, peak / 1e6, size / 1e6, peak / size]

    show(["Fit", "Peak above the input, MB", "Input, MB", "Share"], rows())


def bench_start(settings: Settings) -> None:
    """Whole processes: the help text, and a small default fit with an empty kernel cache and a full one."""
    fit = "import hedgerow, sklearn.datasets as d; X, y = d.load_wine(return_X_y=True)\n"
    fit += "hedgerow.AdaBoostClassifier().fit(X, y).predict(X)"

    def seconds(job: Callable[[], Any]) -> tuple[float, str]:
        start = time.perf_counter()
        compiled = "compiling" in job().stderr
        return time.perf_counter() - start, "yes" if compiled else "no"

    with tempfile.TemporaryDirectory() as cache:
        rows = [
            [
                "hedgerow --help",
                *min(seconds(partial(_python, "-m", "hedgerow.cli", "--help")) for _ in range(5)),
            ]
        ]
        for name in ("First fit", "Second process"):
            rows.append([name, *seconds(partial(_python, "-c", fit, NUMBA_CACHE_DIR=cache))])
    show(["Job", "Seconds", "Says that it compiles"], rows)


def _python(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)
