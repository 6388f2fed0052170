"""The method of multipliers: a loss with a kink becomes a run of smooth problems.

The loss is replaced by its Moreau envelope, shifted row by row by a multiplier. Newton's method solves that
problem; its slopes become the next multipliers, and the envelope tightens. They are also the dual point.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses import Loss
from thalweg.losses.envelope import Envelope
from thalweg.objectives import Problem
from thalweg.objectives.fused import fused
from thalweg.objectives.rows import Block, State
from thalweg.objectives.smooth import Local, Point, ProximalTerm, Smooth
from thalweg.proofs.fenchel_young import row_gaps
from thalweg.solvers.driver import Goal, Progress, refined_gap
from thalweg.solvers.newton.descent import Model, Step, descend

FIRST_SMOOTHING = (
    1.01  # of the typical distance to the kink; at exactly 1 a hinge would start with no curvature
)
LEAST_SMOOTHING = 1e-8  # below this, rounding in the scores swamps the slopes
TIGHTEN = 3.0  # larger factors save rounds, but each then takes many more Newton steps
FAST = 0.03  # a round that cuts the gap to this share needs no tighter envelope
_TETHER = 0.1  # of a column's curvature at the start
_UNTETHER = 1e-8  # the relative gap at which it has done its work
INEXACTNESS = 0.01  # a round may leave this share of the multipliers' move unsolved
_PATIENCE = 10  # rounds without progress


def _dual_shift(block: Block, slopes: Array, smoothing: float) -> tuple[Array, tuple[()]]:
    return smoothing * slopes, ()


def _movement(
    block: Block, local: Local, dual_shift: Array | None, smoothing: float
) -> tuple[None, tuple[Array]]:
    """How far the multipliers would move from this point, in the objective's units."""
    moved = local.slopes if dual_shift is None else local.slopes - dual_shift * (1 / smoothing)
    return None, (0.5 * smoothing * block.mean(moved * moved),)


def _slack(
    block: Block, local: Local, dual_shift: Array | None, loss: Loss
) -> tuple[None, tuple[Array, Array]]:
    scores = local.scores if dual_shift is None else local.scores - dual_shift
    values = loss.value(block.y, scores)
    slack, _ = row_gaps(loss, block.y, scores, values, local.slopes)
    return None, (block.mean(values), block.mean(slack))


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


def _strain(objective: Smooth, point: Point) -> float:
    return objective.proximal_term.value(point.w) if objective.proximal_term else 0.0


def _round(
    objective: Smooth, loss: Loss, w: Array, model: Model, smoothing: float, inexactness: float
) -> Step | None:
    def foresee(state: State) -> None:
        objective.rows.schedule(_slack, state, objective.dual_shift, loss=loss)
        objective.rows.schedule(_movement, state, objective.dual_shift, smoothing=smoothing)

    frugal, step = fused(objective, model.exact, foresee), None
    for count, step in enumerate(descend(frugal, frugal.at(w), model)):
        (movement,) = objective.rows.total(
            _movement, step.point.state, objective.dual_shift, smoothing=smoothing
        )
        solved = step.decrement <= inexactness * (movement + _strain(objective, step.point))
        if (count and solved) or model.spent(np.inf, 0.0):
            break
    return step


def method_of_multipliers(
    problem: Problem, w: Array, goal: Goal, new_model: Callable[[Goal], Model]
) -> Iterator[Progress]:
    model, reach, inexactness = new_model(goal), problem.baseline.inverse_curvature, INEXACTNESS
    if problem.regularizer.constraint is not None and problem.baseline.excess > 0:
        # A constraint may hold the scores much further from their kinks than the intercept alone would be.
        excess = problem.baseline.excess_of(Smooth.of(problem).at(w).value)
        reach *= max(1.0, excess / problem.baseline.excess)
    # A sample's optimum is a head start, and so are slopes left by another route or point of a path.
    warm = problem.warm
    share, warm.smoothing = warm.smoothing or (1.0 if warm.slopes is None else TIGHTEN**-2), None
    smoothing = FIRST_SMOOTHING * reach * share
    # With few rows at their kinks, a large face would have a singular Hessian and no end of pivots.
    regularizer, rows = problem.regularizer, problem.rows
    singular = not regularizer.smooth or (
        not regularizer.strongly_convex and rows.n_features > rows.n_samples / 4
    )
    stiffness = _TETHER / reach if singular else 0.0
    lowest, last_gap, idle = np.inf, 0.0, 0
    while idle < _PATIENCE:
        objective = _smoothed(problem, w, smoothing, stiffness)
        if (step := _round(objective, problem.loss, w, model, smoothing, inexactness)) is None:
            return
        # Each round's multipliers come from the last one's, so recomputing them would cost ever more.
        w, warm.slopes = step.point.w, rows.keep(rows.field(step.point.state, "slopes"))
        mean_loss, slack = rows.total(_slack, step.point.state, objective.dual_shift, loss=problem.loss)
        value = mean_loss + problem.regularizer.value(w[:-1])
        strain = _strain(objective, step.point)
        gap = max(slack, 0.0) + step.decrement + strain
        refined = refined_gap(problem, value) if model.exact else np.inf
        yield Progress(w, value, gap, step.dual, gap, ready=gap <= refined)

        scale, wanted = problem.baseline.scale(value), min(goal(value), refined)
        if model.spent(gap, wanted) or (wanted < gap <= 1e-13 * scale and not stiffness):
            return
        if gap <= wanted:
            # The proof failed. It needs a round solved more exactly, which for products means a wider one.
            inexactness *= 0.03 if not model.exact else 1e-3
            smoothing = (
                smoothing if model.exact else max(smoothing, min(smoothing * TIGHTEN**4, reach / TIGHTEN**2))
            )
        elif strain > 0.5 * gap:  # it is the proximal_term that holds progress back
            stiffness /= TIGHTEN**2
        elif gap > FAST * last_gap:
            smoothing = max(smoothing / TIGHTEN, LEAST_SMOOTHING * reach)
        stiffness = stiffness / TIGHTEN if gap > max(wanted, _UNTETHER * scale) else 0.0
        idle, lowest = (0, gap) if gap < 0.7 * lowest else (idle + 1, lowest)
        last_gap = gap
