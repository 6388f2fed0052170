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
    rows, key = problem.rows, f"span, stable={stable}"
    # With the mean row taken out, the intercept is no part of the norm that least squares minimises.
    centre = rows.moments[0] * problem.fit_intercept
    span = rows.remembered(key, lambda: Span(rows.X, centre, stable))
    if key not in problem.memory:
        problem.memory[key] = problem.on(rows.with_matrix(span.coordinates), problem.regularizer)
    small = problem.memory[key].with_regularizer(problem.regularizer)

    def lifted(progress: Progress) -> Progress:
        coefficients = span.lift(progress.w[:-1])
        w = np.vstack([coefficients, progress.w[-1] - centre @ coefficients])
        return progress._replace(w=w, ahead=None, bound=None)

    u = small.memory.get("last", small.start())
    for route in routes_for(small):
        pending = None
        for progress in route(small, u, goal):
            small.memory["last"] = u = progress.w
            pending = progress
            if progress.ready and progress.gap <= goal(progress.objective):  # lifting costs a product
                yield lifted(progress)
                pending = None
        if pending is not None:
            yield lifted(pending)
            if not stable:
                return
