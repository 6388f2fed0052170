"""The one loop that owns stopping, history, the time limit and progress.

A route is a generator that improves a point and reports on it. It never judges its own success: the driver
asks for the proof, and moves to the next route when one ends without it.
"""

import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import OutOfTime, until
from thalweg.losses import IDENTITY_LINK
from thalweg.objectives import Problem
from thalweg.objectives.kernel import KernelProblem
from thalweg.objectives.rows import State
from thalweg.proofs.fenchel_young import Bound
from thalweg.proofs.kernel import certify_kernel
from thalweg.proofs.linear import certify
from thalweg.solvers.certificate import Certificate, in_step, in_turn

_ROUNDING_ACCURACY = 1e-20  # the relative gap at which coefficients have about ten digits
_STANDARD_ERRORS = 0.003  # that a refined fit aims for; a third of 1%, since it may reuse an old Hessian
_SHARE_OF_A_ROW = 0.1  # of a typical row's loss; at a kink the gap is linear in the error, not quadratic


class Progress(NamedTuple):
    w: Array  # feasible
    objective: float
    gap: float  # what the route expects the proof to give
    dual: Callable[[], State | None]  # a guess at the optimal slopes, computed only on demand
    error: float = math.inf  # its best guess at the true error, which may be far below any provable gap
    ahead: Callable[[], Array] | None = None  # a feasible point that is probably better, but untested
    bound: Bound | None = None  # the proof, if the route came by it more cheaply than `certify` would
    ready: bool = True  # False while the route has a finishing step to come, so that it is not stopped here


Goal = Callable[[float], float]  # the gap that is wanted at an objective
AnyProblem = Problem | KernelProblem
Run = Callable[
    [Any, Array, Goal], Iterator[Progress]
]  # a route, on the kind of problem that it is listed for

_routes_taken: ContextVar[list[str]] = ContextVar("routes_taken")


def note_route(name: str) -> None:
    """Add a route to the record of the `solve` that is running."""
    _routes_taken.get([]).append(name)


class Shortfall(Enum):
    TIME = "it reached max_time. Allow more time, or loosen tol"
    NO_MINIMISER = (
        "the objective has no minimiser: the features separate some rows perfectly, so the coefficients "
        "grow without bound. Use alpha > 0"
    )
    ROUNDING = (
        "float64 rounding stopped its progress. Loosen tol, raise alpha, or look for extreme values and "
        "nearly identical columns"
    )
    NO_PROOF = (
        "for unpenalised coefficients a proof takes an exact solve, and float64 rounding stopped that on so "
        "many or such nearly identical columns. Use alpha > 0, and penalise every feature"
    )
    LIMIT = (
        "the method reached its limit on steps. Give it iterations or another step size, standardise the "
        'data, loosen tol, or use solver="auto"'
    )
    AS_ASKED = "it took the number of steps that was asked for"  # no cause for a warning


@dataclass
class Watch:
    """The clock and the observer of a whole fit, which may solve several problems."""

    max_time: float | None = None
    show: Callable[[float, float], None] | None = None  # takes the relative gap and the tolerance
    began: float = field(default_factory=time.perf_counter)

    @property
    def deadline(self) -> float:
        return math.inf if self.max_time is None else self.began + self.max_time

    @property
    def expired(self) -> bool:
        return time.perf_counter() > self.deadline


class Solution(NamedTuple):
    w: Array
    objective: float
    gap: float
    scale: float
    proven: bool
    shortfall: Shortfall | None
    history: list[tuple[float, float, float]]
    dual: Callable[[], State] = list  # the slopes behind the proof
    steps: Sequence[int] = ()  # the step behind each row of the history, from a method that counts its own
    bound: float | None = None  # the theory's guarantee
    routes: Sequence[str] = ()  # the names of those that ran

    @property
    def step_count(self) -> int:
        return self.steps[-1] if self.steps else len(self.history)

    def with_rounding(self, rounding: float, tol: float) -> "Solution":
        """With more rounding error in its gap, and judged again by `tol`."""
        gap, shortfall = self.gap + rounding, self.shortfall
        if shortfall in (None, Shortfall.ROUNDING):
            shortfall = None if gap <= tol * self.scale else Shortfall.ROUNDING
        history = [*self.history[:-1], (*self.history[-1][:2], gap)]
        return self._replace(gap=gap, shortfall=shortfall, history=history)

    def scaled(self, factor: float) -> "Solution":
        """The solution of `factor` times the problem."""
        return self._replace(
            objective=factor * self.objective,
            gap=factor * self.gap,
            scale=factor * self.scale,
            history=[(seconds, factor * value, factor * gap) for seconds, value, gap in self.history],
        )


def _better(old: Bound | None, new: Bound) -> Bound:
    """The lower of two points. Either's gap bounds its error."""
    if old is None or new.objective < old.objective or new.gap <= old.gap:
        if old is not None and old.objective < new.objective - 1e-13 * abs(new.objective):
            return old._replace(gap=new.gap, repaired=new.repaired)
        return new if old is None or new.gap <= old.gap else new._replace(gap=old.gap, repaired=old.repaired)
    return old


def _certify(problem: AnyProblem, w: Array, dual: State | None = None) -> Bound:
    return (
        certify_kernel(problem, w, dual) if isinstance(problem, KernelProblem) else certify(problem, w, dual)
    )


def _goal(problem: AnyProblem, aim: float, objective: float) -> float:
    if problem.loss.steep:  # the intercept-only model is so bad that a share of it means nothing
        return aim * max(objective - problem.baseline.saturated, 0.0)
    return aim * problem.baseline.scale(objective)


def unit_goal(problem: AnyProblem, goal: Goal) -> float:
    """The relative gap that is wanted."""
    objective = problem.baseline.saturated + 1.0  # a goal is proportional to the scale, so any will do
    return goal(objective) / problem.baseline.scale(objective)


def refined_gap(problem: Problem, objective: float) -> float:
    """The gap at which no coefficient is off by a noticeable share of its standard error.

    With n rows and dispersion φ, each is within √(2 gap n / φ) standard errors of the optimum.
    """
    loss, excess = problem.loss, problem.baseline.excess_of(objective)
    if not problem.refine or not (problem.rows.in_memory or loss.smooth):  # that would take many rounds
        return math.inf
    if not loss.smooth:
        return _SHARE_OF_A_ROW * excess / problem.rows.n_samples
    # Scores such as log rates and log odds have a dispersion of 1, however badly one row is fitted.
    dispersion = 2 * excess if loss.link == IDENTITY_LINK else min(2 * excess, 1.0)
    return _STANDARD_ERRORS**2 * dispersion / (2 * problem.rows.n_samples)


class _Attempt:
    """If `trusting`, it stops on a route's estimate, without a proof."""

    def __init__(
        self, problem: AnyProblem, start: Array, tol: float, polish: bool, trusting: bool = False
    ) -> None:
        self.problem, self.start, self.tol, self.trusting = problem, start, tol, trusting
        self.goal = partial(_goal, problem, min(tol, _ROUNDING_ACCURACY) if polish else tol)
        self.latest = Progress(start, math.inf, math.inf, lambda: None)
        self.certified: Progress | None = None
        self.best: Bound | None = None
        self.shortfall: Shortfall | None = None

    def within_tol(self, gap: float, objective: float) -> bool:
        return math.isfinite(objective) and gap <= self.tol * self.problem.baseline.scale(objective)

    def prove(self) -> Bound:
        if self.certified is not self.latest:
            self.newest = self.latest.bound or _certify(self.problem, self.latest.w, self.latest.dual())
            self.best = _better(self.best, self.newest)
            self.certified = self.latest
        assert self.best is not None
        return self.best

    def proved(self) -> bool:
        best = self.prove()
        return self.within_tol(best.gap, best.objective)

    def retreat(self) -> None:
        """Go back to the start if that was better. Dual methods do not descend, and may end far astray."""
        if self.latest.w is not self.start:
            self.prove()
            bound = _certify(self.problem, self.start)
            if bound.objective < self.newest.objective:
                self.latest = Progress(self.start, bound.objective, bound.gap, bound.dual, bound=bound)

    def leap(self) -> None:
        """Try the step that was about to be taken. On a quadratic it may be all the work so far."""
        if self.latest.ahead and self.problem.loss.quadratic:
            self.best = _better(self.best, _certify(self.problem, self.latest.ahead()))

    def escapes(self, previous: Array) -> bool:
        problem, latest = self.problem, self.latest
        if not (isinstance(problem, Problem) and problem.may_escape):
            return False
        if not self.within_tol(min(latest.gap, latest.error), latest.objective):
            return False
        return problem.escapes_along(latest.w) or problem.escapes_along(latest.w - previous)

    def follow(self, routes: Sequence[Run]) -> Iterator[Progress]:
        """Each step, until there is a proof or a `shortfall`."""
        for route in routes:
            self.retreat()
            caution = 1.0
            for progress in route(self.problem, self.latest.w, self.goal):
                previous, self.latest = self.latest.w, progress
                yield progress
                if self.escapes(previous):
                    self.shortfall = Shortfall.NO_MINIMISER
                    return
                if progress.bound and progress.bound.final:
                    self.shortfall = None if self.proved() else Shortfall.ROUNDING
                    return
                if progress.ready and progress.gap <= caution * self.goal(progress.objective):
                    if self.trusting or self.proved():
                        return
                    caution *= 0.5  # proofs cost passes, and this route's estimates run low
            if math.isfinite(self.latest.objective) and self.proved():
                return
        self.shortfall = Shortfall.ROUNDING


def solve(
    problem: AnyProblem, routes: Sequence[Run], start: Array, tol: float, polish: bool, watch: Watch
) -> Solution:
    """Follow the routes until the relative gap is proven to be at most `tol`; with `polish`, to rounding."""
    run, baseline = _Attempt(problem, start, tol, polish), problem.baseline
    history: list[tuple[float, float, float]] = []

    def record(objective: float, gap: float) -> None:
        gap = min(gap, max(objective - baseline.saturated, 0.0))
        history.append((time.perf_counter() - watch.began, objective, gap))
        if watch.show:
            watch.show(ratio(gap, baseline.scale(objective)), tol)

    routes_taken: list[str] = []
    token = _routes_taken.set(routes_taken)
    try:
        with until(watch.deadline):
            for progress in run.follow(routes):
                record(progress.objective, progress.gap)
            if polish and run.shortfall is Shortfall.ROUNDING and not problem.loss.smooth:
                # On the way to rounding accuracy, a kink's multipliers may drown in noise.
                run.goal, run.shortfall = partial(_goal, problem, tol), None
                for progress in run.follow(routes):
                    record(progress.objective, progress.gap)
    except OutOfTime:
        run.shortfall = Shortfall.TIME
        run.leap()
        run.retreat()
    finally:
        _routes_taken.reset(token)
    best, shortfall = run.prove(), run.shortfall
    if run.proved():
        shortfall = shortfall if shortfall is Shortfall.NO_MINIMISER else None
    elif shortfall is Shortfall.ROUNDING and needs_exact_slopes(problem):
        shortfall = Shortfall.NO_PROOF
    del history[-1:]
    record(best.objective, best.gap)
    scale = baseline.scale(best.objective)
    return Solution(
        best.w, best.objective, best.gap, scale, True, shortfall, history, best.dual, routes=routes_taken
    )


def approach(
    problem: Problem,
    routes: Sequence[Run],
    start: Array,
    goal: Goal,
    rough: float,
    report: Callable[[Progress], Progress],
) -> Generator[Progress, None, Bound]:
    """Solve a part of a larger problem: to that one's goal, or to a `rough` estimated gap."""
    tol = max(rough, 0.9 * unit_goal(problem, goal))
    run = _Attempt(
        replace(problem, refine=False) if rough else problem, start, tol, polish=False, trusting=rough > 0
    )
    yield from map(report, run.follow(routes))
    if rough and run.latest.ahead:
        bound = certify(problem, run.latest.ahead(), run.latest.dual())
        if bound.objective <= run.latest.objective:
            return bound
    run.prove()
    return run.newest


def needs_exact_slopes(problem: AnyProblem) -> bool:
    """Whether nothing but an exact solve, which may be out of reach, can make slopes feasible."""
    if isinstance(problem, KernelProblem):
        return False
    regularizer = problem.regularizer
    return bool(regularizer.recession(np.ones((problem.rows.n_features, 2)) * [1, -1]).any())


def ratio(gap: float, scale: float) -> float:
    return float(gap / scale) if 0 < scale < math.inf else 0.0 if gap == 0 else math.inf


def certificate(solutions: Sequence[Solution]) -> Certificate:
    """Subproblems add their objectives, gaps and bounds."""
    histories, steps = [s.history for s in solutions], [s.steps for s in solutions]
    bounds = [solution.bound for solution in solutions if solution.bound is not None]
    objective, gap, scale = (
        float(sum(getattr(s, name) for s in solutions)) for name in ("objective", "gap", "scale")
    )
    return Certificate(
        objective=objective,
        gap=gap,
        relative_gap=ratio(gap, scale),
        converged=all(solution.shortfall is None for solution in solutions),
        proven=all(solution.proven for solution in solutions),
        history=in_step(histories, steps) if all(steps) else in_turn(histories),
        bound=float(sum(bounds)) if len(bounds) == len(solutions) else None,
        routes=tuple(dict.fromkeys(name for solution in solutions for name in solution.routes)),
    )
