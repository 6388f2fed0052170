"""The method of multipliers: every kink, L1 term and constraint becomes a run of smooth problems.

Each is replaced by its Moreau envelope, shifted by a multiplier. Newton's method solves that problem; its
slopes become the next multipliers, and the envelopes tighten. The multipliers are the dual point.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses.envelope import Envelope
from thalweg.objectives import Problem
from thalweg.objectives.gap import estimate
from thalweg.objectives.penalties import Augmented, Penalty, SquaredNorm
from thalweg.objectives.rows import Block, State
from thalweg.objectives.smooth import Local, Point, Smooth
from thalweg.solvers.descent import Model, descend
from thalweg.solvers.driver import Goal, Progress

_NEARLY_KINKED = 10.0  # a smooth loss whose curved zone is this much narrower than the residuals
_TIGHTEN = 4.0
_TIGHTEST = 1e7  # beyond this, rounding in the scores swamps the slopes
_INEXACTNESS = 0.1  # a round may leave this share of the multipliers' move unsolved
_MOST_STEPS = 100  # in one round
_PATIENCE = 8  # rounds without progress


def needs_envelope(problem: Problem) -> bool:
    loss = problem.loss
    return not loss.smooth or (loss.has_prox and problem.baseline.reach > _NEARLY_KINKED)


def _offsets(block: Block, local: Local, step: float) -> tuple[Array, tuple[()]]:
    return step * local.slopes, ()


def _movement(block: Block, local: Local, offsets: Array | None, step: float) -> tuple[None, tuple[Array]]:
    moved = local.slopes if offsets is None else local.slopes - offsets * (1 / step)
    return None, (0.5 * step * block.mean(moved * moved),)


def _moved(objective: Smooth, point: Point) -> float:
    """How far the multipliers would move from this point, in the objective's units."""
    total = 0.0
    if isinstance(objective.loss, Envelope):
        total += objective.rows.total(_movement, point.state, objective.offsets, step=objective.loss.step)[0]
    if isinstance(penalty := objective.penalty, Augmented):
        change = penalty.split(point.w[:-1])[1] - penalty.multipliers
        total += 0.5 * (change**2 / penalty.metric[:, None]).sum()
    return total


def lagrangian(problem: Problem, w: Array, goal: Goal, new_model: Callable[[], Model]) -> Iterator[Progress]:
    rows, regularizer, reach = problem.rows, problem.regularizer, problem.baseline.reach
    smoothed = needs_envelope(problem)
    offsets: State | None = None
    multipliers = np.zeros_like(w[:-1])
    tightness, inexactness = 1.0, _INEXACTNESS
    lowest, idle = np.inf, 0
    while idle < _PATIENCE:
        loss = Envelope(problem.loss, reach / tightness) if smoothed else problem.loss
        penalty: Penalty = SquaredNorm(regularizer.l2)
        if not regularizer.smooth:
            penalty = Augmented(regularizer, problem.spreads * (tightness / reach), multipliers)
        objective = Smooth(rows, loss, penalty, problem.fit_intercept, offsets)

        step = None
        for count, step in enumerate(islice(descend(objective, objective.at(w), new_model()), _MOST_STEPS)):
            if count and step.decrement <= inexactness * _moved(objective, step.point):
                break
        if step is None:
            return
        w = feasible = step.point.w
        if isinstance(penalty, Augmented):
            nearest, multipliers, _ = penalty.split(w[:-1])
            feasible = problem.with_coefficients(w, nearest)
        value, slack = estimate(problem, feasible, [local.slopes for local in step.point.state])
        gap = slack + step.decrement
        yield Progress(feasible, value, gap, step.dual, gap)

        if gap <= max(goal(value), 1e-13 * problem.baseline.scale(value)):
            inexactness *= 1e-4  # the proof failed, so it needs slopes that are feasible more exactly
        idle, lowest = (0, gap) if gap < 0.7 * lowest else (idle + 1, lowest)
        tightness = min(tightness * _TIGHTEN, _TIGHTEST)
        if smoothed:
            offsets, _ = rows.run(_offsets, step.point.state, step=reach / tightness)
