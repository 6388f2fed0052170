"""The method of multipliers: a loss with a kink becomes a run of smooth problems.

The loss is replaced by its Moreau envelope, shifted row by row by a multiplier. Newton's method solves that
problem; its slopes become the next multipliers, and the envelope tightens. They are also the dual point.
This is the semismooth Newton augmented Lagrangian method, with the proximal term of Rockafellar (1976).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses import Loss
from thalweg.losses.envelope import Envelope
from thalweg.objectives import Problem
from thalweg.objectives.baseline import Baseline
from thalweg.objectives.fused import fused
from thalweg.objectives.rows import Block, State
from thalweg.objectives.smooth import Local, Point, ProximalTerm, Smooth
from thalweg.proofs.fenchel_young import row_gaps
from thalweg.solvers.driver import Progress
from thalweg.solvers.goals import Goal, refined_gap
from thalweg.solvers.newton.descent import CurvatureModel, Step, descend

FIRST_SMOOTHING = 1.01  # of the typical distance to a kink; at 1 a hinge would start with no curvature
LEAST_SMOOTHING = 1e-8  # below this, rounding in the scores swamps the slopes
TIGHTEN = 3.0  # larger factors save rounds, but each then takes many more Newton steps
_FAST = 0.03  # a round that cuts the gap to this share needs no tighter envelope
_STIFFNESS = 0.1  # of the first proximal-point term, as a share of a column's curvature
_UNSTIFFEN = 1e-8  # the relative gap at which it has done its work
_INEXACTNESS = 0.01  # a round may leave this share of the multipliers' move unsolved
_ROUNDING = 1e-13  # a relative gap below which rounds gain nothing
_PATIENCE = 10  # rounds without progress


@dataclass
class RoundSettings:
    """What changes from round to round, besides the multipliers."""

    distance: float  # from a typical score to its kink
    smoothing: float  # of the envelope: 1/ρ, for the augmented Lagrangian's penalty ρ
    stiffness: float = 0.0  # of a proximal-point term
    inexactness: float = _INEXACTNESS

    def after_failed_proof(self, exact: bool) -> None:
        """The proof needs a round solved more exactly, which for products means a wider envelope."""
        self.inexactness *= 1e-3 if exact else 0.03
        if not exact:
            self.smoothing = max(self.smoothing, min(self.smoothing * TIGHTEN**4, self.distance / TIGHTEN**2))


class RoundResult(NamedTuple):
    progress: Progress
    proximal_value: float = 0.0  # the part of its gap that the proximal-point term makes up
    refined_gap: float = np.inf  # a gap that is wanted even if the goal is looser


class Rounds(Protocol):
    """The smooth problems of one kind of model, with their point and their multipliers."""

    exact: bool  # whether Newton's equations are solved to rounding

    def solve(self, settings: RoundSettings) -> RoundResult | None:
        """Minimise the next one, and take its slopes as the new multipliers. None if that fails."""

    def spent(self, gap: float, wanted: float) -> bool:
        """Whether another route would now do better."""


def update_multipliers(
    rounds: Rounds, settings: RoundSettings, baseline: Baseline, goal: Goal
) -> Iterator[Progress]:
    """Solve round after round, tightening the envelope where they gain too little."""
    lowest, last_gap, idle = np.inf, 0.0, 0
    while idle < _PATIENCE and (found := rounds.solve(settings)):
        yield found.progress
        gap, objective = found.progress.gap, found.progress.objective
        scale, wanted = baseline.scale(objective), min(goal(objective), found.refined_gap)
        if rounds.spent(gap, wanted) or (wanted < gap <= _ROUNDING * scale and not settings.stiffness):
            return
        too_wide = settings.smoothing > FIRST_SMOOTHING * settings.distance  # to expect any gain yet
        if gap <= wanted:
            settings.after_failed_proof(rounds.exact)
        elif found.proximal_value > 0.5 * gap:  # it is the proximal term that holds progress back
            settings.stiffness /= TIGHTEN**2
        elif too_wide or not gap <= _FAST * last_gap:
            settings.smoothing = max(settings.smoothing / TIGHTEN, LEAST_SMOOTHING * settings.distance)
        settings.stiffness = settings.stiffness / TIGHTEN if gap > max(wanted, _UNSTIFFEN * scale) else 0.0
        idle, lowest = (0, gap) if gap < 0.7 * lowest else (idle + (not too_wide), lowest)
        last_gap = gap


def _dual_shift(block: Block, slopes: Array, smoothing: float) -> tuple[Array, tuple[()]]:
    return smoothing * slopes, ()


def _movement(
    block: Block, local: Local, dual_shift: Array | None, smoothing: float
) -> tuple[None, tuple[Array]]:
    """How far the multipliers would move from this point, in the objective's units."""
    moved = local.slopes if dual_shift is None else local.slopes - dual_shift * (1 / smoothing)
    return None, (0.5 * smoothing * block.mean(moved * moved),)


def _loss_gap(
    block: Block, local: Local, dual_shift: Array | None, loss: Loss
) -> tuple[None, tuple[Array, Array]]:
    scores = local.scores if dual_shift is None else local.scores - dual_shift
    values = loss.value(block.y, scores)
    gaps, _ = row_gaps(loss, block.y, scores, values, local.slopes)
    return None, (block.mean(values), block.mean(gaps))


def _smoothed(problem: Problem, w: Array, smoothing: float, stiffness: float) -> Smooth:
    slopes = problem.warm.slopes
    dual_shift = slopes and problem.rows.derive(_dual_shift, slopes, smoothing=smoothing)
    proximal_term = ProximalTerm(w, stiffness * problem.deviations[:, None] ** 2) if stiffness else None
    return replace(
        Smooth.of(problem),
        loss=Envelope(problem.loss, smoothing),
        dual_shift=dual_shift,
        proximal_term=proximal_term,
    )


def _proximal_value(objective: Smooth, point: Point) -> float:
    return objective.proximal_term.value(point.w) if objective.proximal_term else 0.0


class _LinearRounds:
    """The rounds of a linear model. Its multipliers are the slopes of the problem's warm start."""

    def __init__(self, problem: Problem, w: Array, model: CurvatureModel) -> None:
        self.problem, self.w, self.model, self.exact = problem, w, model, model.exact

    def spent(self, gap: float, wanted: float) -> bool:
        return self.model.spent(gap, wanted)

    def _minimise(self, objective: Smooth, settings: RoundSettings) -> Step | None:
        rows, dual_shift, smoothing = objective.rows, objective.dual_shift, settings.smoothing

        def prefetch(state: State) -> None:
            rows.schedule(_loss_gap, state, dual_shift, loss=self.problem.loss)
            rows.schedule(_movement, state, dual_shift, smoothing=smoothing)

        oracle, step = fused(objective, self.exact, prefetch), None
        for count, step in enumerate(descend(oracle, oracle.at(self.w), self.model)):
            (movement,) = rows.total(_movement, step.point.state, dual_shift, smoothing=smoothing)
            movement = movement + _proximal_value(objective, step.point)
            if (count and step.decrement <= settings.inexactness * movement) or self.spent(np.inf, 0.0):
                break
        return step

    def solve(self, settings: RoundSettings) -> RoundResult | None:
        problem, rows = self.problem, self.problem.rows
        objective = _smoothed(problem, self.w, settings.smoothing, settings.stiffness)
        if (step := self._minimise(objective, settings)) is None:
            return None
        # Each round's multipliers come from the last one's, so recomputing them would cost ever more.
        self.w, problem.warm.slopes = step.point.w, rows.keep(rows.field(step.point.state, "slopes"))
        mean_loss, loss_gap = rows.total(_loss_gap, step.point.state, objective.dual_shift, loss=problem.loss)
        value = mean_loss + problem.regularizer.value(self.w[:-1])
        proximal_value = _proximal_value(objective, step.point)
        gap = max(loss_gap, 0.0) + step.decrement + proximal_value
        refined = refined_gap(problem, value) if self.exact else np.inf
        progress = Progress(self.w, value, gap, step.dual, gap, ready=gap <= refined)
        return RoundResult(progress, proximal_value, refined)


def _first_settings(problem: Problem, w: Array) -> RoundSettings:
    rows, regularizer, baseline, warm = problem.rows, problem.regularizer, problem.baseline, problem.warm
    distance = baseline.inverse_curvature
    if regularizer.constraint is not None and baseline.excess > 0:
        # A constraint may hold the scores much further from their kinks than the intercept alone would be.
        distance *= max(1.0, baseline.excess_of(Smooth.of(problem).at(w).value) / baseline.excess)
    # A sample's optimum is a head start, and so are slopes left by another route or point of a path.
    share, warm.smoothing = warm.smoothing or (1.0 if warm.slopes is None else TIGHTEN**-2), None
    # With few rows at their kinks, a large face would have a singular Hessian and no end of pivots.
    wide = rows.n_features > rows.n_samples / 4
    singular = not regularizer.smooth or (wide and not regularizer.strongly_convex)
    return RoundSettings(
        distance, FIRST_SMOOTHING * distance * share, _STIFFNESS / distance if singular else 0.0
    )


def method_of_multipliers(
    problem: Problem, w: Array, goal: Goal, new_model: Callable[[Goal], CurvatureModel]
) -> Iterator[Progress]:
    """The route for a linear model whose loss has a kink."""
    rounds = _LinearRounds(problem, w, new_model(goal))
    yield from update_multipliers(rounds, _first_settings(problem, w), problem.baseline, goal)
