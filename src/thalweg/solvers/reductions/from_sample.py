"""Very many dense rows: the first steps, which only find the optimum's neighbourhood, need just a sample.

Sparse rows gain nothing, since a sample knows too little of their rare columns.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.objectives import Problem
from thalweg.solvers.driver import Progress, Run, approach
from thalweg.solvers.goals import Goal

_STRIDE = 12  # rows for each one in the sample
_ROWS_PER_PARAMETER = 40  # in the sample
_FEWEST_ROWS = 5000  # a smaller sample would take as long
_WIDTH = 3.0  # of a kink's first envelope, in typical errors of the sample's scores


def _error(problem: Problem) -> float:
    """About the relative gap, on all rows, of the sample's optimum."""
    rows = problem.rows
    return (rows.n_features + 1) * rows.n_outputs * _STRIDE / rows.n_samples


def pays(problem: Problem) -> bool:
    many = problem.rows.n_samples >= _STRIDE * _FEWEST_ROWS and _error(problem) <= 1 / _ROWS_PER_PARAMETER
    return many and not problem.loss.quadratic


def from_sample(
    problem: Problem, w: Array, goal: Goal, routes_for: Callable[..., Sequence[Run]]
) -> Iterator[Progress]:
    """The problem's first route, from the optimum of a sample."""
    rows, error = problem.rows.local.sample(problem.rows.n_samples // _STRIDE), _error(problem)
    sample = Problem.of(rows, problem.loss, problem.regularizer, problem.fit_intercept, problem.origin)
    steps = approach(sample, routes_for(sample, cold=True), w, goal, 0.1 * error, lambda progress: progress)
    for found in deque(steps, maxlen=1):
        problem.warm.smoothing = _WIDTH * np.sqrt(error)
        yield from if_it_gains(problem, routes_for(problem)[0](problem, found.w, goal))


def if_it_gains(problem: Problem, steps: Iterator[Progress]) -> Iterator[Progress]:
    """The steps, unless their start is worse than the intercept alone, as outliers can make it."""
    first = next(steps, None)
    if first and (not problem.loss.smooth or problem.baseline.is_beaten_by(first.objective)):
        yield first
        yield from steps
