"""The one loop that owns stopping, history, the time limit and progress.

A route is a generator that improves a point and reports on it. It never judges its own success: the driver
asks for the proof, and moves to the next route when one ends without it.
"""

import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import OutOfTime, until
from thalweg.objectives import Problem
from thalweg.objectives.kernel import KernelProblem
from thalweg.objectives.rows import State
from thalweg.proofs.fenchel_young import Bound
from thalweg.proofs.kernel import certify_kernel
from thalweg.proofs.linear import certify
from thalweg.solvers.goals import AnyProblem, Goal, unit_goal, wanted_gap
from thalweg.solvers.solution import Shortfall, Solution, Watch, ratio

_ROUNDING_ACCURACY = 1e-20  # the relative gap at which coefficients have about ten digits
_TIED = 1e-13  # objectives within this share of each other differ only by rounding


class Progress(NamedTuple):
    w: Array  # feasible
    objective: float
    gap: float  # what the route expects the proof to give
    dual: Callable[[], State | None]  # a guess at the optimal slopes, computed only on demand
    error: float = math.inf  # its best guess at the true error, which may be far below any provable gap
    ahead: Callable[[], Array] | None = None  # a feasible point that is probably better, but untested
    bound: Bound | None = None  # the proof, if the route came by it more cheaply than `certify` would
    ready: bool = True  # False while the route has a finishing step to come, so that it is not stopped here


# A route, on the kind of problem that it is listed for.
Run = Callable[[Any, Array, Goal], Iterator[Progress]]

_routes_taken: ContextVar[list[str]] = ContextVar("routes_taken")


def note_route(name: str) -> None:
    """Add a route to the record of the `solve` that is running."""
    _routes_taken.get([]).append(name)


def _better(old: Bound | None, new: Bound) -> Bound:
    """The lower point with the smaller gap: what bounds a higher point's error also bounds a lower one's."""
    if old is None:
        return new
    if new.gap <= old.gap:
        old_is_lower = old.objective < new.objective - _TIED * abs(new.objective)
        return _with_gap_of(old, new) if old_is_lower else new
    return _with_gap_of(new, old) if new.objective < old.objective else old


def _with_gap_of(lower: Bound, higher: Bound) -> Bound:
    return lower._replace(gap=higher.gap, repaired=higher.repaired)


def _certify(problem: AnyProblem, w: Array, dual: State | None = None) -> Bound:
    if isinstance(problem, KernelProblem):
        return certify_kernel(problem, w, dual)
    return certify(problem, w, dual)


class _Attempt:
    """The state of one solve: the latest point, and the best that is proven.

    If `trusting`, it stops on a route's estimate, without a proof.
    """

    def __init__(
        self, problem: AnyProblem, start: Array, tol: float, polish: bool, trusting: bool = False
    ) -> None:
        self.problem, self.start, self.tol, self.trusting = problem, start, tol, trusting
        self.goal = partial(wanted_gap, problem, min(tol, _ROUNDING_ACCURACY) if polish else tol)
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

    def try_step_ahead(self) -> None:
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
                run.goal, run.shortfall = partial(wanted_gap, problem, tol), None
                for progress in run.follow(routes):
                    record(progress.objective, progress.gap)
    except OutOfTime:
        run.shortfall = Shortfall.TIME
        run.try_step_ahead()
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
