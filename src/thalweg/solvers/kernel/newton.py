"""Newton's method on the expansion coefficients, and the method of multipliers around it for a kink."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from thalweg._runtime.arrays import EPSILON, TINY, Array
from thalweg.losses import Loss, Squared
from thalweg.losses.envelope import Envelope
from thalweg.objectives.kernel import KernelProblem
from thalweg.objectives.smooth import Local, Trial
from thalweg.proofs.fenchel_young import row_gaps
from thalweg.solvers.driver import Goal, Progress
from thalweg.solvers.kernel.equations import Equations, Step
from thalweg.solvers.kernel.features import FIRST_GUESS
from thalweg.solvers.kernel.gram import Indefinite
from thalweg.solvers.kernel.preconditioners import Stiffness
from thalweg.solvers.kernel.proof import exactly, proven
from thalweg.solvers.kernel.ridge import ridge
from thalweg.solvers.newton.descent import line_search
from thalweg.solvers.newton.multipliers import FAST, FIRST_SMOOTHING, INEXACTNESS, LEAST_SMOOTHING, TIGHTEN

_STEPS = 7  # in a typical fit
_DEPTH = 20.0  # the logarithm of what they must shrink residuals by, all together
_FORCING = 0.03  # the share of its gain that a step may leave unsolved
_LEAST_FORCING = 1e-4  # near the end, where Newton's method squares the error
_FLATNESS = 0.1  # the share of the first slope that the line search may leave
_FEW_CURVED = 0.6  # of the rows: then the equations are set up for these alone
_PATIENCE = 4  # steps or rounds without visible progress
_MOST_STEPS = 500  # far beyond any convergent run
_NOISE = 1e-14  # relative error of a computed objective
_FIRST_STIFFNESS = 10.0  # C k(x, x) over the smoothing; rows find their pieces sooner if it grows by rounds
_ROUND_STEPS = 50  # in a round of the method of multipliers


class _Descent:
    """The coefficients with their scores f = Ka, which are kept up to date by adding changes."""

    def __init__(self, problem: KernelProblem, w: Array, loss: Loss) -> None:
        self.problem, self.w, self.loss, self.dual_shift = problem, w, loss, 0.0
        if "equations" not in problem.memory:
            problem.memory["equations"] = Equations(problem, None, _STEPS, _DEPTH)
        self.equations: Equations = problem.memory["equations"]
        self.refresh()

    def refresh(self) -> None:
        a = self.w[:-1]
        sparse = np.count_nonzero(a.any(axis=1)) < 0.5 * len(a)
        self.f = self.problem.scores(a).values if sparse else self.equations.exact_scores(a)
        self.evaluate()

    def evaluate(self) -> None:
        trial = self._trial(np.zeros_like(self.w), np.zeros_like(self.f), 0.0)
        self.value, (self.local, _) = trial.value, trial.state

    def _trial(self, direction: Array, change: Array, step: float) -> Trial:
        problem, w, f = self.problem, self.w + step * direction, self.f + step * change
        z, move = self.f + self.w[-1] + self.dual_shift, direction[:-1]
        local, (value, slope, bend) = self.loss.along(
            problem.y, z, change + direction[-1], problem.weights, step
        )
        value += 0.5 * problem.alpha * np.vdot(w[:-1], f)
        slope += problem.alpha * np.vdot(w[:-1], change)
        return Trial(w, value, slope, bend + problem.alpha * np.vdot(move, change), [Local(*local), f])

    def _settle(self, steps: Iterator[Step], gain_of: Callable[[Step], float], wanted: float) -> Step:
        """The first step that leaves little unsolved, beside its own gain or the gap that is `wanted`."""
        half, excess = self.problem.alpha / 2, max(self.value - self.problem.baseline.saturated, TINY)
        for step in steps:
            gain = min(half * gain_of(step), excess)
            forcing = min(max(gain / excess, _LEAST_FORCING), _FORCING)
            if half * step.size <= max(forcing * gain, min(0.1 * wanted, 0.3 * gain)):
                break
        return step

    def _direction(self, g: Array, wanted: float) -> Step:
        """Towards g = a + inverse_curvature·slopes = 0. Dividing by the curvature is safe only on the stiff rows."""
        problem, (_, slopes, curvature) = self.problem, self.local
        own, total = problem.C * curvature, -self.w[:-1].sum(axis=0)
        stiff = (own * problem.lengths[:, None] ** 2 > 1.0).all(axis=1, keepdims=True)
        target, known = np.divide(-g, own, out=np.zeros_like(g), where=stiff), -g * ~stiff
        curved = own.any(axis=1)

        def gain_of(step: Step) -> float:
            moved = step.scores + pushed + step.intercept
            return np.vdot(step.a, step.scores + 2 * pushed) + np.vdot(stiffness.times(moved), moved) + base

        if np.mean(curved) > _FEW_CURVED:
            stiffness, pushed, base = Stiffness(self.loss, problem.C, curvature), 0.0, 0.0
            self.equations.prepare(stiffness)
            return self._settle(self.equations.solve(target, known, total), gain_of, wanted)

        # The flat rows simply take the coefficients that their slopes ask for.
        self.equations.release()
        rows, flat, a = np.flatnonzero(curved), np.flatnonzero(~curved), known * ~curved[:, None]
        f = problem.scores(a).values
        if not len(rows):
            shift = (
                -problem.baseline.inverse_curvature * problem.fit_intercept * (problem.weights[:, 0] @ slopes)
            )
            return Step(a, shift, f, 0.0)
        stiffness, pushed, base = (
            Stiffness(self.loss, problem.C[rows], curvature[rows]),
            f[rows],
            np.vdot(a, f),
        )
        few = Equations(problem, rows, 1, _DEPTH / _STEPS * 2)
        few.single &= self.equations.single
        few.prepare(stiffness)
        step = self._settle(
            few.solve(target[rows] - pushed, known[rows], total - a.sum(axis=0)), gain_of, wanted
        )
        a[rows] = step.a
        f[rows] += step.scores
        f[flat] += problem.points.take(flat).times(few.points, step.a)
        return step._replace(a=a, scores=f)

    def _step(self, wanted: float) -> float | None:
        problem, pull = self.problem, self.problem.C * self.local.slopes
        g = self.w[:-1] + pull
        try:
            a, intercept, change, _ = self._direction(g, wanted)
        except (Indefinite, FloatingPointError):
            return None
        slope = problem.alpha * (np.vdot(g, change) + pull.sum(axis=0) @ intercept)
        if not slope <= _NOISE * abs(self.value):
            return None
        along = partial(self._trial, np.vstack([a, intercept]), change)
        if (trial := line_search(along, self.value, -abs(slope), _FLATNESS, math.inf)) is None:
            return None
        self.w, self.value, (self.local, self.f) = trial.w, trial.value, trial.state
        return abs(slope) / 2

    def advance(self, wanted: float) -> float | None:
        """Take a step. Returns the fall that its model predicted, or None if there was none to be had."""
        if (decrement := self._step(wanted)) is None and self.equations.refine():
            self.refresh()
            return self._step(wanted)
        return decrement

    def estimate(self) -> Progress:
        """The gap for the slopes that the coefficients stand for, as if those were feasible."""
        problem, a, z = self.problem, self.w[:-1], self.f + self.w[-1]
        (block,), values = problem.rows.blocks, problem.loss.value(problem.y, z)
        slopes = problem.loss.project_slopes(problem.y, -a / problem.C)
        outside = (a + problem.C * slopes) * problem.lengths[:, None]
        gap = block.mean(row_gaps(problem.loss, block.y, z, values, slopes)[0])
        gap = abs(gap) + 0.5 * problem.alpha * np.vdot(outside, outside)
        return Progress(
            self.w, block.mean(values) + 0.5 * problem.alpha * np.vdot(a, self.f), gap, lambda: None
        )

    def prove(self) -> Progress:
        self.refresh()
        return proven(self.problem, self.w, exactly(self.problem, self.w[:-1], self.f))


def newton(problem: KernelProblem, w: Array, goal: Goal) -> Iterator[Progress]:
    if problem.loss.steep and not w[:-1].any():  # it may overflow there, and is far from quadratic
        problem.memory.pop("equations", None)  # least squares may need the whole budget
        squares = replace(problem, loss=Squared())
        w = deque(ridge(squares, w, lambda value: 0.0, FIRST_GUESS), maxlen=1)[0].w
    descent = _Descent(problem, w, problem.loss)
    lowest, idle, failures = math.inf, 0, 0
    for _ in range(_MOST_STEPS):
        before = descent.value
        if not math.isfinite(before) or (decrement := descent.advance(goal(before))) is None:
            break
        visible = before - descent.value > 10 * _NOISE * abs(before)
        idle, lowest = 0 if visible or decrement < 0.5 * lowest else idle + 1, min(lowest, decrement)
        progress = descent.estimate()
        noise = 2 * EPSILON * (abs(progress.objective) + abs(problem.baseline.excess))
        if idle >= _PATIENCE or (decrement <= noise and progress.gap <= 10 * noise):
            break
        if progress.gap <= goal(progress.objective):
            progress, failures = descent.prove(), failures + 1
        yield progress
        if failures > _PATIENCE:
            return
    yield descent.prove()


def multipliers(problem: KernelProblem, w: Array, goal: Goal) -> Iterator[Progress]:
    """The coefficients are the multipliers, so any other route's work is a head start."""
    inverse_curvature = problem.baseline.inverse_curvature
    smoothing = max(
        FIRST_SMOOTHING * inverse_curvature, np.mean(problem.C[:, 0] * problem.lengths**2) / _FIRST_STIFFNESS
    )
    descent = _Descent(problem, w, Envelope(problem.loss, smoothing))
    slopes = problem.loss.project_slopes(problem.y, -w[:-1] / problem.C)
    lowest, last, idle = math.inf, 0.0, 0
    while idle < 2 * _PATIENCE:
        descent.loss, descent.dual_shift = Envelope(problem.loss, smoothing), smoothing * slopes
        descent.evaluate()
        for _ in range(_ROUND_STEPS):
            decrement = descent.advance(0.0)
            movement = 0.5 * smoothing * problem.rows.blocks[0].mean((descent.local.slopes - slopes) ** 2)
            if decrement is None or decrement <= INEXACTNESS * movement + 0.1 * _NOISE * abs(descent.value):
                break
        slopes, progress = descent.local.slopes, descent.estimate()
        if progress.gap <= goal(progress.objective):
            progress = descent.prove()
        yield progress
        if smoothing > inverse_curvature or not progress.gap <= FAST * last:
            smoothing = max(smoothing / TIGHTEN, LEAST_SMOOTHING * inverse_curvature)
        idle, lowest = (
            (0, progress.gap)
            if progress.gap < 0.7 * lowest
            else (idle + (smoothing < inverse_curvature), lowest)
        )
        last = progress.gap
        if progress.gap <= _NOISE * problem.baseline.scale(progress.objective):
            break
    yield descent.prove()
