"""Fewer rows than features: under an L2 penalty the optimum lies in the rows' span, so solve there."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.matrices.span import Span
from thalweg.objectives import Problem
from thalweg.solvers.driver import Goal, Progress, Route


def in_row_space(
    problem: Problem, w: Array, goal: Goal, stable: bool, routes_for: Callable[[Problem], Sequence[Route]]
) -> Iterator[Progress]:
    rows = problem.rows
    # With the mean row taken out, the intercept is no part of the norm that least squares minimises.
    centre = rows.moments[0] * problem.fit_intercept
    span = Span(rows.X, centre, stable)
    small = problem.on(rows.with_matrix(span.coordinates), problem.regularizer)
    u = small.start()
    for route in routes_for(small):
        pending = None
        for progress in route(small, u, goal):
            u, pending = progress.w, progress
            if progress.gap <= goal(progress.objective):  # lifting costs a product, so do it only when needed
                yield _lifted(progress, span, centre)
                pending = None
        if pending is not None:
            yield _lifted(pending, span, centre)
        if not stable:
            return


def _lifted(progress: Progress, span: Span, centre: Array) -> Progress:
    coefficients = span.lift(progress.w[:-1])
    return progress._replace(w=np.vstack([coefficients, progress.w[-1] - centre @ coefficients]))
