"""The enclosing ball and SVDD, on rows that stay on the workers. Only the working set of far rows travels."""

from typing import Any, Self

import numpy as np

from hedgerow.ball import svdd
from hedgerow.ball.enclosing import Ball, as_points, solve_ball
from hedgerow.ball.fitting import fit_table
from hedgerow.ball.points import PointBlock
from hedgerow.ball.table import TableBlock
from hedgerow.core.blas import serial_blas
from hedgerow.core.budget import Budget
from hedgerow.core.errors import InputError
from hedgerow.core.threads import thread_count
from hedgerow.core.types import Array
from hedgerow.dask.models import ClusterModel, floats, lazily, one_column
from hedgerow.dask.parts import ClusterParts, parts_of
from hedgerow.dask.session import open_session
from hedgerow.streaming.parts import Part, Survey


def enclosing_ball(
    points: Any,
    *,
    tol: float = 1e-9,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Ball:
    """`hedgerow.enclosing_ball` of a Dask array or frame."""
    with Budget("Enclosing ball", max_time, verbose) as budget, open_session(n_jobs) as session:
        parts = parts_of(session, points, title="points")
        starts = parts.starts()
        if not starts[-1]:
            raise InputError("There are no points: points has no rows.")
        ball = solve_ball(
            parts.resident(_point_block, starts), int(starts[-1]), tol, budget, thread_count(n_jobs)
        )
    ball.certificate.warn_if_unconverged()
    return ball


def _point_block(part: Part, starts: Array) -> PointBlock:
    points = as_points(part.X) if part.rows else np.zeros(part.X.shape)
    return PointBlock(points, slice(0, part.rows), int(starts[part.number]))


class SVDD(ClusterModel, svdd.SVDD):
    """`hedgerow.SVDD`, fitted on a Dask array or frame. The kernel cannot be precomputed."""

    ordinary = svdd.SVDD
    predict = lazily(svdd.SVDD.predict, lambda model: np.int64, one_column)
    decision_function = lazily(svdd.SVDD.decision_function, floats, one_column)
    score_samples = lazily(svdd.SVDD.score_samples, floats, one_column)
    p_values = lazily(svdd.SVDD.p_values, floats, one_column)
    distances = lazily(svdd.SVDD.distances, floats, one_column)
    held_out_scores = lazily(svdd.SVDD.held_out_scores, floats, one_column)
    explain = lazily(svdd.SVDD.explain, floats, lambda model: (model.n_features_in_,))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit on the current client."""
        with open_session(self.n_jobs) as session:
            fit_svdd(self, parts_of(session, X, None, sample_weight))
        return self


def fit_svdd(model: svdd.SVDD, parts: ClusterParts) -> None:
    """Fit an `SVDD` to parts on a cluster."""
    options = model.options()
    if options.kernel == "precomputed":
        raise InputError("A precomputed kernel needs its matrix in memory. Use hedgerow.SVDD.")
    with Budget("SVDD", model.max_time, model.verbose) as budget, serial_blas():
        survey = Survey.of(parts, labelled=False)
        table = parts.resident(_table_block, survey)
        model.adopt(
            survey.schema, fit_table(table, survey.schema, options, budget, thread_count(model.n_jobs))
        )


def _table_block(part: Part, survey: Survey) -> TableBlock:
    matrix = survey.schema.encode(part.X) if part.rows else np.zeros((0, survey.schema.width))
    return TableBlock(matrix, part.weights(), survey.first_row(part))
