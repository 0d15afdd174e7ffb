"""The command line on a large CSV file, against DuckDB's bare read plus the same call from Python."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import hedgerow
from benchmarks.harness import Settings, best_time, show
from hedgerow.cli import main
from hedgerow.io.tables import read_table
from hedgerow.io.writing import write_table

ROWS = 1_000_000
COMMAND = (sys.executable, "-m", "hedgerow.cli")


def make_table(rows: int, seed: int = 0) -> pa.Table:
    """20 columns of decimals, 4 of whole numbers, 4 of categories and a label. A few cells are empty."""
    rng = np.random.default_rng(seed)
    decimals, counts = rng.normal(size=(20, rows)).round(5), rng.poisson(30, (4, rows))
    levels = rng.integers(25, size=(4, rows))
    score = decimals[0] * decimals[1] + decimals[2:8].sum(axis=0) / 2 + (levels[0] % 3 - 1) + (counts[0] > 30)
    names = np.array([f"level {level}" for level in range(25)])
    return pa.table(
        {f"x{at}": pa.array(column, mask=rng.random(rows) < 0.01) for at, column in enumerate(decimals)}
        | {f"n{at}": column for at, column in enumerate(counts)}
        | {f"c{at}": names[column] for at, column in enumerate(levels)}
        | {"label": np.where(score + rng.logistic(size=rows) / 2 > 0.5, "yes", "no")}
    )


@contextlib.contextmanager
def csv_file(rows: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        write_table([make_table(min(rows, ROWS // 4))] * max(1, 4 * rows // ROWS), path)
        yield path


def command(*arguments: Any) -> None:
    """Run a command in this process, so that start-up is left aside."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        status = main([str(argument) for argument in arguments])
    assert status == 0, errors.getvalue()


def bench_csv(settings: Settings) -> None:
    import duckdb

    pa.set_cpu_count(settings.threads)
    database = duckdb.connect(config={"threads": settings.threads})
    threads = ("--threads", settings.threads)
    with tempfile.TemporaryDirectory() as folder:
        path, saved, out = (Path(folder) / name for name in ("table.csv", "model", "out.csv"))
        write_table(make_table(5000), path)
        command("fit", path, "-t", "label", "-o", saved)  # Compiles the kernels.
        command("predict", saved, path, "-o", out)
        write_table(make_table(ROWS), path)
        read, table = best_time(lambda: database.read_csv(str(path)).to_arrow_table())
        X, y = table.drop_columns("label"), table["label"]

        def rows() -> Iterator[list[Any]]:
            ours = best_time(lambda: read_table(path))[0]
            yield ["read only", ours, read, 0.0, ours / read]
            for title, rounds in (("fit, defaults", "auto"), ("fit --rounds 20", 20)):
                model = hedgerow.AdaBoostClassifier(n_estimators=rounds, n_jobs=settings.threads)
                fit = ("fit", path, "-t", "label", "-o", saved, *threads)
                fit += () if rounds == "auto" else ("--rounds", rounds)
                call = best_time(lambda model=model: model.fit(X, y))[0]
                ours = best_time(lambda fit=fit: command(*fit))[0]
                yield [title, ours, read, call, ours / (read + call)]
                model = hedgerow.load(saved)
                call = best_time(lambda model=model: model.predict(X))[0]
                ours = best_time(lambda: command("predict", saved, path, "-o", out, *threads))[0]
                yield [f"predict, {model.n_estimators_} trees", ours, read, call, ours / (read + call)]

        print(f"{ROWS:,} rows, {path.stat().st_size / 1e6:.0f} MB\n")
        show(["Job", "Command, s", "DuckDB read, s", "Python call, s", "Ratio"], rows())


def bench_memory(settings: Settings) -> None:
    """The peak memory of `predict` should not grow with the file."""

    def rows() -> Iterator[list[Any]]:
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder) / "model"
            for count in (1000, ROWS, 5 * ROWS):
                with csv_file(count) as path:
                    if not saved.exists():
                        command("fit", path, "-t", "label", "-o", saved, "--rounds", 20)
                    yield [f"{count:,}", path.stat().st_size / 1e6, peak_memory("predict", saved, path)]

    show(["Rows", "File, MB", "Peak resident memory, MB"], rows())


def peak_memory(*arguments: Any) -> float:
    """Return the megabytes that a command needs. Linux only."""
    status = "next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1]"
    program = f"import sys, hedgerow.cli; assert hedgerow.cli.main() == 0; print({status})"
    line = [sys.executable, "-c", program, *map(str, arguments), "-o", os.devnull]
    return int(subprocess.run(line, check=True, capture_output=True).stdout.split()[-1]) * 1024 / 1e6


def bench_startup(settings: Settings) -> None:
    """Whole processes, with the kernels already compiled."""
    with csv_file(1000) as path:
        saved = path.with_name("model")
        jobs = {
            "python -c pass": (sys.executable, "-c", "pass"),
            "hedgerow --help": (*COMMAND, "--help"),
            "hedgerow fit, 1,000 rows": (*COMMAND, "fit", path, "-t", "label", "-o", saved),
            "hedgerow predict, 1,000 rows": (*COMMAND, "predict", saved, path),
            "import sklearn.ensemble": (sys.executable, "-c", "import sklearn.ensemble"),
        }

        def seconds(line: tuple[Any, ...]) -> float:
            return best_time(lambda: subprocess.run(line, check=True, capture_output=True))[0]

        show(["Process", "Seconds"], ([title, seconds(line)] for title, line in jobs.items()))
