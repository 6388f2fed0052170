"""Newton's method on the expansion coefficients, and the method of multipliers around it for a kink.

It drives g = a + C·slopes to 0. That is the gradient in feature space, over alpha (Chapelle, 2007).
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from thalweg._runtime.arrays import EPSILON, TINY, Array
from thalweg.linalg.panel_cholesky import Indefinite
from thalweg.losses import Loss
from thalweg.losses.envelope import Envelope
from thalweg.objectives.kernel import KernelProblem
from thalweg.objectives.smooth import Local, Trial
from thalweg.proofs.fenchel_young import row_gaps
from thalweg.solvers.driver import Progress
from thalweg.solvers.goals import Goal
from thalweg.solvers.kernel.equations import Change, Equations
from thalweg.solvers.kernel.preconditioners import RowCurvature
from thalweg.solvers.kernel.proof import proven
from thalweg.solvers.newton.descent import VALUE_NOISE, Descent
from thalweg.solvers.newton.multipliers import FIRST_SMOOTHING, RoundResult, RoundSettings, update_multipliers

_STEPS = 7  # in a typical fit
_DEPTH = 20.0  # the logarithm of what they must shrink residuals by, all together
_FORCING = 0.03  # the share of its gain that a step may leave unsolved
_LEAST_FORCING = 1e-4  # near the end, where Newton's method squares the error
_WOLFE_C2 = 0.1  # the share of the first slope that the line search may leave
_FEW_CURVED = 0.6  # of the rows: then the equations are set up for these alone
_MOST_PROOFS = 5
_FIRST_STIFFNESS = 10.0  # C k(x, x) over the smoothing; rows find their pieces sooner if it grows by rounds
_ROUND_STEPS = 50  # in a round of the method of multipliers


class _KernelIterate:
    """The coefficients with their scores f = Ka, which are kept up to date by adding changes."""

    def __init__(self, problem: KernelProblem, w: Array, loss: Loss) -> None:
        self.problem, self.w, self.loss = problem, w, loss
        self.dual_shift: Array | float = 0.0
        problem.warm.equations = problem.warm.equations or Equations(problem, None, _STEPS, _DEPTH)
        self.equations: Equations = problem.warm.equations
        self.refresh()

    def refresh(self) -> None:
        """Compute the scores anew, in float64."""
        a = self.w[:-1]
        sparse = np.count_nonzero(a.any(axis=1)) < 0.5 * len(a)
        self.f = self.problem.scores(a).values if sparse else self.equations.exact_scores(a)
        self.evaluate()

    def evaluate(self) -> None:
        self._accept(self._trial(np.zeros_like(self.w), np.zeros_like(self.f), 0.0))

    def _accept(self, trial: Trial) -> None:
        self.w, self.value, (self.local, self.f) = trial.w, trial.value, trial.state

    def _trial(self, direction: Array, change: Array, step: float) -> Trial:
        """The point at a `step` along a direction, which moves f by `change`."""
        problem, w, f = self.problem, self.w + step * direction, self.f + step * change
        z = self.f + self.w[-1] + self.dual_shift
        local, sums = self.loss.along(problem.y, z, change + direction[-1], problem.weights, step)
        value = sums[0] + 0.5 * problem.alpha * np.vdot(w[:-1], f)
        slope = sums[1] + problem.alpha * np.vdot(w[:-1], change)
        curvature = sums[2] + problem.alpha * np.vdot(direction[:-1], change)
        return Trial(w, value, slope, float(curvature), [Local(*local), f])

    def _truncated(
        self, changes: Iterator[Change], W: RowCurvature, wanted: float, pushed: Array | float, base: float
    ) -> Change:
        """The first change that leaves little unsolved, beside its own gain or the gap that is `wanted`.

        Rows outside the equations have moved the scores by `pushed`, and add `base` to ‖the change‖².
        """
        half, excess = self.problem.alpha / 2, max(self.value - self.problem.baseline.saturated, TINY)
        for change in changes:
            moved = change.scores + pushed + change.intercept
            square = np.vdot(change.a, change.scores + 2 * pushed) + np.vdot(W.times(moved), moved) + base
            gain = min(half * square, excess)
            forcing = min(max(gain / excess, _LEAST_FORCING), _FORCING)
            if half * change.residual_square <= max(forcing * gain, min(0.1 * wanted, 0.3 * gain)):
                break
        return change

    def _direction(self, g: Array, wanted: float) -> Change:
        """Newton's step towards g = 0. Dividing by the curvature is safe only on the stiff rows."""
        problem, curvature = self.problem, self.local.curvature
        diagonal = problem.C * curvature
        stiff = (diagonal * problem.lengths[:, None] ** 2 > 1.0).all(axis=1, keepdims=True)
        target, known = np.divide(-g, diagonal, out=np.zeros_like(g), where=stiff), -g * ~stiff
        curved, total = diagonal.any(axis=1), -self.w[:-1].sum(axis=0)
        if np.mean(curved) <= _FEW_CURVED:
            return self._direction_on(curved, target, known, total, wanted)
        self.equations.prepare(W := RowCurvature(self.loss, problem.C, curvature))
        return self._truncated(self.equations.solve(target, known, total), W, wanted, 0.0, 0.0)

    def _direction_on(
        self, curved: Array, target: Array, known: Array, total: Array, wanted: float
    ) -> Change:
        """With equations for the `curved` rows alone. The others take the coefficients of their slopes."""
        problem, (_, slopes, curvature) = self.problem, self.local
        self.equations.release()
        rows, flat, a = np.flatnonzero(curved), np.flatnonzero(~curved), known * ~curved[:, None]
        f = problem.scores(a).values
        if not len(rows):
            mean_slope = problem.fit_intercept * (problem.weights[:, 0] @ slopes)
            return Change(a, -problem.baseline.inverse_curvature * mean_slope, f, 0.0)
        equations = Equations(problem, rows, 1, _DEPTH / _STEPS * 2)
        equations.float32_allowed &= self.equations.float32_allowed
        equations.prepare(W := RowCurvature(self.loss, problem.C[rows], curvature[rows]))
        changes = equations.solve(target[rows] - f[rows], known[rows], total - a.sum(axis=0))
        change = self._truncated(changes, W, wanted, f[rows], np.vdot(a, f))
        a[rows] = change.a
        f[rows] += change.scores
        f[flat] += problem.points.take(flat).times(equations.points, change.a)
        return change._replace(a=a, scores=f)

    def _step(self, descent: Descent, wanted: float) -> float | None:
        """Take a step. Returns the fall that its model predicted, or None if there was none to be had."""
        scaled_slopes = self.problem.C * self.local.slopes
        g = self.w[:-1] + scaled_slopes
        try:
            a, intercept, change, _ = self._direction(g, wanted)
        except (Indefinite, FloatingPointError):
            return None
        slope = self.problem.alpha * (np.vdot(g, change) + scaled_slopes.sum(axis=0) @ intercept)
        trial_at = partial(self._trial, np.vstack([a, intercept]), change)
        if descent.falls(self.value, slope) and (trial := descent.advance(trial_at, self.value, slope)):
            self._accept(trial)
            return abs(slope) / 2
        return None

    def descend(self, goal: Goal) -> Iterator[float]:
        """Each step's predicted fall, once it is taken. Unlike the linear loop, it solves nothing ahead."""
        descent = Descent(_WOLFE_C2)
        while math.isfinite(self.value) and not descent.exhausted:
            if (decrement := self._step(descent, goal(self.value))) is not None:
                yield decrement
            elif self.equations.to_float64():
                self.refresh()
            else:
                return

    def estimate(self) -> Progress:
        """The gap for the slopes that the coefficients stand for, as if those were feasible."""
        problem, a, z = self.problem, self.w[:-1], self.f + self.w[-1]
        values, slopes = problem.loss.value(problem.y, z), problem.slopes_of(a)
        outside = (a + problem.C * slopes) * problem.lengths[:, None]
        loss_gap = problem.mean(row_gaps(problem.loss, problem.y, z, values, slopes)[0])
        gap = abs(loss_gap) + 0.5 * problem.alpha * np.vdot(outside, outside)
        objective = problem.mean(values) + 0.5 * problem.alpha * np.vdot(a, self.f)
        return Progress(self.w, objective, gap, lambda: None)

    def prove(self) -> Progress:
        self.refresh()
        return proven(self.problem, self.w, self.problem.from_product(self.w[:-1], self.f))


def newton(problem: KernelProblem, w: Array, goal: Goal) -> Iterator[Progress]:
    """The route for a smooth loss."""
    iterate, proofs = _KernelIterate(problem, w, problem.loss), 0
    for decrement in iterate.descend(goal):
        progress = iterate.estimate()
        noise = 2 * EPSILON * (abs(progress.objective) + abs(problem.baseline.excess))
        if decrement <= noise and progress.gap <= 10 * noise:
            break
        if progress.gap <= goal(progress.objective):
            progress, proofs = iterate.prove(), proofs + 1
        yield progress
        if proofs == _MOST_PROOFS:
            return
    yield iterate.prove()


class _KernelRounds:
    """The rounds of the method of multipliers. The coefficients give the first multipliers."""

    exact = True

    def __init__(self, iterate: _KernelIterate, goal: Goal) -> None:
        self.iterate, self.goal, self.slopes = iterate, goal, iterate.problem.slopes_of(iterate.w[:-1])

    def spent(self, gap: float, wanted: float) -> bool:
        return False

    def solve(self, settings: RoundSettings) -> RoundResult:
        iterate, problem, smoothing = self.iterate, self.iterate.problem, settings.smoothing
        iterate.loss, iterate.dual_shift = Envelope(problem.loss, smoothing), smoothing * self.slopes
        iterate.evaluate()
        for decrement in islice(iterate.descend(lambda objective: 0.0), _ROUND_STEPS):
            movement = 0.5 * smoothing * problem.mean((iterate.local.slopes - self.slopes) ** 2)
            if decrement <= settings.inexactness * movement + 0.1 * VALUE_NOISE * abs(iterate.value):
                break
        self.slopes, progress = iterate.local.slopes, iterate.estimate()
        return RoundResult(iterate.prove() if progress.gap <= self.goal(progress.objective) else progress)


def multipliers(problem: KernelProblem, w: Array, goal: Goal) -> Iterator[Progress]:
    """The route for a kink. It has nothing to add where a whole factor of the Gram matrix has been tried."""
    if problem.warm.factored:
        return
    distance = problem.baseline.inverse_curvature
    smoothing = max(FIRST_SMOOTHING * distance, problem.stiffness / _FIRST_STIFFNESS)
    iterate = _KernelIterate(problem, w, Envelope(problem.loss, smoothing))
    settings = RoundSettings(distance, smoothing)
    yield from update_multipliers(_KernelRounds(iterate, goal), settings, problem.baseline, goal)
    yield iterate.prove()
