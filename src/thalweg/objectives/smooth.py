"""A smooth loss as an oracle: values, gradients, Hessian products, and lines with cached scores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg.losses import Loss
from thalweg.objectives.problem import Problem
from thalweg.objectives.rows import Block, Rows, State
from thalweg.regularizers import Regularizer


class Local(NamedTuple):
    """One block's rows at a point."""

    scores: Array
    slopes: Array
    curvature: Array


class ProximalTerm(NamedTuple):
    """½ Σ stiffness (w − anchor)², which gives curvature to directions that the rows leave flat."""

    anchor: Array
    stiffness: Array

    def gradient(self, w: Array) -> Array:
        return self.stiffness * (w[:-1] - self.anchor[:-1])

    def value(self, w: Array) -> float:
        return 0.5 * np.vdot(self.gradient(w), w[:-1] - self.anchor[:-1])


class Point(NamedTuple):
    w: Array
    value: float
    known_gradient: Array | None  # None until it has been computed, which some oracles put off
    state: State

    @property
    def gradient(self) -> Array:
        """That of the loss and the penalty's quadratic part."""
        assert self.known_gradient is not None
        return self.known_gradient


class Line(NamedTuple):
    """With the change in the scores at hand, a step of any length needs no product."""

    point: Point
    direction: Array
    change: State
    gradient: Array | None = None  # after a full step, if that came with the change


class Trial(NamedTuple):
    """A point on a line, with the derivatives along it."""

    w: Array
    value: float
    slope: float
    curvature: float
    state: State
    gradient: Array | None = None
    advice: Callable[[], float] | None = None  # a better next step than the curvature would suggest


def locate(block: Block, dual_shift: Array | None, loss: Loss, w: Array) -> tuple[Local, tuple[Array]]:
    """The rows at `w`, and their loss."""
    scores = block.scores(w) if dual_shift is None else block.scores(w) + dual_shift
    # A step of 0, since `along` is where a loss may have a compiled loop.
    parts, (value, _, _) = loss.along(block.y, scores, scores, block.weights, 0.0)
    return Local(*parts), (value,)


def _evaluate(
    block: Block, dual_shift: Array | None, loss: Loss, w: Array
) -> tuple[Local, tuple[Array, ...]]:
    local, (value,) = locate(block, dual_shift, loss, w)
    return local, (value, *block.gradient(local.slopes))


def _evaluate_precisely(block: Block, loss: Loss, w: Array) -> tuple[Local, tuple[Array, ...]]:
    y, weights, w = to_host(block.y), to_host(block.weights), w.astype(np.longdouble)
    scores, gradient = np.empty(y.shape, np.longdouble), np.zeros_like(w)
    for span, tile in block.X.tiles():
        tile = np.column_stack([to_host(tile), np.ones(len(tile), np.longdouble)])
        scores[span] = tile @ w
        gradient += tile.T @ (loss.slope(y[span], scores[span]) * weights[span])
    values, slopes, curvature = loss.expand(y, scores)
    values, *parts = (block.X.here(part.astype(np.float64)) for part in (values, scores, slopes, curvature))
    return Local(*parts), (block.mean(values), gradient[:-1], gradient[-1])


def loss_gradient(block: Block, local: Local) -> tuple[None, tuple[Array, Array]]:
    return None, block.gradient(local.slopes)


def _change(block: Block, direction: Array) -> tuple[Array, tuple[()]]:
    return block.change(direction), ()


def _change_and_gradient(
    block: Block, local: Local, loss: Loss, direction: Array
) -> tuple[Array, tuple[Array, Array]]:
    """Most steps are full ones, so take the gradient there while each strip of rows is at hand."""
    weighted = np.empty_like(local.slopes)

    def respond(cut: slice, change: Array) -> Array:
        slopes = loss.slope(block.y[cut], local.scores[cut] + change + direction[-1])
        return np.multiply(slopes, block.weights[cut], out=weighted[cut])

    change, gradient = block.X.sweep(direction[:-1], respond)
    return change + direction[-1], (gradient, weighted.sum(axis=0))


def _along(
    block: Block, local: Local, change: Array, loss: Loss, step: float
) -> tuple[Local, tuple[Array, ...]]:
    moved, sums = loss.along(block.y, local.scores, change, block.weights, step)
    return Local(*moved), sums


def _product(block: Block, local: Local, loss: Loss, direction: Array) -> tuple[None, tuple[Array, Array]]:
    if loss.coupled:
        return None, block.gradient(loss.hessian_times(local.curvature, block.change(direction)))
    return None, block.X.gram_times(local.curvature * block.weights, direction[:-1], direction[-1])


def _extrapolate(
    block: Block, local: Local, basis: Local, loss: Loss, direction: Array
) -> tuple[Array, tuple[()]]:
    return local.slopes + loss.hessian_times(basis.curvature, block.change(direction)), ()


def _intercept_curvature(block: Block, local: Local, loss: Loss) -> tuple[None, tuple[Array]]:
    return None, (loss.intercept_hessian(local.curvature, block.weights),)


@dataclass(frozen=True)
class Smooth:
    """Σ s loss(y, z + dual_shift) + penalty(w). Gradients hold only the penalty's quadratic part."""

    rows: Rows
    loss: Loss
    regularizer: Regularizer
    fit_intercept: bool
    dual_shift: State | None = None  # in the method of multipliers, the multipliers times the smoothing
    proximal_term: ProximalTerm | None = None
    last_gram: list[Any] = field(default_factory=list, compare=False)  # see `hessians._updated_gram`

    @classmethod
    def of(cls, problem: Problem) -> "Smooth":
        return cls(problem.rows, problem.loss, problem.regularizer, problem.fit_intercept)

    @property
    def ridge(self) -> Array:
        """The diagonal terms of the penalty's Hessian: a number, or a column with one for each feature."""
        return self.regularizer.l2 + (0.0 if self.proximal_term is None else self.proximal_term.stiffness)

    def penalty_product(self, move: Array) -> Array:
        """The penalty's Hessian times a move of the coefficients."""
        product = self.ridge * move
        return product if self.regularizer.matrix is None else product + self.regularizer.matrix @ move

    def _penalty(self, w: Array) -> float:
        return self.regularizer.value(w[:-1]) + (
            0.0 if self.proximal_term is None else self.proximal_term.value(w)
        )

    def joined(self, penalty: Array, sums: list[Array]) -> Array:
        """A gradient from the penalty's part and the rows' parts."""
        joined = np.empty((len(penalty) + 1, penalty.shape[1]))
        np.add(penalty, sums[0], out=joined[:-1])
        joined[-1] = sums[1] if self.fit_intercept else 0.0
        return joined

    def _point(self, w: Array, value: float, sums: list[Array], state: State) -> Point:
        penalty = self.regularizer.quadratic_gradient(w[:-1])
        if self.proximal_term is not None:
            penalty = penalty + self.proximal_term.gradient(w)
        return Point(w, value, self.joined(penalty, sums), state)

    def at(self, w: Array) -> Point:
        state, (value, *sums) = self.rows.run(_evaluate, self.dual_shift, loss=self.loss, w=w)
        return self._point(w, value + self._penalty(w), sums, state)

    def precisely_at(self, w: Array) -> Point:
        """`at`, in the platform's extended precision. It is slow, and for quadratic losses only."""
        state, (value, *sums) = self.rows.run(_evaluate_precisely, loss=self.loss, w=w)
        return self._point(w, value + self._penalty(w), sums, state)

    def first_slope(self, point: Point, direction: Array) -> float:
        """The slope along a direction. The penalty's kinked part has its mean slope over a full step."""
        return float(np.vdot(point.gradient, direction) + self.regularizer.rise(point.w[:-1], direction[:-1]))

    def line(self, point: Point, direction: Array) -> Line:
        if self.dual_shift or self.loss.is_piecewise or not self.rows.X.in_strips:
            return Line(point, direction, self.rows.derive(_change, direction=direction))
        change, sums = self.rows.run(_change_and_gradient, point.state, loss=self.loss, direction=direction)
        return Line(point, direction, change, self._point(point.w + direction, 0.0, sums, []).gradient)

    def _with_penalty(self, slope: float, line: Line, step: float) -> float:
        """The whole slope at a step along a line, given the loss's."""
        regularizer, start = self.regularizer, line.point.w
        w, move = start + step * line.direction, line.direction[:-1]
        slope += np.vdot(regularizer.gradient(w[:-1]), move)
        if regularizer.has_l1:
            # At a kink, take the slope on arrival.
            slope -= np.sum(regularizer.l1 * np.abs(move), where=w[:-1] == 0)
        elif regularizer.couples_outputs:  # its own slope is unknown, and its chord lies above it
            slope += regularizer.rise(start[:-1], move)
        return slope if self.proximal_term is None else slope + np.vdot(self.proximal_term.gradient(w), move)

    def trial(self, line: Line, step: float) -> Trial:
        point, direction, change, gradient = line
        state, (value, slope, curvature) = self.rows.run(
            _along, point.state, change, loss=self.loss, step=step
        )
        w, move = point.w + step * direction, direction[:-1]
        slope = self._with_penalty(slope, line, step)
        if gradient is not None and step != 1:
            gradient = point.gradient + step * (gradient - point.gradient) if self.loss.quadratic else None
        curvature += np.vdot(self.penalty_product(move), move)
        return Trial(w, value + self._penalty(w), slope, curvature, state, gradient)

    def accept(self, trial: Trial) -> Point:
        if trial.gradient is not None:
            return Point(trial.w, trial.value, trial.gradient, trial.state)
        sums = self.rows.total(loss_gradient, trial.state)
        return self._point(self.regularizer.clipped(trial.w), trial.value, sums, trial.state)

    def hessian_product(self, point: Point, direction: Array) -> Array:
        """The Hessian times a direction."""
        sums = self.rows.total(_product, point.state, loss=self.loss, direction=direction)
        return self.joined(self.penalty_product(direction[:-1]), sums)

    def centred(self, direction: Array) -> Array:
        """Drop what softmax cannot see: a shift common to all classes, which only adds to an L2 penalty."""
        if self.loss.coupled:
            rows = direction if self.regularizer.smooth else direction[-1:]
            rows -= rows.mean(axis=1, keepdims=True)
        return direction

    def slopes_after(self, point: Point, direction: Array, basis: Point) -> State:
        """The slopes that the curvature at `basis` predicts after a step.

        If the step solves Newton's equations for that curvature, they meet the dual's equalities exactly.
        """
        return self.rows.derive(_extrapolate, point.state, basis.state, loss=self.loss, direction=direction)

    def balanced_slopes(self, point: Point) -> State:
        """The slopes after a Newton step in the intercepts alone."""
        direction = np.zeros_like(point.w)
        if self.fit_intercept:
            (hessian,) = self.rows.total(_intercept_curvature, point.state, loss=self.loss)
            direction[-1] = -np.linalg.lstsq(hessian, point.gradient[-1], rcond=1e-14)[0]
        return self.slopes_after(point, direction, point)
