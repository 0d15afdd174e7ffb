"""SVDD as a graph: columns to coordinates, kernel sums over the support, and the verdict."""

from typing import Any

import numpy as np

from hedgerow.ball.calibration import Calibration
from hedgerow.ball.embedding import FAR, Embedding
from hedgerow.ball.kernels import Exponential, Linear, Polynomial
from hedgerow.ball.rows import dense, squared_norms
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.io.onnx_export.graph import PANEL, Graph
from hedgerow.io.onnx_export.inputs import ROWS, Inputs

_LOWEST = float(np.finfo(np.float64).min)
_EXPANDABLE = 1000.0  # Up to this gamma·‖s‖², expanding ‖x − s‖² moves a score by about 1e-12 at most.


def write_detector(graph: Graph, inputs: Inputs, model: Any) -> None:
    """Add the outputs of `predict`, `decision_function` and `p_values`."""
    if model.embedding_ is None:
        raise InputError('An SVDD with kernel="precomputed" cannot be exported: its kernel is your own code.')
    points, kernel = _coordinates(graph, inputs, model.embedding_), model.kernel_
    support, weights = model.support_vectors_, model.dual_coef_
    if isinstance(kernel, Linear):
        kernel, support, weights = Polynomial(1.0, 0.0, 1), (weights @ support)[None], np.ones(1)
    graph.expect(8 * support.shape[0] * support.shape[1])
    if isinstance(kernel, Exponential):
        scores = _log_sums(graph, points, kernel, dense(support), weights)
    else:
        scores = _closeness(graph, points, kernel, dense(support), weights, model.center_norm_)
    scores = graph.apply("Squeeze", scores, [1])
    inside = graph.apply("GreaterOrEqual", scores, model.offset_)
    graph.output("label", graph.apply("Where", inside, 1, -1), np.int64, [ROWS])
    graph.output("scores", graph.apply("Sub", scores, model.offset_), np.float64, [ROWS])
    graph.output("p_values", _p_values(graph, scores, model.calibration_), np.float64, [ROWS])


def _coordinates(graph: Graph, inputs: Inputs, embedding: Embedding) -> str:
    parts = []
    if len(embedding.numbers):
        numbers = inputs.numbers(embedding.numbers)
        filled = graph.apply("Where", graph.apply("IsNaN", numbers), embedding.fill, numbers)
        scaled = graph.apply("Div", graph.apply("Sub", filled, embedding.center), embedding.scale)
        parts.append(graph.apply("Clip", scaled, -FAR, FAR))
    if len(embedding.gaps):
        parts.append(graph.cast(graph.apply("IsNaN", inputs.numbers(embedding.gaps)), np.float64))
    first = len(embedding.numbers) + len(embedding.gaps)
    for column, slots in sorted(embedding.slots.items()):
        own = slots - first
        codes = inputs.codes(column, own[:-2], int(own[-2]), int(own[-1]))
        parts.append(graph.apply("Gather", np.eye(own.max() + 1), codes))
        first += own.max() + 1
    return graph.side_by_side(parts)


def _log_sums(graph: Graph, points: str, kernel: Exponential, support: Array, weights: Array) -> str:
    """Return ln Σ α_s k(x, s) as a column. It is summed in logarithms, since far rows' terms underflow."""
    gamma, start = kernel.gamma, graph.rows_of(np.array([_LOWEST]), points)
    sizes = gamma * squared_norms(support)

    def add_to(body: Graph, total: str, exponents: str) -> str:
        return body.apply("ReduceLogSumExp", body.side_by_side([total, exponents]), [1])

    if not kernel.manhattan and sizes.max() <= _EXPANDABLE:

        def by_products(body: Graph, total: str, panel: str, shifts: str) -> str:
            return add_to(body, total, body.apply("Gemm", points, panel, shifts, transB=1))

        panels = _panels(PANEL, 2 * gamma * support, np.log(weights) - sizes, _LOWEST)
        own = graph.apply("Mul", graph.apply("ReduceSumSquare", points, [1]), gamma)
        return graph.apply("Sub", graph.fold(by_products, start, *panels), own)

    stacked = graph.apply("Unsqueeze", points, [1])

    def by_differences(body: Graph, total: str, panel: str, shifts: str) -> str:
        reduction = "ReduceL1" if kernel.manhattan else "ReduceSumSquare"
        distances = body.apply(reduction, body.apply("Sub", stacked, panel), [2], keepdims=0)
        return add_to(body, total, body.apply("Sub", shifts, body.apply("Mul", distances, gamma)))

    panels = _panels(max(1, PANEL // support.shape[1]), support, np.log(weights), _LOWEST)
    return graph.fold(by_differences, start, *panels)


def _closeness(
    graph: Graph, points: str, kernel: Polynomial, support: Array, weights: Array, norm: float
) -> str:
    """Return minus the squared distance from the centre as a column, or −∞ where the kernel overflows."""

    def power(within: Graph, products: str) -> str:
        result = base = within.apply("Add", within.apply("Mul", products, kernel.gamma), kernel.coef0)
        for _ in range(kernel.degree - 1):
            result = within.apply("Mul", result, base)
        return result

    def add_to(body: Graph, total: str, panel: str, factors: str) -> str:
        terms = power(body, body.apply("Gemm", points, panel, transB=1))
        return body.apply("Add", total, body.apply("MatMul", terms, factors))

    panels = _panels(PANEL, support, 2 * weights[:, None], 0.0)
    sums = graph.fold(add_to, graph.rows_of(np.array([-norm]), points), *panels)
    scores = graph.apply("Sub", sums, power(graph, graph.apply("ReduceSumSquare", points, [1])))
    return graph.apply("Where", graph.apply("Less", scores, np.inf), scores, -np.inf)


def _panels(most: int, support: Array, terms: Array, no_term: float) -> list[Array]:
    """Cut the support and its terms into equal panels. Rows of 0s with `no_term` fill the last."""
    count = -(-len(support) // most)
    size = -(-len(support) // count)
    return [
        np.concatenate([table, np.full((count * size - len(table), *table.shape[1:]), filler)]).reshape(
            count, size, *table.shape[1:]
        )
        for table, filler in ((support, 0.0), (terms, no_term))
    ]


def _p_values(graph: Graph, scores: str, calibration: Calibration) -> str:
    """Look up each score's p-value by binary search."""
    steps = len(calibration.scores).bit_length()
    padding = np.full(2**steps - 1 - len(calibration.scores), np.inf)
    knots = graph.apply("Identity", np.concatenate([[-np.inf], calibration.scores, padding]))
    passed: Any = 0
    for step in reversed(range(steps)):
        further = graph.apply("Add", passed, 1 << step)
        reached = graph.apply("GreaterOrEqual", scores, graph.apply("Gather", knots, further))
        passed = graph.apply("Where", reached, further, passed)
    return graph.apply("Gather", calibration.p, passed)
