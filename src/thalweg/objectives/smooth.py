"""A smooth objective as an oracle: values, gradients, Hessian products, and lines with cached scores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses import Loss
from thalweg.objectives.penalties import Expansion, Penalty, SquaredNorm
from thalweg.objectives.problem import Problem
from thalweg.objectives.rows import Block, Rows, State


class Local(NamedTuple):
    """One block's rows at a point."""

    scores: Array
    slopes: Array
    curvature: Array


class Trial(NamedTuple):
    """A point on a line, with the derivatives along it."""

    w: Array
    value: float
    slope: float
    curvature: float
    state: State
    penalty: Expansion


class Point(NamedTuple):
    w: Array
    value: float
    gradient: Array
    state: State
    penalty: Expansion


def _evaluate(block: Block, offsets: Array | None, loss: Loss, w: Array) -> tuple[Local, tuple[Array, ...]]:
    scores = block.scores(w) if offsets is None else block.scores(w) + offsets
    values, slopes, curvature = loss.expand(block.y, scores)
    return Local(scores, slopes, curvature), (block.mean(values), *block.gradient(slopes))


def _gradient(block: Block, local: Local) -> tuple[None, tuple[Array, Array]]:
    return None, block.gradient(local.slopes)


def _change(block: Block, direction: Array) -> tuple[Array, tuple[()]]:
    return block.scores(direction), ()


def _along(
    block: Block, local: Local, change: Array, loss: Loss, step: float
) -> tuple[Local, tuple[Array, ...]]:
    scores = local.scores + step * change
    values, slopes, curvature = loss.expand(block.y, scores)
    sums = block.mean(values), block.mean(slopes * change), block.mean(loss.curve(curvature, change) * change)
    return Local(scores, slopes, curvature), sums


def _product(block: Block, local: Local, loss: Loss, direction: Array) -> tuple[None, tuple[Array, Array]]:
    return None, block.gradient(loss.curve(local.curvature, block.scores(direction)))


def _extrapolate(
    block: Block, local: Local, basis: Local, loss: Loss, direction: Array
) -> tuple[Array, tuple[()]]:
    return local.slopes + loss.curve(basis.curvature, block.scores(direction)), ()


def _intercept_curvature(block: Block, local: Local, loss: Loss) -> tuple[None, tuple[Array]]:
    return None, (loss.total_curvature(local.curvature, block.weights),)


@dataclass(frozen=True)
class Smooth:
    """Σ s loss(y, z + offsets) + penalty(w)"""

    rows: Rows
    loss: Loss
    penalty: Penalty
    fit_intercept: bool
    offsets: State | None = None

    @classmethod
    def of(cls, problem: Problem) -> "Smooth":
        """The problem without its L1 term and constraint."""
        return cls(problem.rows, problem.loss, SquaredNorm(problem.regularizer.l2), problem.fit_intercept)

    @property
    def constant_hessian(self) -> bool:
        return self.loss.quadratic and isinstance(self.penalty, SquaredNorm)

    def _joined(self, coefficients: Array, intercepts: Array, extra: Array) -> Array:
        joined = np.empty((len(coefficients) + 1, len(intercepts)))
        np.add(coefficients, extra, out=joined[:-1])
        joined[-1] = intercepts if self.fit_intercept else 0.0
        return joined

    def at(self, w: Array) -> Point:
        state, (value, *gradient) = self.rows.run(_evaluate, self.offsets, loss=self.loss, w=w)
        penalty = self.penalty.expand(w[:-1])
        return Point(w, value + penalty.value, self._joined(*gradient, penalty.gradient), state, penalty)

    def change(self, direction: Array) -> State:
        """How the scores move along a direction. With it, a step of any length needs no product."""
        return self.rows.run(_change, direction=direction)[0]

    def trial(self, point: Point, direction: Array, change: State, step: float) -> Trial:
        state, (value, slope, curvature) = self.rows.run(
            _along, point.state, change, loss=self.loss, step=step
        )
        w, moved = point.w + step * direction, direction[:-1]
        penalty = self.penalty.expand(w[:-1])
        slope += np.vdot(penalty.gradient, moved)
        curvature += np.vdot(penalty.curve(moved), moved)
        return Trial(w, value + penalty.value, slope, curvature, state, penalty)

    def accept(self, trial: Trial) -> Point:
        gradient = self._joined(*self.rows.total(_gradient, trial.state), trial.penalty.gradient)
        return Point(trial.w, trial.value, gradient, trial.state, trial.penalty)

    def curve(self, point: Point, direction: Array) -> Array:
        """The Hessian times a direction."""
        product = self.rows.total(_product, point.state, loss=self.loss, direction=direction)
        return self._joined(*product, point.penalty.curve(direction[:-1]))

    def centred(self, direction: Array) -> Array:
        """Drop what softmax cannot see: a shift common to all classes, which only adds to the penalty."""
        if self.loss.coupled:
            rows = direction if isinstance(self.penalty, SquaredNorm) else direction[-1:]
            rows -= rows.mean(axis=1, keepdims=True)
        return direction

    def slopes_after(self, point: Point, direction: Array, basis: Point) -> State:
        """The slopes that the curvature at `basis` predicts after a step.

        If the step solves Newton's equations for that curvature, they meet the dual's equalities exactly.
        """
        return self.rows.run(_extrapolate, point.state, basis.state, loss=self.loss, direction=direction)[0]

    def balanced_slopes(self, point: Point) -> State:
        """The slopes after a Newton step in the intercepts alone."""
        direction = np.zeros_like(point.w)
        if self.fit_intercept:
            (hessian,) = self.rows.total(_intercept_curvature, point.state, loss=self.loss)
            direction[-1] = -np.linalg.lstsq(hessian, point.gradient[-1], rcond=1e-14)[0]
        return self.slopes_after(point, direction, point)
