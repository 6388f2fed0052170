"""The loop that owns stopping, for a method on any function."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from thalweg._runtime.arrays import Array
from thalweg.objectives.differences import CENTRAL, COARSE, FORWARD, NARROW, sizes
from thalweg.objectives.function import Unbounded, UserFunction
from thalweg.objectives.smooth import Point
from thalweg.solvers.classical.gradient_descent import MOST_STEPS, GradientDescent
from thalweg.solvers.classical.iterates import Output, adaptive_steps, projected_steps
from thalweg.solvers.classical.newton import Newton
from thalweg.solvers.classical.steps import Diverged, Extent, Theory, bounded_extent, check_count, is_positive
from thalweg.solvers.classical.textbook import BLOWN_UP, PROOF_GROWTH
from thalweg.solvers.functions.history import Ending, History, Stopped
from thalweg.solvers.functions.searches import Search, first_order, newton, quasi_newton
from thalweg.solvers.functions.stalls import beyond_noise, falls_for_ever, is_lower, leave_saddle, probe

_TOL = 1e-8
_PATIENCE = 10  # steps that lower neither the value, visibly, nor the gradient
_CLOSE = 1e-5  # a relative move so short that the bias of forward differences starts to matter
_CRAWL = 1e-3  # a relative move this short, at the first steepness, is the zigzag along a kink
_LEARNING = 20  # such moves for each variable, in which BFGS may yet learn to follow the kink
_RECORD = 0.9  # the share of the least steepness so far that counts as progress
_RADII = (1e-9, 3e-6, 1e-4)  # of the probes at a stall. Differences cannot resolve the first
_TRIES, _MEAGRE = 3, 1e-8  # so many restarts that gain this share of the value rule out the smallest radius
_MOST_STALLS = 500  # for few variables. Many would need more probes than there is time for
_RECENCY = 8  # of the mean in adaptive SGD, so that it forgets the first iterates


class _Minimisation:
    def __init__(
        self, function: UserFunction, tol: float, limit: int, callback: Callable[..., Any] | None
    ) -> None:
        first = function.sloped(function.at(function.x0))
        if not math.isfinite(first.value):
            raise ValueError("f is NaN or infinite at x0. Start inside its domain.")
        if not np.isfinite(first.gradient).all():
            raise ValueError("The gradient is NaN or infinite at x0. Start elsewhere.")
        self.function, self.first, self.output, self.limit = function, first, first, limit
        self.steepness = function.steepness(first)
        self.flat = tol * min(1.0, self.steepness)  # so a function in small units is solved too
        self.history, self.ending = History(function, first, callback), Ending.LIMIT

    def is_flat(self, point: Point) -> bool:
        return self.function.steepness(self.function.sloped(point)) <= self.flat

    def _until_stall(self, search: Search, point: Point) -> Iterator[Point]:
        function, flattest, idle, crawled, due = self.function, math.inf, 0, 0, 0.0
        learning = _LEARNING * (function.size + 5) if search is quasi_newton else 0
        for count, new in enumerate(search(function, point)):
            steepness = math.inf
            if new.known_gradient is not None or count >= due:
                new, due = function.sloped(new), count * PROOF_GROWTH + 1
                steepness = function.steepness(new)
            move = np.abs((new.w - point.w) / sizes(new.w)).max()
            if not function.jac and function.spacing == FORWARD and move < _CLOSE:
                function.spacing = CENTRAL
            if steepness < _RECORD * flattest:
                flattest, idle, crawled = steepness, 0, 0
            else:
                idle += not is_lower(new, point)
                crawled += move * self.steepness < _CRAWL * flattest
            yield (point := new)
            if steepness <= self.flat or max(idle, crawled - learning) > _PATIENCE + count // 4:
                return

    def _past_stall(self, point: Point, widen: int = 0) -> Point | Ending:
        function = self.function
        if function.spacing == COARSE:
            point = function.respaced(point, CENTRAL)
        if self.is_flat(point):
            return leave_saddle(function, point) or Ending.FLAT
        point = function.respaced(point, NARROW)
        for radius in _RADII[max(widen, not function.jac) :]:
            if found := probe(function, point, radius, self.flat):
                if isinstance(found, Point):
                    return found
                lower = leave_saddle(function, point) or (
                    None if function.jac else beyond_noise(function, point)
                )
                return lower or Ending.CANCELLED
        return Ending.STALLED

    def searched(self, search: Search) -> Iterator[Point]:
        """The points of a method with a line search, which is started again after each stall."""
        function, point, fruitless = self.function, self.first, 0
        for _ in range(10 + _MOST_STALLS * 10 // max(function.size, 10)):
            before = point.value
            if not self.is_flat(point):
                for point in self._until_stall(search, point):  # noqa: B020 (it is read before the loop)
                    yield point
            point = function.sloped(point)
            if not function.jac and function.spacing == FORWARD:
                point = function.respaced(point, CENTRAL)
                continue
            meagre = before - point.value < _MEAGRE * min(abs(before), self.first.value - before)
            fruitless = fruitless + 1 if meagre else 0
            if isinstance(found := self._past_stall(point, fruitless // _TRIES), Ending):
                self.ending = found
                return
            if not self.is_flat(point):
                search = quasi_newton  # the only one that can follow a kink
            yield (point := function.sloped(found))
        self.ending = Ending.STALLED

    def follow(self, search: Search) -> None:
        for point in self.searched(search):
            self.output = point
            self.history.add(point)
            if self.history.taken >= self.limit:
                self.ending = Ending.FLAT if self.is_flat(self.output) else Ending.LIMIT
                return

    def gradient(self, w: Array) -> Array:
        """At the latest iterate, which has been evaluated already."""
        self.history.last = self.function.sloped(self.history.last)
        return self.history.last.gradient

    def _has_blown_up(self) -> bool:
        """Bounded slopes or a bounded set keep a large step size from compounding."""
        function, first, last = self.function, self.first, self.history.last
        if last.value <= first.value or Extent.of(function.constraint, function.size):
            return False
        highest = all(value <= last.value for _, _, value in self.history.rows)
        steepest = np.abs(function.sloped(last).gradient).max()
        return highest and not steepest <= BLOWN_UP * np.abs(first.gradient).max()

    def _recorded(self, iterates: Iterator[Array], step: Any) -> Iterator[Array]:
        while True:
            w = next(iterates, self.history.last.w)
            if not (np.isfinite(w).all() and (point := self.function.at(w)).value < math.inf):
                overflows = np.abs(w).max() > BLOWN_UP * sizes(self.history.last.w).max()
                if overflows or self._has_blown_up():
                    raise Diverged(step, self.history.taken + 1)
                raise Stopped(Ending.OUTSIDE)
            self.history.add(point)
            yield w

    def count(self, iterates: Iterator[Array], method: Any, recency: int = 0) -> None:
        """Take `method.iterations` steps, or go on until the textbook's output is flat."""
        function, history, total = (
            self.function,
            self.history,
            min(method.iterations or self.limit, self.limit),
        )
        output = Output(self.first.w, self._recorded(iterates, method.step), method.average, recency)
        try:
            while history.taken < total:
                before = self.output.w
                output.advance(
                    total if method.iterations else min(1 + history.taken // 20, total - history.taken)
                )
                self.output = function.sloped(function.at(output.mean) if method.average else history.last)
                still = history.taken > 1 and np.array_equal(before, self.output.w)
                if still or self.is_flat(self.output):
                    break
        except Stopped:
            self.output = function.at(output.mean) if method.average else history.last
            raise
        if self._has_blown_up():
            raise Diverged(method.step, history.taken)
        if self.is_flat(self.output):
            self.ending = Ending.FLAT
        elif total == method.iterations:
            self.ending = Ending.AS_ASKED
        elif isinstance(found := self._past_stall(self.output), Ending):
            self.ending = Ending.LIMIT if found is Ending.STALLED else found
        else:
            self.ending = Ending.LIMIT


def _theory(function: UserFunction, iterations: int, lipschitz: Any) -> Theory:
    diameter = bounded_extent(function.constraint, function.size).diameter
    if not is_positive(lipschitz):
        raise ValueError(
            'step="theory" is D/(G√T), and G cannot be derived from a black box. Give lipschitz=G, a '
            f"positive bound on the gradient's norm over the set; not {lipschitz!r}."
        )
    return Theory.of(diameter, lipschitz, iterations)


def _start(run: _Minimisation, method: Any, theory: Theory | None) -> None:
    function, first = run.function, run.first.w
    if method is None or isinstance(method, Newton):
        exact = method is not None or function.hess or function.hessp
        run.follow(newton if exact else quasi_newton)
    elif method.step != "auto":
        step = method.step if theory is None else theory.step
        run.count(projected_steps(run.gradient, function.project, first, step), method)
    elif not isinstance(method, GradientDescent):
        run.count(adaptive_steps(run.gradient, function.project, first), method, _RECENCY)
    elif method.iterations or method.average:
        run.count((point.w for point in run.searched(first_order)), method)
    else:
        run.follow(first_order)


def minimise(
    function: UserFunction,
    method: Any,
    tol: float | None = None,
    maxiter: int | None = None,
    callback: Callable[..., Any] | None = None,
    lipschitz: float | None = None,
) -> OptimizeResult:
    """Minimise the function with a `Method`, or with None for the automatic choice."""
    if method is not None:
        method.check()
    if maxiter is not None:
        check_count("maxiter", maxiter)
    if not (tol is None or is_positive(tol)):
        raise ValueError(f"tol must be a positive number, not {tol!r}.")
    step, iterations = getattr(method, "step", "auto"), getattr(method, "iterations", None)
    theory = _theory(function, method.iterations, lipschitz) if step == "theory" else None
    if step != "auto":  # a fixed step size has no line search to notice the bias of forward differences
        function.spacing = CENTRAL
    with np.errstate(all="ignore"):  # trial steps overflow and leave the domain, and read the result
        run = _Minimisation(function, tol or _TOL, maxiter or iterations or MOST_STEPS, callback)
        try:
            _start(run, method, theory)
        except Stopped as stop:
            run.ending = stop.args[0]
        except Unbounded as fall:
            run.output, run.ending, run.history.callback = fall.args[0], Ending.UNBOUNDED, None
            run.history.add(run.output)
        unfinished = run.ending in (Ending.LIMIT, Ending.AS_ASKED, Ending.STALLED)
        if unfinished and falls_for_ever(function, run.output, run.output.w - run.first.w):
            run.ending = Ending.UNBOUNDED
        return run.history.result(
            run.output, run.ending, theory.bound if theory and run.history.taken == iterations else None
        )
