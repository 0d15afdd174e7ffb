"""Nuclear-norm completion, from the observed cells to certified factors.

    penalty form:  minimise ½Σ(M − fit)² + ½ρ(‖a‖² + ‖b‖²) + λ‖X‖
    radius form:   minimise  Σ(M − fit)² +  ρ(‖a‖² + ‖b‖²)   subject to ‖X‖ ≤ r

Here fit = mean + a_i + b_j + X_ij, and ‖X‖ is the nuclear norm of D_r^(p/2)·X·D_c^(p/2). The radius form is
solved as the penalty form, at the λ whose solution has norm r.
"""

from dataclasses import dataclass

import numpy as np

from hedgerow.completion.bounds import Evidence, nuclear_norm
from hedgerow.completion.descent import LEAST_PENALTY, Descent
from hedgerow.completion.factors import Factors
from hedgerow.completion.observations import Observations
from hedgerow.completion.path import PenaltyPath, Search
from hedgerow.completion.residual import FAILURE, Residual
from hedgerow.completion.resuming import completion_slot, keep, recall
from hedgerow.core.budget import Budget
from hedgerow.core.certificate import Certificate

_FLOOR = 1e-6  # An objective under this share of the values' sum of squares counts as that much, for `tol`.
_LARGE = 1_000_000  # Cells. With fewer, a given penalty's optimum is quick to reach at any rank.
_COARSE = 1e-3  # The precision that predictions of noisy data need.


@dataclass(frozen=True)
class Goal:
    """What to solve, in the user's units. With neither a penalty nor a radius, the penalty is searched for.

    With a `tol`, the solver stops at that relative gap. Without, it stops when the objective settles.
    """

    penalty: float | None = None
    radius: float | None = None
    max_rank: int | None = None
    tol: float | None = None

    @property
    def searches(self) -> bool:
        return self.penalty is None and self.radius is None

    def tests_rank(self, count: int) -> bool:
        """Whether a fit to `count` cells caps its rank where held-out error stops gaining."""
        large = self.radius is None and self.tol is None and count >= _LARGE
        return self.max_rank is None and (self.searches or large)

    def held_out_share(self, count: int) -> float:
        """Return the share of `count` cells that a fit from a cold start should hold out."""
        if not self.searches and not self.tests_rank(count):
            return 0.0
        return 0.2 if count < 2000 else min(0.1, 300_000 / count)


@dataclass(frozen=True)
class Solution:
    """The factors, and the penalty in the user's units at which they are the solution.

    After a search, `trial` is the best fit on the path, which has not seen the held-out cells.
    """

    factors: Factors
    penalty: float
    certificate: Certificate
    path: PenaltyPath | None
    trial: Factors | None
    sweeps: int


def solve(
    data: Observations,
    goal: Goal,
    rng: np.random.Generator,
    budget: Budget,
    start: Factors | None = None,
) -> Solution:
    """Minimise, from `start` if there is one, and certify. A search needs held-out cells, and no `start`."""
    descent = Descent(data, Factors.zero(data), 0 if goal.radius == 0 else goal.max_rank, rng, budget)
    most_rank, path, trial = descent.max_rank, None, None
    # Small problems get more precision, as it costs them next to nothing.
    precision = float(np.clip(1e-10 * data.count, 1e-8, _COARSE))
    coarse = min(30 * precision, 3 * _COARSE)

    slot = completion_slot(data, goal)
    if "penalty" in slot.saved:
        saved = slot.saved
        penalty, descent.max_rank, start = (
            float(saved["penalty"]),
            int(saved["cap"]),
            recall(saved, "now", data),
        )
        if saved["path"].size:
            path = PenaltyPath(saved["path"][0], saved["path"][1], saved["path"][2].astype(np.int64))
    elif goal.radius is not None:
        penalty = descent.fit_offsets() / 2
    else:
        search = Search(descent, coarse, capped=goal.tests_rank(data.count))
        if goal.penalty is not None:
            penalty = goal.penalty / data.scale
            if start is not None:
                descent.max_rank = max(descent.max_rank, min(most_rank, start.rank))
            elif search.is_possible:
                search.choose_rank(penalty)
            else:
                descent.approach(penalty, coarse)
        elif search.is_possible:
            (penalty, path), trial = search.choose_penalty(slot), descent.factors
        else:
            penalty = descent.fit_offsets() / 2
    form = _PenaltyForm(descent, penalty)
    if goal.radius is not None:
        form = _RadiusForm(descent, penalty, goal.radius / data.scale)
    if start is not None:
        descent.restart(start)
    if not descent.exhausted:  # Otherwise the search was cut short, and a later run should go on with it.
        descent.after_sweep = lambda: keep(
            slot, {"now": descent.factors}, penalty=form.penalty, cap=descent.max_rank, path=path or ()
        )

    if goal.tol is None:
        form.settle(precision, depth=8)
        lower, upper = form.bounds(slack=np.sqrt(precision))
        converged = not descent.exhausted
        reason = "The objective settled" + (" at the penalty with the least held-out error" if path else "")
    else:
        descent.max_rank = most_rank
        lower, upper, converged = _close_gap(form, goal.tol)
        reason = f"The relative gap is within tol={goal.tol:g}"
    if not converged:
        reason = _shortfall(descent, goal)
    elif descent.factors.rank == descent.max_rank < data.sides[data.short].counts.size and goal.tol is None:
        reason += f", with the rank held to {descent.max_rank}"

    unit = data.scale**2 * (1 if goal.radius is None else 2)
    certificate = Certificate(lower * unit, upper * unit, converged, reason, _scope(form, goal))
    return Solution(
        descent.factors, goal.penalty or form.penalty * data.scale, certificate, path, trial, descent.sweeps
    )


class _PenaltyForm:
    """The steps of a solve that depend on which form was asked for, in scaled units."""

    def __init__(self, descent: Descent, penalty: float) -> None:
        self.descent, self.penalty = descent, penalty
        self.floor = 0.0

    def settle(self, precision: float, depth: int) -> None:
        self.descent.settle(self.penalty, precision, depth)

    def bounds(self, slack: float) -> tuple[float, float]:
        descent = self.descent
        evidence = Evidence.gather(descent.data, descent.factors)
        residual = Residual(descent.data, descent.factors, evidence.shift)
        self.floor = _FLOOR * evidence.total
        return self._from_evidence(
            evidence, residual.norm_bound(self.penalty, slack, descent.rng, descent.budget)
        )

    def _from_evidence(self, evidence: Evidence, sigma: float) -> tuple[float, float]:
        return evidence.penalty_bounds(self.penalty, sigma)


class _RadiusForm(_PenaltyForm):
    def __init__(self, descent: Descent, penalty: float, radius: float) -> None:
        super().__init__(descent, penalty)
        self.radius, self.slope = radius, 0.0
        self.floor = _FLOOR * descent.loss

    def settle(self, precision: float, depth: int) -> None:
        """Move the penalty by secant steps until the norm lies just inside the ball."""
        descent, share = self.descent, np.sqrt(precision) / 4
        stage, last = max(precision, 1e-6), None
        for _ in range(100):
            descent.settle(self.penalty, stage, depth)
            norm = nuclear_norm(descent.data, descent.factors)
            # Unused radius costs the penalty per unit, and at most the whole loss.
            allowed, spare = share * max(descent.loss, self.floor), self.radius - norm
            if descent.exhausted or (spare >= 0 and min(self.penalty * spare, descent.loss) <= allowed):
                if stage == precision or descent.exhausted:
                    break
                stage = precision
                continue
            miss = min(allowed / self.penalty, self.radius) / 2 - spare
            if last and (secant := (last[1] - norm) / (self.penalty - last[0])) > 0:
                self.slope = float(np.clip(secant, self.slope / 3, self.slope * 3)) if self.slope else secant
            step = miss / self.slope if self.slope else np.sign(miss) * self.penalty / 2
            last, moved = (
                (self.penalty, norm),
                float(np.clip(self.penalty + step, self.penalty / 3, self.penalty * 2)),
            )
            if moved == self.penalty or moved < LEAST_PENALTY:
                break
            stage, self.penalty = max(precision, min(stage, 1e-3 * (moved / self.penalty - 1) ** 2)), moved
        if norm > self.radius:
            margin = 8 * np.finfo(descent.factors.tables[0].dtype).eps + 1e-13
            descent.factors = descent.factors.shrunk(self.radius / norm * (1 - margin))

    def _from_evidence(self, evidence: Evidence, sigma: float) -> tuple[float, float]:
        return evidence.radius_bounds(self.radius, sigma)


def _close_gap(form: _PenaltyForm, tol: float) -> tuple[float, float, bool]:
    """Settle ever more precisely until the gap is within `tol`. Return the bounds, and whether it is."""
    precision, depth = float(np.clip(tol**2, 1e-8, _COARSE)), 8
    lower, least_gap, stalls = 0.0, np.inf, 0
    while True:
        form.settle(precision, depth)
        bound, upper = form.bounds(slack=tol / 2)
        lower = max(lower, bound)
        gap = (upper - lower) / max(upper, form.floor, 1e-300)
        stalls = 0 if gap < 0.8 * least_gap else stalls + 1
        if gap <= tol or stalls == 4 or form.descent.exhausted:
            return lower, upper, gap <= tol
        # The gap is first order in the distance from the optimum, and the objective second order.
        precision = max(precision * float(np.clip((tol / gap) ** 2 / 2, 1e-3, 0.25)), 1e-26)
        least_gap, depth = min(gap, least_gap), min(2 * depth, 32)


def _shortfall(descent: Descent, goal: Goal) -> str:
    if descent.budget.expired:
        return "max_time ran out"
    if descent.factors.rank == goal.max_rank and goal.tol is not None:
        return f"The rank cap binds: raise max_rank={goal.max_rank} to close the gap"
    return f"The gap stopped closing after {descent.sweeps:,} sweeps: raise tol or the penalty"


def _scope(form: _PenaltyForm, goal: Goal) -> str:
    data = form.descent.data
    errors = "the sum of squared errors on the observed cells, before clipping"
    if data.bias_ridge is not None:
        errors += f", plus {data.bias_ridge:g} times that of the squared row and column offsets"
    norm = (
        "nuclear norm"
        if all((side.weights == 1).all() for side in data.sides)
        else "count-weighted nuclear norm"
    )
    if goal.radius is None:
        penalty = form.penalty * data.scale
        scope = f"All matrices, of any rank: half of [{errors}] plus {penalty:.9g} times the {norm}."
    else:
        scope = f"All matrices, of any rank, with {norm} at most {goal.radius:.9g}: {errors}."
    if not Residual(data, form.descent.factors).is_small:
        scope += f" The lower bound is randomised, and false with probability at most {FAILURE:g}."
    return scope
