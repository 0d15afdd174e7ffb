"""The kernels of SVDD: all the arithmetic that the solver does on rows.

The centre is c = Σ_s α_s φ(s). A row's `sums` is Σ_s α_s k(x, s), the centre's `norm` is ‖c‖², and the
row's squared distance from the centre is k(x, x) − 2·sums + norm.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from hedgerow.ball import exponential
from hedgerow.ball.overlap import overlaps
from hedgerow.ball.rows import Matrix, chunks, squared_norms
from hedgerow.core.device import Device
from hedgerow.core.state import require
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array

Summer: TypeAlias = Callable[[Matrix, int], Array]  # From rows and a thread count to the rows' sums.

Formula: TypeAlias = Callable[[Any], Any]  # From rows to a matrix with a column for each support row.

MAX_DEGREE = 64
_CELLS = 1 << 16  # Of a kernel matrix that are formed at a time, to stay in the cache.
_TASK = 1 << 22  # Multiply-adds that are worth a hand-off to a thread.
_WIDE = 48  # From this many coordinates on, the BLAS beats sums of squared differences.
_EXPANDABLE = 1000.0  # The largest gamma·‖s‖² at which ‖x‖² − 2x·s + ‖s‖² keeps enough digits.
_HOST = Device(np, "cpu")


class Kernel(ABC):
    """A positive semi-definite kernel. Only `formula` and `diagonal` are essential."""

    def formula(self, support: Matrix, device: Device = _HOST) -> Formula:
        """Return the function that gives k(x, s) for rows x on `device`, in array API terms."""
        raise NotImplementedError

    def matrix(self, rows: Matrix, others: Matrix, threads: int = 1) -> Array:
        """Return k(x, s) for each of `rows` and each of `others`."""
        formula, out = self.formula(others), np.empty((rows.shape[0], others.shape[0]))

        def fill(part: slice) -> None:
            out[part] = formula(rows[part])

        parallel_map(fill, _slabs(rows, others), threads)
        return out

    @abstractmethod
    def diagonal(self, rows: Matrix) -> Array:
        """Return k(x, x) for each row."""

    def summer(self, support: Matrix, weights: Array) -> Summer:
        """Return the function that gives `matrix(rows, support) @ weights`, in bounded memory."""
        formula = self.formula(support)

        def sums(rows: Matrix, threads: int) -> Array:
            sums = parallel_map(lambda part: formula(rows[part]) @ weights, _slabs(rows, support), threads)
            return np.concatenate(sums) if sums else np.empty(0)

        return sums

    def sums(self, rows: Matrix, support: Matrix, weights: Array, threads: int = 1) -> Array:
        """Return Σ_s weights[s]·k(x, s) for each row x."""
        return self.summer(support, weights)(rows, threads)

    def rough_sums(self, rows: Matrix, support: Matrix, weights: Array, threads: int) -> tuple[Array, Any]:
        """Return `sums` for weights in the simplex, sooner if that can be done, and a bound on the error."""
        return self.sums(rows, support, weights, threads), 0.0

    def terms(self, support: Matrix) -> int:
        """Return how many roundings, relative to the diagonal, can bear on one value of the kernel."""
        return int(np.diff(support.indptr).max() if sparse.issparse(support) else support[0].size)

    def resolution(self, spread: float, norm: float) -> float:
        """Return the scale on which squared distances differ, given their mean over the support."""
        return spread

    def score(self, sums: Any, diagonal: Any, norm: float) -> Array:
        """Return a score that falls as the distance from the centre grows: minus its square."""
        return 2 * sums - diagonal - norm

    def scores(
        self,
        rows: Matrix,
        support: Matrix,
        weights: Array,
        norm: float,
        summer: Summer | None = None,
        threads: int = 1,
    ) -> Array:
        """Return each row's `score`. A row so far out that the kernel overflows scores −∞."""
        with np.errstate(over="ignore", invalid="ignore"):
            sums = (summer or self.summer(support, weights))(rows, threads)
            scores = self.score(sums, self.diagonal(rows), norm)
        return np.where(np.isfinite(scores), scores, -np.inf)

    def score_unit(self, norm: float) -> float:
        """Return the size of the terms that a score is made of, which sets its rounding error."""
        return norm

    def blame(self, rows: Array, support: Matrix, weights: Array) -> Array:
        """Return, for dense rows, how much each coordinate adds to the distance from the centre."""
        raise NotImplementedError


@dataclass(frozen=True)
class Linear(Kernel):
    """k(x, s) = x·s."""

    def formula(self, support: Matrix, device: Device = _HOST) -> Formula:
        return _products(support, device)

    def diagonal(self, rows: Matrix) -> Array:
        return squared_norms(rows)

    def summer(self, support: Matrix, weights: Array) -> Summer:
        center = weights @ support
        return lambda rows, _: rows @ center

    def blame(self, rows: Array, support: Matrix, weights: Array) -> Array:
        return (rows - weights @ support) ** 2


@dataclass(frozen=True)
class Polynomial(Kernel):
    """k(x, s) = (gamma·x·s + coef0)^degree."""

    gamma: float
    coef0: float
    degree: int

    def check_state(self) -> None:
        require(0 < self.gamma < math.inf and 0 <= self.coef0 < math.inf, "the kernel is not definite")
        require(1 <= self.degree <= MAX_DEGREE, "the kernel's degree is out of range")

    def formula(self, support: Matrix, device: Device = _HOST) -> Formula:
        products = _products(support, device)
        return lambda rows: self._power(products(rows), self.degree)

    def diagonal(self, rows: Matrix) -> Array:
        return self._power(squared_norms(rows), self.degree)

    def terms(self, support: Matrix) -> int:
        return self.degree * (super().terms(support) + 3)

    def blame(self, rows: Array, support: Matrix, weights: Array) -> Array:
        """The slope of the squared distance along each coordinate, times the way from the support's mean."""
        pull = (self._power(rows @ support.T, self.degree - 1) * weights) @ support
        slope = self._power(squared_norms(rows), self.degree - 1)[:, None] * rows - pull
        return np.maximum(slope * (rows - weights @ support), 0.0)

    def _power(self, products: Array, degree: int) -> Array:
        products *= self.gamma
        products += self.coef0
        result = products * products if degree > 1 else products**degree
        for _ in range(degree - 2):  # Many times faster than `**`, which calls pow().
            result *= products
        return result


@dataclass(frozen=True)
class Exponential(Kernel):
    """The RBF kernel exp(−gamma·‖x − s‖²) or, with `manhattan`, the Laplacian exp(−gamma·‖x − s‖₁).

    Distances saturate far from the data, so the score is ln(sums), which ranks rows alike and does not.
    """

    gamma: float
    manhattan: bool

    def check_state(self) -> None:
        require(0 < self.gamma < math.inf, "gamma is out of range")

    def formula(self, support: Matrix, device: Device = _HOST) -> Formula:
        exponents = self._exponents(support, device)
        return lambda rows: device.xp.exp(exponents(rows))

    def matrix(self, rows: Matrix, others: Matrix, threads: int = 1) -> Array:
        if not self._compiled(others):
            return super().matrix(rows, others, threads)
        rows, panels = self._in_octaves(rows), exponential.pack(self._in_octaves(others))
        out = np.empty((len(rows), len(panels) * exponential.PANEL))

        def fill(part: slice) -> None:
            exponential.fill_matrix(rows[part], panels, self.manhattan, out[part])

        parallel_map(fill, _tasks(rows, others), threads)
        return out[:, : len(others)]

    def diagonal(self, rows: Matrix) -> Array:
        return np.ones(rows.shape[0])

    def summer(self, support: Matrix, weights: Array) -> Summer:
        if not self._compiled(support):
            return super().summer(support, weights)
        return self._dense_summer(support, weights, np.float64)

    def rough_sums(self, rows: Matrix, support: Matrix, weights: Array, threads: int) -> tuple[Array, Any]:
        if not self._compiled(support) or len(rows) * support.size < _TASK:
            return super().rough_sums(rows, support, weights, threads)
        sums = self._dense_summer(support, weights, np.float32)(rows, threads)
        return sums, exponential.rough_error(self._in_octaves(rows), sums)

    def terms(self, support: Matrix) -> int:
        # Rounded coordinates move the exponent in proportion to their size; expanded squares, to its square.
        size = self._size(support)
        if self._expands(support):
            return int(super().terms(support) * (1 + 4 * size))
        return super().terms(support) + int(4 * (size if self.manhattan else math.sqrt(size)))

    def resolution(self, spread: float, norm: float) -> float:
        return min(spread, norm)  # Under a narrow kernel all distances are close to 1.

    def score(self, sums: Any, diagonal: Any, norm: float) -> Array:
        return np.log(np.maximum(sums, 2.0**-exponential.FLOOR))

    def scores(
        self,
        rows: Matrix,
        support: Matrix,
        weights: Array,
        norm: float,
        summer: Summer | None = None,
        threads: int = 1,
    ) -> Array:
        scores = super().scores(rows, support, weights, norm, summer, threads)
        remote = np.flatnonzero(scores < -0.6 * exponential.FLOOR)  # Their terms underflow.
        for part in chunks(len(remote), _CELLS // len(weights)):
            nearest, shares = self._shares(rows[remote[part]], support, weights)
            scores[remote[part]] = nearest + np.log(shares.sum(axis=1))
        return scores

    def score_unit(self, norm: float) -> float:
        return 1.0

    def blame(self, rows: Array, support: Matrix, weights: Array) -> Array:
        """The distance along each coordinate to the support rows, each by its share of the row's sum."""
        shares = self._shares(rows, support, weights)[1]
        if self.manhattan:
            pairs = zip(rows, shares, strict=True)
            return np.array([_mean_gaps(row, support, share) for row, share in pairs])
        total = shares.sum(axis=1, keepdims=True)
        return np.maximum(total * rows**2 - 2 * rows * (shares @ support) + shares @ support**2, 0.0)

    def _shares(self, rows: Matrix, support: Matrix, weights: Array) -> tuple[Array, Array]:
        """Return each row's largest exponent, and the terms of its sum divided by exp of that."""
        exponents = np.maximum(self._exponents(support, _HOST)(rows), -np.finfo(np.float64).max)
        nearest = exponents.max(axis=1)
        return nearest, np.exp(exponents - nearest[:, None]) * weights

    def _exponents(self, support: Matrix, device: Device) -> Formula:
        xp, expands = device.xp, self._expands(support)
        if not expands:
            columns = device.send(support.T)
            return lambda rows: -self.gamma * _by_differences(rows, columns, self.manhattan, xp)
        products = _products(support * (1 if self.manhattan else 2 * self.gamma), device, self.manhattan)
        theirs = device.send(self.gamma * self._norms(support))

        def exponents(rows: Any) -> Any:
            result = products(rows)
            if self.manhattan:
                result *= 2 * self.gamma
            result -= theirs
            result -= self.gamma * self._norms(rows, xp)[:, None]
            return result

        return exponents

    def _norms(self, rows: Any, xp: Any = np) -> Any:
        if self.manhattan:
            return abs(rows).sum(axis=1)
        return squared_norms(rows) if xp is np else xp.sum(rows * rows, axis=1)

    def _size(self, support: Matrix) -> float:
        return self.gamma * float(self._norms(support).max())

    def _expands(self, support: Matrix) -> bool:
        """Whether distances may come from norms and products."""
        return sparse.issparse(support) or (not self.manhattan and self._size(support) <= _EXPANDABLE)

    def _compiled(self, support: Matrix) -> bool:
        """Whether our own machine code is the way to take."""
        return not (sparse.issparse(support) or (support.shape[1] >= _WIDE and self._expands(support)))

    def _in_octaves(self, rows: Array, dtype: Any = np.float64) -> Array:
        """Scale rows so that the kernel is 2^−distance."""
        rate = self.gamma / math.log(2)
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(rows * (rate if self.manhattan else math.sqrt(rate)), dtype)

    def _dense_summer(self, support: Array, weights: Array, dtype: Any) -> Summer:
        panels = exponential.pack(self._in_octaves(support, dtype))
        padded = np.zeros(len(panels) * exponential.PANEL, dtype)
        padded[: len(weights)] = weights

        def sums(rows: Array, threads: int) -> Array:
            out = np.zeros(len(rows))

            def add(part: slice) -> None:
                scaled, scratch = self._in_octaves(rows[part], dtype), np.empty(exponential.RUN, dtype)
                exponential.add_sums(scaled, panels, padded, self.manhattan, scratch, out[part])

            parallel_map(add, _tasks(rows, support), threads)
            return out

        return sums


@dataclass(frozen=True, eq=False)
class Precomputed(Kernel):
    """A kernel matrix. A row is its number in that matrix."""

    gram: Array

    def formula(self, support: Matrix, device: Device = _HOST) -> Formula:
        return lambda rows: self.gram[np.ix_(rows, support)].astype(np.float64, copy=False)

    def diagonal(self, rows: Matrix) -> Array:
        return self.gram[rows, rows].astype(np.float64, copy=False)


def _products(support: Matrix, device: Device, manhattan: bool = False) -> Formula:
    if sparse.issparse(support):
        columns = support.tocsc()
        return lambda rows: overlaps(
            rows if sparse.issparse(rows) else sparse.csr_array(rows), columns, manhattan
        )
    there = device.send(support).T
    return lambda rows: rows @ there


def _by_differences(rows: Any, columns: Any, manhattan: bool, xp: Any) -> Any:
    total = 0.0
    for j in range(columns.shape[0]):
        gaps = rows[:, j : j + 1] - columns[j, :]
        total += xp.abs(gaps) if manhattan else gaps * gaps
    return total


def _slabs(rows: Matrix, others: Matrix) -> list[slice]:
    """Cut the rows into slabs that are tall enough for the BLAS."""
    return chunks(rows.shape[0], max(_CELLS // others.shape[0], 128))


def _tasks(rows: Array, others: Array) -> list[slice]:
    """Cut the rows into at most 32 tasks, unless that makes a task longer than about 20 ms."""
    least = _TASK // (len(others) * (others.shape[1] + 16)) + 1
    return chunks(len(rows), min(max(len(rows) // 32, least), 64 * least))


def _mean_gaps(row: Array, support: Matrix, shares: Array) -> Array:
    """Return Σ_s shares[s]·|row − s|, coordinate by coordinate."""
    if not sparse.issparse(support):
        return shares @ np.abs(support - row)
    stored = support.copy()
    stored.data = np.abs(support.data - row[support.indices]) - np.abs(row[support.indices])
    return np.maximum(shares.sum() * np.abs(row) + shares @ stored, 0.0)
