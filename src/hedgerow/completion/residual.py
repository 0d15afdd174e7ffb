"""The weighted residual D_r^(−p/2)·R·D_c^(−p/2) as an operator, and its largest singular values.

Its top singular vectors are the adversary's best response: the solver grows the rank along them, and the
certificate needs an upper bound on the largest value.
"""

import math
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from hedgerow.completion.factors import Factors, empty_like
from hedgerow.completion.kernels import add_normal_product, find_residuals
from hedgerow.completion.observations import CellBlock, Observations
from hedgerow.core.budget import Budget
from hedgerow.core.types import Array
from hedgerow.core.vectors import LANES

FAILURE = 1e-9  # The chance that a fit's randomised bound is false.
_FAILURE_PER_CHECK = FAILURE / 1000  # A fit checks its gap fewer than a thousand times.
_MOST_STEPS = 3000


def _find(block: CellBlock, factors: Factors, scale: float, part: str, out: Array) -> float:
    own, table = factors.tables[block.side][block.span], factors.tables[1 - block.side]
    return find_residuals(
        out, own, table, *block.extents(part), block.others, block.values, factors.mean, 1 / scale
    )


def block_residuals(block: CellBlock, factors: Factors, scale: float) -> Array:
    """Return the scaled residual of each of the block's cells, from its cache if they are there."""
    if factors.key not in block.cache:
        out = block.cache.popitem()[1] if block.cache else np.empty(block.others.size)
        _find(block, factors, scale, "all", out)
        block.cache[factors.key] = out
    return block.cache[factors.key]


def _held_out_loss(block: CellBlock, factors: Factors, scale: float) -> float:
    out = block.cache.popitem()[1] if block.cache else np.empty(block.others.size)
    block.cache[None] = out
    return _find(block, factors, scale, "held out", out)


def held_out_loss(data: Observations, factors: Factors) -> float:
    """Return the sum of squared scaled residuals on the held-out cells."""
    return sum(data.sides[data.long].blocks.run(_held_out_loss, factors, data.scale))


def _remember(block: CellBlock, factors: Factors, scale: float) -> None:
    block_residuals(block, factors, scale)


def _normal_product(
    block: CellBlock, key: uuid.UUID, part: str, shift: float, weights: Array, vectors: Array
) -> Array | None:
    """Return the block's share of G·vectors, or None if it lacks the residuals that `key` names."""
    if key not in block.cache:
        return None
    out = empty_like(vectors)
    out[:] = 0
    cells = *block.extents(part), block.others, block.cache[key]
    add_normal_product(out, vectors, *cells, shift, weights[block.span])
    return out


@dataclass(frozen=True)
class Residual:
    """The weighted residual less `shift` in each cell, seen through its Gram matrix G on the short side."""

    data: Observations
    factors: Factors
    shift: float = 0.0

    @property
    def size(self) -> int:
        return self.data.sides[self.data.short].counts.size

    @property
    def is_small(self) -> bool:
        """Whether G itself, at one pass for every `LANES` of its rows, is cheap enough to form."""
        return self.size <= 1200 and self.size * self.data.count <= 2e9

    def apply(self, vectors: Array) -> Array:
        """Return G·vectors, for `LANES` vectors, in one pass over the cells."""
        data = self.data
        unweight = data.sides[data.short].weights[:, None] ** -0.5
        scaled = np.multiply(vectors, unweight, out=empty_like(vectors))
        long = data.sides[data.long]
        while True:  # The factors are far larger than the vectors, so they travel only when they must.
            parts: list[Any] = long.blocks.run(
                _normal_product, self.factors.key, data.part, self.shift, long.weights, scaled
            )
            if all(part is not None for part in parts):
                return unweight * np.sum(parts, axis=0)
            long.blocks.run(_remember, self.factors, data.scale)

    def gram(self) -> Array:
        columns = [self.apply(np.eye(self.size, LANES, -start)) for start in range(0, self.size, LANES)]
        return np.hstack(columns)[:, : self.size]

    def leading(self, steps: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Estimate, from below, the top singular values and vectors that the factors do not yet span.

        This is block Lanczos for `steps` passes, or G itself where that is no more work.
        """
        data, factors = self.data, self.factors
        known = factors.tables[data.short][:, factors.active] / np.sqrt(factors.spectrum)
        known *= np.sqrt(data.sides[data.short].weights)[:, None]
        if self.size <= factors.rank + 2 * steps * LANES:
            basis = linalg.qr(known)[0][:, factors.rank :] if factors.rank else np.eye(self.size)
            images = self.gram() @ basis
        else:
            spanned = np.empty((self.size, factors.rank + steps * LANES), order="F")
            spanned[:, : factors.rank] = known
            basis, images = spanned[:, factors.rank :], np.empty((self.size, steps * LANES), order="F")
            block = rng.standard_normal((self.size, LANES))
            for start in range(0, steps * LANES, LANES):
                earlier = spanned[:, : factors.rank + start]
                for _ in range(2):  # The second round removes what rounding left of the earlier vectors.
                    block = linalg.qr(
                        block - earlier @ (earlier.T @ block), mode="economic", check_finite=False
                    )[0]
                basis[:, start : start + LANES] = block
                images[:, start : start + LANES] = block = self.apply(block)
        squares, vectors = np.linalg.eigh(basis.T @ images)
        return np.sqrt(np.maximum(squares[::-1], 0)), basis @ vectors[:, ::-1]

    def norm_bound(self, target: float, slack: float, rng: np.random.Generator, budget: Budget) -> float:
        """Return an upper bound on the largest singular value: certain if `is_small`, else randomised.

        The randomised bound is tightened until it is within the share `slack` of `target`, or until most of
        its excess over `target` is known to be real.
        """
        if self.is_small:
            top = linalg.eigvalsh(self.gram(), subset_by_index=[self.size - 1] * 2, check_finite=False)[0]
            return math.sqrt(max(top, 0.0))
        chains = _LanczosChains(self, rng)
        while True:
            for _ in range(max(4, chains.steps // 5)):
                chains.advance()
            low, high = np.sqrt(chains.bounds())
            enough = max(max(low, target) * (1 + slack), low + (low - target) / 2)
            if high <= enough or budget.expired or chains.steps >= _MOST_STEPS:
                return float(high)


class _LanczosChains:
    """`LANES` independent Lanczos runs, which bound the top eigenvalue θ of G from both sides.

    After k steps from a unit vector q, the next Lanczos vector is P(G)q for a known polynomial P, and has
    length 1. So |c|·P(θ) ≤ 1, where c is q's component along the top eigenvector. For random q in n
    dimensions |c| < δ has probability under δ√(2n/π); otherwise θ is at most the last root of P = 1/δ.
    The largest of the runs' bounds fails only if they all do. See van Dorsselaer, Hochstenbach and van der
    Vorst, "Computing probabilistic bounds for extreme eigenvalues of symmetric matrices with the Lanczos
    method" (2000).
    """

    def __init__(self, residual: Residual, rng: np.random.Generator) -> None:
        self.residual = residual
        start = rng.standard_normal((residual.size, LANES))
        self.current, self.previous = start / np.linalg.norm(start, axis=0), np.zeros_like(start)
        self.diagonals: list[Array] = []
        self.lengths = [np.zeros(LANES)]

    @property
    def steps(self) -> int:
        return len(self.diagonals)

    def advance(self) -> None:
        image = self.residual.apply(self.current) - self.previous * self.lengths[-1]
        self.diagonals.append(np.einsum("ij,ij->j", image, self.current))
        image -= self.current * self.diagonals[-1]
        self.lengths.append(np.maximum(np.sqrt(np.einsum("ij,ij->j", image, image)), 1e-150))
        self.previous, self.current = self.current, image / self.lengths[-1]

    def bounds(self) -> tuple[float, float]:
        diagonals, lengths = np.array(self.diagonals).T, np.array(self.lengths[1:]).T
        roots = np.array(
            [linalg.eigvalsh_tridiagonal(d, e[:-1]) for d, e in zip(diagonals, lengths, strict=True)]
        )
        delta = _FAILURE_PER_CHECK ** (1 / LANES) * math.sqrt(math.pi / (2 * self.residual.size))
        level = np.log(lengths).sum(axis=1) - math.log(delta)  # P(t) = Π(t − root) / Π length.
        estimate = max(float(roots.max()), 0.0)
        low, high = estimate, estimate * (1 + 1e-9) + 2 * math.exp(level.max() / self.steps)
        while high - low > 1e-12 * high:
            middle = (low + high) / 2
            if np.all(np.log(middle - roots).sum(axis=1) >= level):
                high = middle
            else:
                low = middle
        return estimate, high
