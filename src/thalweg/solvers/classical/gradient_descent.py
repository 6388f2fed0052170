"""Gradient descent: as in the textbook with a given step size, or with nothing to tune."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.parameters import is_built_in
from thalweg.losses import Loss, Squared
from thalweg.losses.envelope import Envelope
from thalweg.objectives import Problem
from thalweg.objectives.hessians import is_small, iteration_cost
from thalweg.objectives.landscape import Preconditioned
from thalweg.objectives.rows import Block, State
from thalweg.solvers.classical import textbook
from thalweg.solvers.classical.accelerated import accelerate
from thalweg.solvers.classical.iterates import Output, projected_steps
from thalweg.solvers.classical.steps import Step, check_step, theory
from thalweg.solvers.driver import needs_exact_slopes
from thalweg.solvers.method import Method
from thalweg.solvers.newton.multipliers import LEAST_SMOOTHING
from thalweg.solvers.solution import Solution, Watch
from thalweg.solvers.stochastic.plain import Iterates
from thalweg.solvers.stochastic.plain_layout import STEPS

MOST_STEPS, _FEWEST_STEPS = 100_000, 1000  # the limit without `iterations`, on small and on large data
_MOST_WORK = 2e11  # nanoseconds, which place the limit between those
_FIRST_ROUND = 10  # steps on the first envelope
_LONGER = 1.2  # each round over the last; its envelope is narrower by as much, which gives a 1/T rate
_LONG_RUN = 20_000  # steps that take longer than loading a compiled loop
_CHEAP_PRODUCT = 2e4  # nanoseconds, below which Python's overhead outweighs the arithmetic
_ROWS_AT_ONCE = 2**16  # in a call of the compiled loop


def _value_and_subgradient(block: Block, loss: Loss, w: Array) -> tuple[None, tuple[Array, ...]]:
    values, slopes, _ = loss.expand(block.y, block.scores(w))
    return None, (block.mean(values), *block.gradient(slopes))


class _Plain:
    """The textbook's run. If it is long and the problem small, the loop of `SGD` takes over, on all rows."""

    def __init__(
        self, problem: Problem, first: Array, step: Step, average: bool, iterations: int | None
    ) -> None:
        self.problem, self.step = problem, step
        self.known: tuple[Array, float, Array] | None = None  # a point, its objective and a subgradient
        project = partial(textbook.projected, regularizer=problem.regularizer)
        self.output = Output(first, projected_steps(self._subgradient, project, first, step), average)
        self.compiled: Iterates | None = None
        rows = problem.rows
        small = rows.X.product_cost(rows.n_outputs) < _CHEAP_PRODUCT and rows.X.on_host
        compiles = small and is_built_in(problem.loss) and problem.regularizer.uniform and not rows.has_offset
        self.handover = (0 if (iterations or 0) >= _LONG_RUN else _LONG_RUN) if compiles else math.inf

    def _at(self, w: Array) -> tuple[Array, float, Array]:
        """One pass serves both the history and the next step."""
        if self.known is None or self.known[0] is not w:
            problem, regularizer = self.problem, self.problem.regularizer
            value, products, level = problem.rows.total(_value_and_subgradient, loss=problem.loss, w=w)
            gradient = np.empty_like(w)
            gradient[:-1] = products + regularizer.gradient(w[:-1])
            gradient[-1] = level * problem.fit_intercept
            self.known = w, float(value + regularizer.value(w[:-1])), gradient
        return self.known

    def _subgradient(self, w: Array) -> Array:
        return self._at(w)[2]

    def objective(self, w: Array) -> float:
        return self._at(w)[1] if w is self.output.last else textbook.objective_at(self.problem, w)

    def advance(self, count: int) -> Array:
        output, problem, rows = self.output, self.problem, self.problem.rows.local
        if output.taken < self.handover:
            return output.advance(count)
        if self.compiled is None:
            self.compiled = Iterates.at(output.last, output.average)
            self.compiled.totals[0, STEPS] = output.taken
            if output.average:
                self.compiled.lag[:] = output.taken * output.mean.T
        shares, chunk = rows.weights[:, 0] * rows.n_samples, max(1, _ROWS_AT_ONCE // rows.n_samples)
        rule = problem.loss, problem.regularizer, problem.fit_intercept, self.step, rows.n_samples
        for done in range(0, count, chunk):
            order = np.tile(np.arange(rows.n_samples), min(chunk, count - done))
            self.compiled.descend(rows.X, rows.y, order, *rule, None if np.ptp(shares) == 0 else shares)
        return problem.regularizer.clipped(self.compiled.parameters())


class _Automatic:
    """The run of `step="auto"`."""

    def __init__(self, problem: Problem, first: Array, average: bool) -> None:
        self.problem, self.curvature = problem, 1 / problem.baseline.inverse_curvature
        self.output = Output(first, (self._kinked if problem.has_kink else self._smooth)(first), average)
        self.slopes: State | None = None
        self.known: tuple[Array | None, float] = None, 0.0  # a point and its objective

    def objective(self, w: Array) -> float:
        return self.known[1] if w is self.known[0] else textbook.objective_at(self.problem, w)

    def _smooth(self, w: Array) -> Iterator[Array]:
        landscape = Preconditioned(self.problem, self.problem.loss, self.curvature)
        for point, _ in accelerate(landscape, landscape.at(w), 1.0):
            self.known = point.w, landscape.total(point)
            yield point.w

    def _kinked(self, w: Array) -> Iterator[Array]:
        """Ever narrower envelopes of the loss, each shifted by the slopes that the last one ended with."""
        problem, inverse_curvature = self.problem, self.problem.baseline.inverse_curvature
        smoothing, length, size = inverse_curvature, float(_FIRST_ROUND), 1.0
        while True:
            dual_shift = self.slopes and [smoothing * slopes for slopes in self.slopes]
            landscape = Preconditioned(problem, Envelope(problem.loss, smoothing), self.curvature, dual_shift)
            point = landscape.at(w)
            steps = accelerate(landscape, point, size)
            for _ in range(int(length)):
                point, size = next(steps, (point, size))
                yield (w := point.w.copy())  # a new array, since the next envelope may move it again
            self.slopes = [local.slopes for local in point.state]
            smoothing, length = (
                max(smoothing / _LONGER, LEAST_SMOOTHING * inverse_curvature),
                length * _LONGER,
            )


class GradientDescent(Method):
    """w ← project(w − η_t g), with g a (sub)gradient of the objective on all rows.

    Parameters
    ----------
    step : "auto", "theory", a number, or a function of t = 1, 2, …
        η_t. "theory" is D/(G√T), which guarantees `certificate_.bound`. "auto" needs no tuning: it adds
        a line search, momentum with restarts, centred and scaled columns, a prox for L1, and smoothed kinks.
    iterations : int, optional
        T, the exact number of steps. By default it runs until `tol` is proven, and warns after 100,000 steps
        (on large data fewer, down to 1,000).
    average : bool
        Output the mean of w¹…w^T instead of the last iterate.

    Examples
    --------
    >>> from thalweg import LinearRegressor
    >>> method = GradientDescent(step=0.25, iterations=2)
    >>> LinearRegressor(alpha=0, fit_intercept=False, solver=method).fit([[1.0]], [4.0]).coef_
    array([1.75])
    """

    def __init__(self, step: Step = "auto", iterations: int | None = None, average: bool = False) -> None:
        self.step = step
        self.iterations = iterations
        self.average = average

    @property
    def raw(self) -> bool:
        return self.step != "auto"

    @property
    def takes_any_penalty(self) -> bool:
        return self.step == "auto"  # a plain step needs a subgradient

    def check(self) -> None:
        check_step(self.step, self.iterations, self.average)

    def solve(
        self, problem: Problem, start: Array | None, tol: float | None, seed: int, watch: Watch
    ) -> Solution:
        limit = int(np.clip(_MOST_WORK / iteration_cost(problem.rows), _FEWEST_STEPS, MOST_STEPS))
        run = partial(
            textbook.run, step=self.step, iterations=self.iterations, tol=tol, watch=watch, limit=limit
        )
        first = textbook.first_point(problem, start)
        if self.step == "auto":
            first = first if start is not None else _first_guess(problem, first, watch)
            own = _Automatic(problem, first, self.average)
            tight = is_small(problem) or (self.iterations is None and needs_exact_slopes(problem))
            return run(
                problem,
                first,
                own.output.advance,
                objective=own.objective,
                dual=lambda: own.slopes,
                tight=tight,
            )
        step, bound = theory(problem, self.iterations or 1) if self.step == "theory" else (self.step, None)
        plain = _Plain(problem, first, step, self.average, self.iterations)
        return run(problem, first, plain.advance, objective=plain.objective, bound=bound)


def _first_guess(problem: Problem, zero: Array, watch: Watch) -> Array:
    """The intercept-only model; or least squares, if a steep loss overflows there."""
    if problem.fit_intercept:
        zero[-1] = problem.baseline.intercept - problem.rows.moments[0] @ zero[:-1]
    if not problem.loss.steep or math.isfinite(textbook.objective_at(problem, zero)):
        return zero
    squares = Problem.of(problem.rows, Squared(), problem.regularizer, problem.fit_intercept, problem.origin)
    return GradientDescent().solve(squares, None, 1e-3, 0, replace(watch, show=None)).w
