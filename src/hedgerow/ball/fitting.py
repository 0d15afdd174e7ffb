"""SVDD from end to end, on blocks of a table: sample, embed, choose the kernel, solve and calibrate."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hedgerow.ball.bandwidth import WIDEST, plain_rate, sharpness
from hedgerow.ball.calibration import Calibration, calibrate
from hedgerow.ball.device import placed
from hedgerow.ball.embedding import FAR, Embedding
from hedgerow.ball.kernels import Exponential, Kernel, Linear, Polynomial
from hedgerow.ball.rows import Matrix, RowBlock
from hedgerow.ball.soft import solve_soft_ball
from hedgerow.ball.table import Prepared, TableBlock, prepare
from hedgerow.core.blocks import Blocks
from hedgerow.core.budget import Budget
from hedgerow.core.certificate import Certificate
from hedgerow.core.device import Device
from hedgerow.core.errors import InputError
from hedgerow.core.schema import Schema
from hedgerow.core.types import Array

_PAIRS = 5e8  # Of rows and support rows, ν·n², past which the default is a sample.


@dataclass(frozen=True)
class Options:
    """`SVDD`'s parameters, checked. `gamma` is None for "auto", and `max_samples` infinite for None."""

    kernel: str
    nu: float
    gamma: float | None
    degree: int
    coef0: float
    standardize: bool
    tol: float
    max_samples: float
    seed: int
    device: Device | None = None  # Where kernel sums are taken.


class Fit(NamedTuple):
    """The fitted state of `SVDD`, whose docstring describes it."""

    embedding: Embedding | None
    kernel: Kernel | None
    support: Array
    support_vectors: Matrix
    support_scores: Array
    dual_coef: Array
    center_norm: float
    radius: float
    offset: float
    calibration: Calibration
    certificate: Certificate


def default_sample(nu: float) -> float:
    """Return the most rows that are fitted by default: 100,000 at ν = 0.05, and all of them at ν = 0."""
    return round(math.sqrt(_PAIRS / nu)) if nu > 1e-12 else math.inf


def fit_table(
    table: Blocks[TableBlock], schema: Schema, options: Options, budget: Budget, threads: int
) -> Fit:
    """Fit the rows of `table`, which `schema` encoded."""
    blocks, rows = prepare(table, schema.width, options.max_samples, options.seed)
    centred, is_sparse = options.kernel != "poly", blocks.recipe.stay_sparse
    embedding = Embedding.learn(blocks, schema, options.standardize, centred, is_sparse)
    blocks = Prepared(table, blocks.recipe._replace(embedding=embedding))
    kernel, multiple = _choose_kernel(blocks, options, threads)
    while True:
        fit = fit_rows(blocks, rows, placed(kernel, options.device), options, budget, threads)
        # The count of cells is an estimate. Should a lone row be able to hide, widen the kernel after all.
        lone_weight = fit.calibration.p[0] / max(options.nu, 1e-300)
        if multiple <= WIDEST or budget.expired or math.exp(fit.offset) > 1.1 * lone_weight:
            return fit._replace(embedding=embedding, kernel=kernel)
        step = max(0.7, WIDEST / multiple)
        kernel, multiple = replace(kernel, gamma=kernel.gamma * step), round(multiple * step, 6)


def fit_rows(
    blocks: Prepared, rows: int, kernel: Kernel, options: Options, budget: Budget, threads: int
) -> Fit:
    """Fit prepared rows, which come from a table of `rows` rows."""
    ball = solve_soft_ball(blocks, kernel, options.nu, options.tol, budget, threads)
    budget.report(0, note="calibrating")
    kept = np.flatnonzero(ball.weights)
    numbers, copies = map(np.concatenate, zip(*blocks.run(_origins, ball.working.index), strict=True))
    place = ball.working.index.argsort().argsort()
    numbers, copies = numbers[place], copies[place]
    calibration, held_out, lowest, fitted = calibrate(blocks, kernel, ball, copies, budget, threads)
    offset = calibration.threshold(options.nu) if calibration.resolves(options.nu) else lowest

    sampled = blocks.recipe.rate < math.inf
    among = f"a random sample of {fitted:,} of the {rows:,} rows" if sampled else f"all {rows:,} rows"
    if options.nu == 0:
        scope = f"the radius of any ball in feature space that holds {among}"
    else:
        scope = (
            f"the root mean square distance of the farthest {100 * options.nu:g}% of {among}, "
            "from any centre in feature space"
        )
    if ball.converged:
        reason = "The gap is within tol"
    elif budget.expired:
        reason = "max_time ran out; raise it for a tighter ball"
    else:
        reason = "Rounding errors stopped the progress; raise tol"
    certificate = Certificate(ball.lower, ball.upper, ball.converged, reason, scope)

    kept = kept[numbers[kept].argsort()]
    weights = ball.weights[kept] / ball.weights.sum()
    support = (numbers[kept], ball.working.rows[kept], held_out[kept], weights)
    radius = math.sqrt(ball.squared_radius)
    return Fit(None, kernel, *support, ball.norm, radius, offset, calibration, certificate)


def _choose_kernel(blocks: Prepared, options: Options, threads: int) -> tuple[Any, float]:
    """Return the kernel and, if its width was fitted, the multiple of the plain rate that it has; else 0."""
    if not options.standardize and max(blocks.run(_magnitude)) >= FAR:
        raise InputError(f"X has values of {FAR:g} or more, whose squares overflow. Use standardize=True.")
    if options.kernel == "linear":
        return Linear(), 0.0
    manhattan = options.kernel == "laplacian"
    gamma = options.gamma or plain_rate(blocks, manhattan)
    if options.kernel == "poly":
        return Polynomial(gamma, options.coef0, options.degree), 0.0
    kernel = Exponential(gamma, manhattan)
    if options.gamma:
        return kernel, 0.0
    multiple = sharpness(blocks, kernel, options.nu, threads)
    return replace(kernel, gamma=multiple * gamma), multiple


def _magnitude(block: RowBlock) -> float:
    values = block.rows.data if sparse.issparse(block.rows) else block.rows
    return float(max(values.max(initial=0.0), -values.min(initial=0.0)))


def _origins(block: RowBlock, index: Array) -> tuple[Array, Array]:
    """Return the number in the table, and the count of copies, of the rows here that are in `index`."""
    positions = block.positions_of(index)
    return block.numbers[positions], block.copies[positions]
