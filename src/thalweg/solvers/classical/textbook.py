"""The driver for methods that are judged on their own output, however many steps were asked for."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import OutOfTime, until
from thalweg.losses import Loss
from thalweg.objectives import Problem
from thalweg.objectives.hessians import is_small
from thalweg.objectives.rows import Block, State
from thalweg.proofs.fenchel_young import SUM_ERROR, Bound
from thalweg.proofs.linear import certify
from thalweg.regularizers import Regularizer
from thalweg.solvers.automatic import default_tolerance, solve_automatically
from thalweg.solvers.classical.steps import Diverged, Extent, Step, steepest_row
from thalweg.solvers.driver import needs_exact_slopes
from thalweg.solvers.solution import Shortfall, Solution, Watch, ratio

_THINNING = 500  # the history skips one more step for every so many taken: 4,500 rows for a million
PROOF_GROWTH = 1.05  # a proof costs several steps, so a run may overshoot `tol` by this factor instead
_SHARPER = 0.01  # the share of `tol` that the lower bound may take up
BLOWN_UP = 100.0  # times the starting objective


def projected(w: Array, regularizer: Regularizer) -> Array:
    """Parameters with their coefficients moved to the nearest point of the set, in place."""
    if regularizer.constraint is not None:
        w[:-1] = regularizer.project(w[:-1], np.ones(len(w) - 1))
    return w


def first_point(problem: Problem, start: Array | None) -> Array:
    """w¹ = project(0), or the projection of a warm start."""
    zero = np.zeros((problem.rows.n_features + 1, problem.rows.n_outputs))
    return projected(zero if start is None else zero + start, problem.regularizer)


def marks(total: int, spacing: int = 1) -> Iterator[int]:
    """The steps after which the history has a row."""
    taken = 0
    while taken < total:
        taken = min(taken + max(spacing, taken // _THINNING), total)
        yield taken


def _mean_loss(block: Block, loss: Loss, w: Array) -> tuple[None, tuple[Array]]:
    return None, (block.mean(loss.value(block.y, block.scores(w))),)


def objective_at(problem: Problem, w: Array) -> float:
    (mean_loss,) = problem.rows.total(_mean_loss, loss=problem.loss, w=w)
    return float(mean_loss + problem.regularizer.value(w[:-1]))


class Judge:
    """Proves how far a point is from the optimum, with the best lower bound that it has seen.

    A point's own slopes prove little at a kink, and nothing without a penalty. With `tight`, the dual point
    comes from the automatic solver instead. It never touches the point.
    """

    def __init__(self, problem: Problem, tol: float | None, tight: bool, watch: Watch) -> None:
        self.problem, self.tight, self.watch = problem, tight, watch
        self.tol = tol or default_tolerance(problem)
        self.floor, self.unbounded = -math.inf, False
        self.aside = 0.0  # seconds that were not the method's own

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.watch.began - self.aside

    def _consult(self) -> None:
        began, quiet = time.perf_counter(), replace(self.watch, show=None)
        best = solve_automatically(self.problem, None, self.tol * _SHARPER, quiet)
        self.unbounded = best.shortfall is Shortfall.NO_MINIMISER
        self.floor = max(self.floor, best.objective - best.gap)
        self.tight, self.aside = False, time.perf_counter() - began

    def gap_at(self, objective: float) -> float:
        floor = max(self.floor, self.problem.baseline.saturated)
        return max(objective - floor, 0.0) + SUM_ERROR * abs(objective)

    def prove(self, w: Array, dual: State | None) -> Bound:
        if self.tight:
            self._consult()
        bound = certify(self.problem, w, dual)
        self.floor = max(self.floor, bound.objective - bound.gap)
        return bound._replace(gap=min(bound.gap, self.gap_at(bound.objective)))

    def accepts(self, bound: Bound) -> bool:
        return bound.gap <= self.tol * self.problem.baseline.scale(bound.objective)


def hard_to_prove(problem: Problem) -> bool:
    """Whether a point's own slopes may give a large gap however close it is to the optimum."""
    return not problem.loss.smooth or needs_exact_slopes(problem)


def _has_blown_up(problem: Problem, w: Array, objective: float, first: Array) -> bool:
    """A bounded set or bounded slopes keep a large step size from compounding: that is only a poor fit."""
    baseline, regularizer = problem.baseline, problem.regularizer
    if not math.isfinite(objective):
        return True
    if baseline.excess_of(objective) <= BLOWN_UP * baseline.excess:
        return False
    if objective - baseline.saturated <= BLOWN_UP * (objective_at(problem, first) - baseline.saturated):
        return False
    if Extent.of(regularizer.constraint, problem.rows.n_features) and not problem.fit_intercept:
        return False
    steepest = steepest_row(problem, None)
    return not steepest < math.inf or bool(np.linalg.norm(regularizer.l2 * w[:-1]) > BLOWN_UP * steepest)


def _failure(problem: Problem, first: Array, step: Step, taken: int) -> ValueError:
    if math.isfinite(objective_at(problem, first)):
        return Diverged(step, taken)
    return ValueError(f"The {problem.loss!r} loss overflows where the method starts. Rescale y, or X.")


def run(
    problem: Problem,
    first: Array,
    advance: Callable[[int], Array],
    step: Step,
    iterations: int | None,
    tol: float | None,
    watch: Watch,
    *,
    limit: int,
    spacing: int = 1,
    bound: float | None = None,
    tight: bool | None = None,
    dual: Callable[[], State | None] = lambda: None,
    objective: Callable[[Array], float] | None = None,
) -> Solution:
    """Take exactly `iterations` steps from `first`; or, if that is None, up to `limit` until `tol` is proven.

    `advance(count)` takes that many more steps and returns the method's output: a new array, unless it can go
    no further. The history's rows are at least `spacing` steps apart, since each costs a pass. `bound` is the
    theory's guarantee, `dual` the method's own guess at the optimal slopes, and `objective` any cheaper way
    to evaluate an output.
    """
    if tight is None:
        tight = is_small(problem) or (iterations is None and hard_to_prove(problem))
    judge, scale, total = Judge(problem, tol, tight, watch), problem.baseline.scale, iterations or limit
    objective = objective or partial(objective_at, problem)
    w, steps, records, next_proof = first, [0], [(judge.seconds, math.nan)], 0.0
    shortfall: Shortfall | None = Shortfall.LIMIT if iterations is None else Shortfall.AS_ASKED
    try:
        with until(watch.deadline):
            for mark in marks(total, spacing):
                output = advance(mark - steps[-1])
                value = objective(output) if mark < total else 0.0  # the last one comes with the proof
                if not math.isfinite(value + output.sum()):
                    raise _failure(problem, first, step, mark)
                stuck, w = output is w, output
                steps.append(mark)
                records.append((judge.seconds, value))
                if iterations is None and stuck:
                    shortfall = Shortfall.ROUNDING
                    break
                if iterations is None and mark >= next_proof:
                    next_proof = mark * PROOF_GROWTH
                    if judge.accepts(judge.prove(w, dual())):
                        break
                if watch.show and mark < total:
                    watch.show(ratio(judge.gap_at(value), scale(value)), judge.tol)
    except OutOfTime:
        shortfall, bound = Shortfall.TIME, None

    proof = judge.prove(w, dual())
    if steps[-1] and _has_blown_up(problem, w, proof.objective, first):
        raise _failure(problem, first, step, steps[-1])
    if judge.unbounded and shortfall in (Shortfall.LIMIT, Shortfall.ROUNDING):
        shortfall = Shortfall.NO_MINIMISER
    elif judge.accepts(proof) and not judge.unbounded:
        shortfall = None
    history = [(seconds, value, judge.gap_at(value)) for seconds, value in records[1:-1]]
    history.append((records[-1][0], proof.objective, proof.gap))
    verdict = proof.objective, proof.gap, scale(proof.objective), True, shortfall
    return Solution(proof.w, *verdict, history, proof.dual, steps[1:] or steps, bound)
