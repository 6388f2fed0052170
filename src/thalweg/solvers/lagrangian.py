"""The method of multipliers: a loss with a kink becomes a run of smooth problems.

The loss is replaced by its Moreau envelope, shifted row by row by a multiplier. Newton's method solves that
problem; its slopes become the next multipliers, and the envelope tightens. They are also the dual point.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses.envelope import Envelope
from thalweg.objectives import Problem
from thalweg.objectives.gap import loss_slack
from thalweg.objectives.rows import Block, State
from thalweg.objectives.smooth import Local, Smooth, Tether
from thalweg.solvers.descent import Model, descend
from thalweg.solvers.driver import Goal, Progress

_NEARLY_KINKED = 10.0  # a smooth loss whose curved zone is this much narrower than the residuals
_FIRST_WIDTH = 1.01  # of the typical distance to the kink; at exactly 1 a hinge would start with no curvature
_TETHER = 0.1  # of a column's curvature at the start
_LOOSEN = 3.0
_TIGHTEN = 3.0
_FAST = 0.03  # a round that cuts the gap to this share needs no tighter envelope, which would only be harder
_TIGHTEST = 1e-8  # beyond this, rounding in the scores swamps the slopes
_INEXACTNESS = 0.01  # a round may leave this share of the multipliers' move unsolved
_PATIENCE = 10  # rounds without progress


def needs_envelope(problem: Problem) -> bool:
    loss = problem.loss
    return not loss.smooth or (loss.has_prox and problem.baseline.reach > _NEARLY_KINKED)


def _offsets(block: Block, slopes: Array, step: float) -> tuple[Array, tuple[()]]:
    return step * slopes, ()


def _movement(block: Block, local: Local, offsets: Array | None, step: float) -> tuple[None, tuple[Array]]:
    """How far the multipliers would move from this point, in the objective's units."""
    moved = local.slopes if offsets is None else local.slopes - offsets * (1 / step)
    return None, (0.5 * step * block.mean(moved * moved),)


def _slack(
    block: Block, local: Local, offsets: Array | None, problem: Problem
) -> tuple[None, tuple[Array, Array]]:
    scores = local.scores if offsets is None else local.scores - offsets
    values = problem.loss.value(block.y, scores)
    return None, (
        block.mean(values),
        block.mean(loss_slack(block, problem.loss, scores, values, local.slopes)[0]),
    )


def lagrangian(
    problem: Problem, w: Array, goal: Goal, new_model: Callable[[Goal], Model]
) -> Iterator[Progress]:
    rows, model = problem.rows, new_model(goal)
    offsets: State | None = None
    width, inexactness = _FIRST_WIDTH * problem.baseline.reach, _INEXACTNESS
    if "slopes" in problem.memory:  # from another route, working set or point of a path
        width /= _TIGHTEN**2
        offsets, _ = rows.run(_offsets, problem.memory["slopes"], step=width)
    # With few rows at their kinks, a large face would have a singular Hessian and no end of pivots.
    looseness = _TETHER if not problem.regularizer.smooth else 0.0
    lowest, last_gap, idle = np.inf, 0.0, 0
    while idle < _PATIENCE:
        tether = (
            Tether(w, (looseness / problem.baseline.reach * problem.deviations**2)[:, None])
            if looseness
            else None
        )
        objective = replace(
            Smooth.of(problem), loss=Envelope(problem.loss, width), offsets=offsets, tether=tether
        )
        step = None
        for count, step in enumerate(descend(objective, objective.at(w), model)):
            (movement,) = rows.total(_movement, step.point.state, offsets, step=width)
            movement += tether.value(step.point.w) if tether else 0.0
            if (count and step.decrement <= inexactness * movement) or model.spent(np.inf, 0.0):
                break
        if step is None:
            return
        w, problem.memory["slopes"] = step.point.w, [local.slopes for local in step.point.state]
        value, slack = rows.total(_slack, step.point.state, offsets, problem=problem)
        value, gap = (
            value + problem.regularizer.value(w[:-1]),
            max(slack, 0.0) + step.decrement + (tether.value(w) if tether else 0.0),
        )
        yield Progress(w, value, gap, step.dual, gap)
        if model.spent(gap, goal(value)):
            return

        if gap <= goal(value):
            inexactness *= 1e-3  # the proof failed, so it needs slopes that are feasible more exactly
        elif gap <= 1e-13 * problem.baseline.scale(value):
            return
        idle, lowest = (0, gap) if gap < 0.7 * lowest else (idle + 1, lowest)
        if gap > _FAST * last_gap:
            width = max(width / _TIGHTEN, _TIGHTEST * problem.baseline.reach)
        last_gap, looseness = gap, looseness / _LOOSEN * (gap > goal(value))
        offsets, _ = rows.run(_offsets, problem.memory["slopes"], step=width)
