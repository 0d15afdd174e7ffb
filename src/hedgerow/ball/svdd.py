"""The SVDD estimator: it checks input, and names the results of `hedgerow.ball.fitting`."""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from hedgerow.ball.calibration import Calibration
from hedgerow.ball.embedding import Embedding
from hedgerow.ball.fitting import Fit, Options, default_sample, fit_table
from hedgerow.ball.kernels import MAX_DEGREE, Exponential, Linear, Polynomial
from hedgerow.ball.precomputed import fit_matrix, matrix_scores, shared_diagonal
from hedgerow.ball.scoring import Scorer
from hedgerow.ball.table import TableBlock
from hedgerow.core.blas import serial_blas
from hedgerow.core.blocks import ThreadBlocks
from hedgerow.core.budget import Budget
from hedgerow.core.certificate import Certificate
from hedgerow.core.device import Device, to_host
from hedgerow.core.draws import root_seed
from hedgerow.core.errors import InputError
from hedgerow.core.schema import Schema, adopt_schema, encode_columns
from hedgerow.core.state import SavedState, require, require_array
from hedgerow.core.targets import check_weights
from hedgerow.core.threads import thread_count
from hedgerow.core.types import Array

KERNELS = ("rbf", "laplacian", "linear", "poly", "precomputed")


class SVDD(OutlierMixin, BaseEstimator):
    """Novelty detection by a ball around the data in a kernel's feature space (Tax and Duin's SVDD).

    Parameters
    ----------
    kernel : {"rbf", "laplacian", "linear", "poly", "precomputed"}
    nu : float in [0, 1)
        The share of fresh inliers to flag, and of training rows that the ball may leave out.
        Under 1/(rows + 1), the boundary is the farthest training row, and promises no rate.
    gamma : "auto" or float
        The kernel's rate, in the units of the standardised columns. "auto" picks the narrowest
        kernel under which a lone far training row is still flagged.
    degree, coef0 : int, float
        Of the polynomial kernel (gamma·x·s + coef0)^degree.
    standardize : bool
        Centre each column of numbers, and divide it by its spread.
    tol : float
        The most by which squared distances may be out of order, as a share of their scale.
    max_samples : "auto", int or None
        Past this many rows, fit a random sample of about that size. "auto" is √(5·10⁸/nu), which is
        100,000 at the default `nu`. None fits all rows, at a cost that grows as nu·rows².
    max_time : float, optional
        Seconds after which to keep the ball so far.
    random_state : int
        Seeds the sample.
    n_jobs : int, optional
        Threads, which do not change the result. The default is the usable cores.
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    offset_ : float
        The threshold: a row that scores under it is an outlier.
    radius_ : float
        The ball's radius in feature space.
    certificate_ : Certificate
        Bounds on the least root mean square distance of the farthest share `nu` of the rows.
    support_ : ndarray of int
        The training rows that carry weight. Of repeated rows, the first stands for all.
    support_vectors_ : ndarray or csr_array
        Their coordinates, as `embedding_` gives them.
    support_scores_ : ndarray
        What each of them scores when left out of the fit.
    dual_coef_ : ndarray
        Their weights α, which add up to 1. The centre is Σ α_s φ(s).
    center_norm_ : float
        The centre's squared norm.
    embedding_, kernel_ : Embedding, Kernel
        The map from columns to coordinates, and the kernel on those. None if precomputed.
    diagonal_ : float or None
        A precomputed kernel's k(x, x), if it is the same for all training rows.
    calibration_ : Calibration
        The map from scores to p-values.
    """

    saved_state: ClassVar[SavedState] = {
        "schema_": Schema,
        "embedding_": Embedding | None,
        "kernel_": Exponential | Linear | Polynomial | None,
        "diagonal_": float | None,
        "support_": Array,
        "support_vectors_": Array | sparse.csr_array,
        "support_scores_": Array,
        "dual_coef_": Array,
        "center_norm_": float,
        "radius_": float,
        "offset_": float,
        "calibration_": Calibration,
        "certificate_": Certificate,
    }
    schema_: Schema
    embedding_: Any
    kernel_: Any
    diagonal_: float | None
    support_: Array
    support_vectors_: Any
    support_scores_: Array
    dual_coef_: Array
    center_norm_: float
    radius_: float
    offset_: float
    calibration_: Calibration
    certificate_: Certificate

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        nu: float = 0.05,
        gamma: float | str = "auto",
        degree: int = 3,
        coef0: float = 1.0,
        standardize: bool = True,
        tol: float = 1e-5,
        max_samples: int | str | None = "auto",
        max_time: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.nu = nu
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.standardize = standardize
        self.tol = tol
        self.max_samples = max_samples
        self.max_time = max_time
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit rows that are taken to be normal. Whole-number weights count as repeats; `y` is ignored."""
        options, threads = replace(self.options(), device=Device.of(X)), thread_count(self.n_jobs)
        with Budget("SVDD", self.max_time, self.verbose) as budget, serial_blas():
            schema, matrix = Schema.learn_and_encode(to_host(X), n_jobs=threads)
            weights = check_weights(to_host(sample_weight), matrix.shape[0])
            if options.kernel != "precomputed":
                table = ThreadBlocks([TableBlock(matrix, weights, 0, threads)], 1)
                return self.adopt(schema, fit_table(table, schema, options, budget, threads))
            if schema.special:
                raise InputError("A precomputed kernel must hold only numbers.")
            return self.adopt(
                schema, fit_matrix(matrix, weights, options, budget, threads), shared_diagonal(matrix)
            )

    def options(self) -> Options:
        """Check the parameters, and return them as `fit_table` takes them."""
        if not (isinstance(self.kernel, str) and self.kernel in KERNELS):
            raise InputError(f"kernel must be one of {', '.join(map(repr, KERNELS))}; got {self.kernel!r}.")
        self._require("nu", Real, lambda nu: 0 <= nu < 1, "a share of 0 or more, and under 1")
        self._require(
            "gamma", Real, lambda gamma: 1e-300 < gamma < 1e300, '"auto" or a positive number', "auto"
        )
        self._require(
            "degree", Integral, lambda p: 1 <= p <= MAX_DEGREE, f"a whole number from 1 to {MAX_DEGREE}"
        )
        definite = "0 or more, or else the polynomial kernel is not positive semi-definite"
        self._require("coef0", Real, lambda coef0: 0 <= coef0 < math.inf, definite)
        self._require("standardize", (bool, np.bool_), lambda _: True, "True or False")
        self._require("tol", Real, lambda tol: 0 <= tol < math.inf, "a number of 0 or more")
        counts = '"auto", None or a whole number of 100 or more'
        self._require("max_samples", Integral, lambda most: most >= 100, counts, "auto", None)
        most = default_sample(self.nu) if self.max_samples == "auto" else float(self.max_samples or math.inf)
        gamma = None if self.gamma == "auto" else float(self.gamma)
        shape = (gamma, int(self.degree), float(self.coef0), bool(self.standardize))
        seed = root_seed(self.random_state) % (1 << 63)
        return Options(self.kernel, float(self.nu), *shape, float(self.tol), most, seed)

    def adopt(self, schema: Schema, fit: Fit, diagonal: float | None = None) -> Self:
        """Take on the result of `fit_table`, wherever that ran."""
        adopt_schema(self, schema)
        for name, value in fit._asdict().items():
            setattr(self, f"{name}_", value)
        self.diagonal_ = diagonal
        self._scorer = self._new_scorer()
        fit.certificate.warn_if_unconverged(stacklevel=4)
        return self

    def score_samples(self, X: Any, *, diagonal: Any = None) -> Array:
        """Return each row's score, which falls as the row gets more unusual.

        It is ln Σ α_s k(x, s) for the RBF and Laplacian kernels, and else minus the squared distance from
        the centre. A precomputed kernel whose k(x, x) varies needs it for each row, as `diagonal`.
        """
        return _beside(X, self._scores(X, diagonal))

    def decision_function(self, X: Any, *, diagonal: Any = None) -> Array:
        """Return `score_samples` less `offset_`, which is negative for an outlier."""
        return _beside(X, self._scores(X, diagonal) - self.offset_)

    def predict(self, X: Any, *, diagonal: Any = None) -> Array:
        """Return +1 for an inlier and -1 for an outlier."""
        return _beside(X, np.where(self._scores(X, diagonal) >= self.offset_, 1, -1))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return `predict` of the same rows."""
        self.fit(X, sample_weight=sample_weight)
        return self.predict(
            X, diagonal=encode_columns(self, to_host(X)).diagonal() if self._scorer is None else None
        )

    def p_values(self, X: Any, *, diagonal: Any = None) -> Array:
        """Return, for each row, the share of fresh inliers that are at least as unusual."""
        scores = self._scores(X, diagonal)
        return _beside(X, self.calibration_.p_values(scores))

    def distances(self, X: Any, *, diagonal: Any = None) -> Array:
        """Return each row's distance from the centre in feature space, to compare with `radius_`."""
        scores = self._scores(X, diagonal)
        if isinstance(self.kernel_, Exponential):
            scores = 2 * np.exp(scores) - 1 - self.center_norm_
        return _beside(X, np.sqrt(np.maximum(-scores, 0.0)))

    def held_out_scores(self, X: Any) -> Array:
        """Score the rows that the model was fitted on, each as if it had been left out.

        A training row pulls the centre towards itself, so these are the scores by which to rank them.
        """
        matrix = encode_columns(self, to_host(X))
        if self._scorer is not None:
            return _beside(
                X, self._scorer.scores(matrix, thread_count(self.n_jobs), Device.of(X), self.support_scores_)
            )
        if matrix.shape[0] != matrix.shape[1]:
            raise InputError("held_out_scores takes the square kernel matrix that the model was fitted on.")
        scores = self._scores(matrix, matrix.diagonal())
        scores[self.support_] = self.support_scores_
        return _beside(X, scores)

    def explain(self, X: Any) -> Array:
        """Return each column's share of each row's novelty, of shape (rows, columns). A row adds up to 1."""
        matrix = encode_columns(self, to_host(X))
        if self._scorer is None:
            raise InputError("A precomputed kernel has no columns to explain a row by.")
        return _beside(X, self._scorer.shares(matrix, thread_count(self.n_jobs), self.support_scores_))

    def set_threshold(self, rate: float) -> Self:
        """Move `offset_` so that a share `rate` of fresh inliers is flagged. The ball stays as it is."""
        check_is_fitted(self)
        if not (isinstance(rate, Real) and rate < 1 and self.calibration_.resolves(float(rate))):
            raise InputError(
                f"rate must be under 1 and, with as many rows as were fitted, at least "
                f"{self.calibration_.p[0]:.3g}; got {rate!r}."
            )
        self.offset_ = self.calibration_.threshold(float(rate))
        return self

    def check_state(self) -> None:
        """Refuse a model from a damaged file, and make a sound one ready to score."""
        embedding, vectors, count = self.embedding_, self.support_vectors_, len(self.support_)
        rows = self.schema_.width if embedding is None else None
        require_array(self.support_, "support", np.int64, (count,), low=0, below=rows)
        require_array(self.dual_coef_, "dual_coef", np.float64, (count,), low=1e-300, below=2, finite=True)
        require_array(self.support_scores_, "support_scores", np.float64, (count,), below=math.inf)
        finite = all(map(math.isfinite, (self.center_norm_, self.radius_, self.offset_)))
        require(count and finite and (embedding is None) == (self.kernel_ is None), "the ball is unsound")
        if embedding is not None:
            require(embedding.fits(self.schema_), "the embedding is for other columns")
            shaped = vectors.shape == (count, len(embedding.sources))
            require(
                shaped and sparse.issparse(vectors) == embedding.is_sparse, "the support has another shape"
            )
            values = vectors.data if embedding.is_sparse else vectors.ravel()
            require_array(values, "support_vectors", np.float64, (None,), finite=True)
        self._scorer = self._new_scorer()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.allow_nan = self.kernel != "precomputed"
        tags.input_tags.sparse = True
        return tags

    def _scores(self, X: Any, diagonal: Any) -> Array:
        matrix = encode_columns(self, to_host(X))
        if self._scorer is None:
            own = self.diagonal_ if diagonal is None else to_host(diagonal)
            return matrix_scores(matrix, own, self.support_, self.dual_coef_, self.center_norm_)
        return self._scorer.scores(matrix, thread_count(self.n_jobs), Device.of(X))

    def _new_scorer(self) -> Scorer | None:
        if self.embedding_ is None:
            return None
        return Scorer(
            self.embedding_, self.kernel_, self.support_vectors_, self.dual_coef_, self.center_norm_
        )

    def _require(self, name: str, kind: Any, holds: Any, wanted: str, *words: str | None) -> None:
        value = getattr(self, name)
        named = (value is None or isinstance(value, str)) and value in words
        if not (named or (isinstance(value, kind) and holds(value))):
            raise InputError(f"{name} must be {wanted}; got {value!r}.")


def _beside(X: Any, result: Array) -> Any:
    """Return `result` on the device of `X`, if it has one."""
    device = Device.of(X)
    return result if device is None else device.send(result)
