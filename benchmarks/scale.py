"""Boosting on a Dask cluster and from Parquet past memory, and the solvers on a GPU."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import hedgerow
from benchmarks.harness import Settings, SkippedError, best_time, show
from benchmarks.trees import ROUNDS, WIDTH, ours, table

_PART = 1_000_000


def _spread(parts: int, rows: int = _PART) -> list[Any]:
    """Return X and y, made on the workers and held in their memory."""
    import dask
    import dask.array as da
    from distributed import wait

    made = [dask.delayed(table, nout=2)(rows, seed) for seed in range(parts)]
    X = da.concatenate([da.from_delayed(X, (rows, WIDTH), np.float32) for X, _ in made])
    y = da.concatenate([da.from_delayed(y, (rows,), np.int8) for _, y in made])
    held = dask.persist(X, y)
    wait(held)
    return list(held)


def _on_cluster(depth: int = 6, rounds: int = ROUNDS) -> Any:
    import hedgerow.dask

    return hedgerow.dask.AdaBoostClassifier(**ours(depth, 1, rounds).get_params(deep=False))


def bench_cluster(settings: Settings) -> None:
    """10M x 28 in the memory of one-thread workers, one for each thread: 100 rounds of depth 6."""
    from distributed import Client
    from lightgbm.dask import DaskLGBMClassifier
    from xgboost.dask import DaskXGBClassifier

    from hedgerow.dask.session import local_cluster

    shared = {"n_estimators": ROUNDS, "max_depth": 6}
    models = {
        "hedgerow.dask": _on_cluster,
        "xgboost.dask": partial(DaskXGBClassifier, **shared),
        "lightgbm.dask": partial(DaskLGBMClassifier, **shared, num_leaves=64, verbose=-1),
    }
    seconds = {}
    for name, make in models.items():
        with local_cluster(settings.threads, 1, memory_limit=None) as cluster, Client(cluster):
            make().fit(*_spread(4, 1000))  # Imports and kernels are loaded.
            seconds[name] = best_time(partial(make().fit, *_spread(10)), 1)[0]
    X, y = map(np.concatenate, zip(*(table(_PART, seed) for seed in range(10)), strict=True))
    ours(6, settings.threads, 2).fit(X[:200_000], y[:200_000])
    seconds["Hedgerow, in one process"] = best_time(partial(ours(6, settings.threads).fit, X, y), 1)[0]
    show(
        ["Fit", "Seconds", "Over hedgerow.dask"],
        ([name, s, s / seconds["hedgerow.dask"]] for name, s in seconds.items()),
    )


def bench_traffic(settings: Settings) -> None:
    """The messages of a round between the client and one worker: the difference of 25 rounds and 5."""
    from distributed import Client

    from hedgerow.dask.session import local_cluster

    def watch() -> None:
        from hedgerow.dask.host import Host

        answer, Host.traffic = getattr(Host, "plain", Host.answer), np.zeros(3)

        def counted(host: Host, message: bytes) -> bytes:
            reply = answer(host, message)
            Host.traffic += 1, len(message), len(reply)
            return reply

        Host.plain, Host.answer = answer, counted

    def traffic(client: Client, data: list[Any], depth: int, rounds: int) -> np.ndarray:
        client.run(watch)
        _on_cluster(depth, rounds).fit(*data)
        return np.mean(list(client.run(lambda: sys.modules["hedgerow.dask.host"].Host.traffic).values()), 0)

    def rows() -> Iterator[list[Any]]:
        with local_cluster(2, 1) as cluster, Client(cluster) as client:
            for count in 50_000, _PART:
                data = _spread(2, count)
                for depth in 1, 6:
                    calls, sent, back = (
                        traffic(client, data, depth, 25) - traffic(client, data, depth, 5)
                    ) / 20
                    yield [f"{2 * count:,}", depth, float(calls), float(sent) / 1e3, float(back) / 1e3]

    show(["Rows", "Depth", "Round trips", "To a worker, kB", "From a worker, kB"], rows())


_STREAM = """
import sys, time, hedgerow
from pathlib import Path
from benchmarks.trees import ours

threads = int(sys.argv[2])
model = hedgerow.AdaBoostClassifier(n_jobs=threads) if sys.argv[3] == "default" else ours(6, threads, 10)
start = time.perf_counter()
hedgerow.fit_parquet(model, sys.argv[1], "y")
peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(time.perf_counter() - start, len(model), peak)
"""


def bench_stream(settings: Settings) -> None:
    """Peak resident memory of a process that fits 50M x 28 float32. Needs Linux and 6 GB of disk."""
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(50):
            X, y = table(_PART, seed)
            part = pa.table([*X.T, y], [*(f"x{at}" for at in range(WIDTH)), "y"])
            pyarrow.parquet.write_table(part, Path(folder) / f"{seed}.parquet", use_dictionary=False)

        def row(job: str) -> list[Any]:
            command = [sys.executable, "-c", _STREAM, folder, str(settings.threads), job]
            seconds, rounds, peak = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()
            return [job, int(rounds), float(seconds), int(peak) * 1024 / 1e9]

        show(["Fit", "Rounds", "Seconds", "Peak memory, GB"], map(row, ("depth 6", "default")))


def bench_gpu(settings: Settings) -> None:
    """The same calls on NumPy, CuPy and PyTorch arrays, with the data already in place."""
    try:
        import cupy
        import torch
    except ImportError:
        raise SkippedError("needs CuPy, PyTorch and a GPU") from None
    rng, threads = np.random.default_rng(0), {"n_jobs": settings.threads}
    jobs = {
        "Game, 20,000 x 20,000 float32, tol 1e-4": (
            rng.random((20_000, 20_000), np.float32),
            lambda data: hedgerow.solve_game(data, tol=1e-4, **threads).certificate,
        ),
        "Ball, 10M x 100 float32": (
            rng.standard_normal((10_000_000, 100), np.float32),
            lambda data: hedgerow.enclosing_ball(data, **threads).certificate,
        ),
        "SVDD, all of 500,000 x 10": (
            rng.standard_normal((500_000, 10)),
            lambda data: hedgerow.SVDD(gamma=0.1, max_samples=None, **threads).fit(data).certificate_,
        ),
    }

    def rows() -> Iterator[list[Any]]:
        for name, (data, job) in jobs.items():
            places = np.asarray, cupy.asarray, partial(torch.asarray, device="cuda")
            seconds, found = zip(*(best_time(partial(job, put(data)), 4, 60) for put in places), strict=True)
            assert max(bounds.lower for bounds in found) <= min(bounds.upper for bounds in found)
            yield [name, *seconds, seconds[0] / seconds[1], seconds[0] / seconds[2]]

    show(["Job", "CPU, s", "CuPy, s", "PyTorch, s", "CuPy's gain", "PyTorch's gain"], rows())
