"""Zero-sum games against HiGHS, OR-Tools and Nashpy, and forecast combination against a NumPy loop.

Every answer's gap is recomputed here from its strategies. A peer's time leaves out building its model.
"""

import itertools
import math
import multiprocessing
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from benchmarks.harness import Settings, best_time, geometric_mean, show
from hedgerow import combine_forecasts, solve_game
from hedgerow.core.threads import parallel_map
from hedgerow.io.game_files import read_game

PEERS = ("HiGHS simplex", "HiGHS interior point", "HiGHS PDLP", "OR-Tools PDLP")
PATIENCE = 60.0  # Seconds after which a peer is stopped, if no other peer has finished.


def uniform(height: int, width: int, dtype: type = np.float64) -> np.ndarray:
    return np.random.default_rng(0).random((height, width), dtype)


def blotto(troops: int, rival_troops: int, fields: int) -> np.ndarray:
    """The row player wins 1 for taking more fields than the rival."""

    def plans(total: int) -> np.ndarray:
        every = itertools.product(range(total + 1), repeat=fields)
        return np.array([plan for plan in every if sum(plan) == total], np.int8)

    return np.sign(np.sign(plans(troops)[:, None] - plans(rival_troops)).sum(axis=2)).astype(float)


def elo(agents: int, noise: float) -> np.ndarray:
    rng = np.random.default_rng(0)
    skill = rng.normal(size=agents)
    scores = expit(skill[:, None] - skill) + noise * rng.normal(size=(agents, agents))
    return (scores - scores.T) / 2


def low_rank(size: int, rank: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return rng.normal(size=(size, rank)) @ rng.normal(size=(rank, size))


def scattered(size: int, per_row: int) -> Any:
    """Entries of both signs, and enough of them that every row has a negative one: no pure saddle point."""
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((size, size), density=per_row / size, rng=rng, format="csr")
    matrix.data = rng.uniform(-1, 1, matrix.nnz)
    assert matrix.min(axis=1).max() < matrix.max(axis=0).min()
    return matrix


STRUCTURED: dict[str, Callable[[], Any]] = {
    "Blotto, 10 troops, 5 fields": lambda: blotto(10, 10, 5),
    "Blotto, 18 against 17 troops, 4 fields": lambda: blotto(18, 17, 4),
    "Elo, noise 0.1": lambda: elo(1000, 0.1),
    "Elo, noise 1": lambda: elo(1000, 1.0),
    "Rank 10": lambda: low_rank(1000, 10),
    "Uniform, wide": lambda: uniform(100, 50_000),
}


def true_gap(matrix: Any, p: np.ndarray, q: np.ndarray) -> float:
    """Return the gap of two strategies, as a share of the range of all payoffs."""
    p, q = np.maximum(p, 0), np.maximum(q, 0)
    if not (p.any() and q.any()):
        return math.inf
    return float((matrix @ q).max() / q.sum() - (p @ matrix).min() / p.sum()) / float(
        matrix.max() - matrix.min()
    )


def _program(matrix: Any) -> tuple[np.ndarray, Any, np.ndarray, np.ndarray]:
    """Maximise v where Mᵀp − v ≥ 0 and Σp = 1. Returns costs, constraints, and the floors of both."""
    height, width = matrix.shape
    blocks = [[sparse.csc_array(matrix.T), -np.ones((width, 1))], [np.ones((1, height)), None]]
    constraints = sparse.csc_matrix(sparse.block_array(blocks))
    return (
        np.append(np.zeros(height), -1),
        constraints,
        np.append(np.zeros(height), -np.inf),
        np.eye(1, width + 1, width)[0],
    )


def _highs(matrix: Any, peer: str, accuracy: float, threads: int, limit: float) -> tuple[float, Any, Any]:
    import highspy

    costs, constraints, floors, row_floors = _program(matrix)
    model = highspy.HighsLp()
    model.num_row_, model.num_col_ = constraints.shape
    model.col_cost_, model.col_lower_, model.col_upper_ = costs, floors, np.full(len(costs), np.inf)
    model.row_lower_, model.row_upper_ = row_floors, np.where(row_floors > 0, 1, np.inf)
    held = model.a_matrix_
    held.start_, held.index_, held.value_ = constraints.indptr, constraints.indices, constraints.data
    highs = highspy.Highs()
    solver = {"HiGHS simplex": "simplex", "HiGHS interior point": "ipm", "HiGHS PDLP": "pdlp"}[peer]
    options = {"output_flag": False, "solver": solver, "threads": threads, "time_limit": limit}
    for name, value in (
        options | ({"kkt_tolerance": max(accuracy, 1e-10)} if solver == "pdlp" else {})
    ).items():
        highs.setOptionValue(name, value)
    highs.passModel(model)
    seconds = best_time(highs.run, 1)[0]
    return seconds, highs.getSolution().col_value, highs.getSolution().row_dual


def _or_tools(matrix: Any, peer: str, accuracy: float, threads: int, limit: float) -> tuple[float, Any, Any]:
    from ortools.pdlp import solvers_pb2
    from ortools.pdlp.python import pdlp

    costs, constraints, floors, row_floors = _program(matrix)
    model = pdlp.QuadraticProgram()
    model.objective_vector, model.constraint_matrix = costs, constraints
    model.variable_lower_bounds, model.variable_upper_bounds = floors, np.full(len(costs), np.inf)
    model.constraint_lower_bounds, model.constraint_upper_bounds = (
        row_floors,
        np.where(row_floors > 0, 1, np.inf),
    )
    options = solvers_pb2.PrimalDualHybridGradientParams(num_threads=threads)
    options.termination_criteria.time_sec_limit = limit
    criteria = options.termination_criteria.simple_optimality_criteria
    criteria.eps_optimal_absolute = criteria.eps_optimal_relative = accuracy
    seconds, result = best_time(lambda: pdlp.primal_dual_hybrid_gradient(model, options), 1)
    return seconds, result.primal_solution, result.dual_solution


def _peer_seconds(matrix: Any, peer: str, tol: float, threads: int, limit: float) -> float:
    """Time a peer at the loosest of its own tolerances that gives a true gap within `tol`."""
    solve = _or_tools if peer.startswith("OR-Tools") else _highs
    for accuracy in tol * 10.0 ** np.arange(1, -3, -1) if "PDLP" in peer else [tol]:
        seconds, primal, dual = solve(matrix, peer, accuracy, threads, limit)
        if seconds >= limit:
            break
        if true_gap(matrix, np.array(primal)[:-1], np.array(dual)[:-1]) <= tol:
            return seconds
    return math.inf


def _race(name: str, matrix: Any, tol: float, settings: Settings, first: str) -> list[Any]:
    """Time us, and then each peer for as long as it could still be the fastest, starting with `first`."""
    seconds, solution = best_time(lambda: solve_game(matrix, tol=tol, n_jobs=settings.threads), 4)
    gap = true_gap(matrix, solution.row_strategy, solution.column_strategy)
    assert gap <= tol
    fastest, winner = PATIENCE, "none; all were stopped"
    for peer in sorted(PEERS, key=first.__ne__):
        # OR-Tools holds its own HiGHS, so the two cannot be loaded into one process.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            taken = pool.apply(_peer_seconds, (matrix, peer, tol, settings.threads, fastest))
        if taken < fastest:
            fastest, winner = taken, peer
    return [name, "{} x {}".format(*matrix.shape), seconds, f"{gap:.0e}", winner, fastest, fastest / seconds]


_RACE = ["game", "size", "Hedgerow s", "its gap", "fastest peer", "peer s", "ratio"]


def bench_dense(settings: Settings) -> None:
    show(_RACE, (_race("Uniform", uniform(n, n), 1e-9, settings, PEERS[1]) for n in (1000, 2000)))


def bench_structured(settings: Settings) -> None:
    rows = [_race(name, make(), 1e-6, settings, PEERS[1]) for name, make in STRUCTURED.items()]
    show(_RACE, rows)
    print(f"Geometric mean of the ratios: {geometric_mean(row[-1] for row in rows):.1f}\n")


def bench_sparse(settings: Settings) -> None:
    show(_RACE, [_race("40 entries a row", scattered(20_000, 40), 1e-6, settings, PEERS[3])])


def bench_small(settings: Settings) -> None:
    import nashpy

    def rows() -> Iterator[list[Any]]:
        folder = settings.folder("games")
        games = {path.name: np.load(path) for path in sorted(folder.glob("*.npy"))}
        games |= {
            path.name: read_game(path).values for path in sorted(folder.glob("nfg/*")) if path.stem != "pd"
        }
        for name, matrix in (games | {"uniform": uniform(3, 3)}).items():
            ours, solution = best_time(lambda matrix=matrix: solve_game(matrix, n_jobs=settings.threads), 20)
            theirs = best_time(nashpy.Game(matrix).linear_program, 20, 0.5)[0]
            size, gap = "{} x {}".format(*matrix.shape), f"{solution.certificate.gap:.0e}"
            yield [name, size, round(solution.value, 9) + 0, gap, 1e3 * ours, 1e3 * theirs, theirs / ours]

    show(["game", "size", "value", "gap", "Hedgerow ms", "Nashpy ms", "ratio"], rows())


def bench_huge(settings: Settings) -> None:
    """Compare an iteration, all overheads included, with the fastest of two ways to read the matrix once."""
    matrix = uniform(20_000, 20_000, np.float32)
    ones, halves = np.ones(20_000, np.float32), np.array_split(matrix, settings.threads)
    solve_game(matrix[:500, :500], method="pdhg", tol=1e-2)
    reads = lambda: parallel_map(np.max, halves, settings.threads), lambda: matrix @ ones
    read = min(best_time(job, 5)[0] for job in reads)
    time.sleep(0.5)  # The BLAS's threads spin for a while.
    seconds, solution = best_time(lambda: solve_game(matrix, tol=1e-4, n_jobs=settings.threads), 1)
    tracemalloc.start()
    solve_game(matrix, tol=1e-4, n_jobs=settings.threads)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    steps = solution.iterations
    show(
        ["seconds", "gap", "iterations", "one read s", "reads an iteration", "extra memory MB", "matrix MB"],
        [
            [
                seconds,
                solution.certificate.gap,
                steps,
                read,
                seconds / steps / read,
                peak / 1e6,
                matrix.nbytes / 1e6,
            ]
        ],
    )


def _numpy_loop(forecasts: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """AdaHedge with the gradient trick, as one would write it in NumPy."""
    weights, predictions = np.empty(forecasts.shape), np.empty(len(outcomes))
    totals, gap, log_count = np.zeros(forecasts.shape[1]), 1e-300, math.log(forecasts.shape[1])
    for t, (row, outcome) in enumerate(zip(forecasts, outcomes, strict=True)):
        rate, before = log_count / gap, totals.min()
        shares = np.exp(rate * (before - totals))
        mass = shares.sum()
        predictions[t] = prediction = np.divide(shares, mass, out=weights[t]) @ row
        slope = 2 * (prediction - outcome)
        totals += slope * row
        after = totals.min()
        mix_loss = after - before - math.log(np.exp(rate * (after - totals)).sum() / mass) / rate
        gap += max(slope * prediction - mix_loss, 0)
    return predictions


def bench_forecasts(settings: Settings) -> None:
    rng = np.random.default_rng(0)
    outcomes = rng.normal(size=1_000_000)
    forecasts = outcomes[:, None] + rng.normal(size=20) + rng.normal(size=(len(outcomes), 20))
    ours, result = best_time(lambda: combine_forecasts(forecasts, outcomes), 4)
    theirs, predictions = best_time(lambda: _numpy_loop(forecasts, outcomes), 1)
    difference = float(abs(result.predictions - predictions).max())
    show(
        ["Hedgerow s", "NumPy loop s", "ratio", "largest difference"],
        [[ours, theirs, theirs / ours, difference]],
    )
