"""A linear model's objective as a first-order method sees it: in centred, scaled columns."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses import Loss
from thalweg.objectives.problem import Problem
from thalweg.objectives.rows import Block, State
from thalweg.objectives.smooth import Local, Point


def _at(block: Block, dual_shift: Array | None, loss: Loss, w: Array) -> tuple[Local, tuple[Array]]:
    scores = block.scores(w) if dual_shift is None else block.scores(w) + dual_shift
    values, slopes, curvature = loss.expand(block.y, scores)
    return Local(scores, slopes, curvature), (block.mean(values),)


def _gradient(block: Block, local: Local) -> tuple[None, tuple[Array, Array]]:
    return None, block.gradient(local.slopes)


def _ahead(
    block: Block, new: Local, old: Local, loss: Loss, momentum: float
) -> tuple[Local, tuple[Array, ...]]:
    """Scores are linear in the parameters, so they need no product."""
    scores = new.scores + momentum * (new.scores - old.scores)
    values, slopes, curvature = loss.expand(block.y, scores)
    return Local(scores, slopes, curvature), (block.mean(values), *block.gradient(slopes))


class Preconditioned:
    """Σ s loss(y, z + dual_shift) + penalty(w), in the metric of a diagonal Hessian on centred columns.

    `curvature` is the loss's typical one. It weighs the columns' variances against the L2 term.
    """

    def __init__(
        self, problem: Problem, loss: Loss, curvature: float, dual_shift: State | None = None
    ) -> None:
        self.problem, self.loss, self.curvature, self.dual_shift = problem, loss, curvature, dual_shift
        self.means = problem.rows.moments[0] * problem.fit_intercept
        diagonal = curvature * problem.deviations[:, None] ** 2 + problem.regularizer.l2
        self.metric = 1 / problem.regularizer.steps(1 / diagonal)

    def _point(self, w: Array, mean_loss: float, state: State) -> Point:
        quadratic = 0.5 * np.vdot(w[:-1], self.problem.regularizer.quadratic_gradient(w[:-1]))
        return Point(w, mean_loss + quadratic, None, state)

    def _with_gradient(self, point: Point, sums: list[Array]) -> Point:
        gradient = np.empty_like(point.w)
        gradient[:-1] = self.problem.regularizer.quadratic_gradient(point.w[:-1]) + sums[0]
        gradient[-1] = sums[1] if self.problem.fit_intercept else 0.0
        return point._replace(known_gradient=gradient)

    def at(self, w: Array) -> Point:
        state, (mean_loss,) = self.problem.rows.run(_at, self.dual_shift, loss=self.loss, w=w)
        return self._point(w, mean_loss, state)

    def sloped(self, point: Point) -> Point:
        if point.known_gradient is not None:
            return point
        return self._with_gradient(point, self.problem.rows.total(_gradient, point.state))

    def ahead(self, new: Point, old: Point, momentum: float) -> Point:
        state, (mean_loss, *sums) = self.problem.rows.run(
            _ahead, new.state, old.state, loss=self.loss, momentum=momentum
        )
        return self._with_gradient(self._point(new.w + momentum * (new.w - old.w), mean_loss, state), sums)

    def downhill(self, point: Point, size: float) -> Array:
        w, gradient, regularizer = point.w.copy(), point.gradient, self.problem.regularizer
        w[:-1] -= size * (gradient[:-1] - self.means[:, None] * gradient[-1]) / self.metric
        if not regularizer.smooth:
            w[:-1] = regularizer.prox(w[:-1], size / self.metric)
        w[-1] -= size * gradient[-1] / self.curvature + self.means @ (w[:-1] - point.w[:-1])
        return w

    def inner(self, a: Array, b: Array) -> float:
        levels = (a[-1] + self.means @ a[:-1]) @ (b[-1] + self.means @ b[:-1])
        return np.vdot(a[:-1], self.metric * b[:-1]) + self.curvature * levels

    def total(self, point: Point) -> float:
        w = point.w[:-1]
        return point.value + self.problem.regularizer.rise(np.zeros_like(w), w)
