"""Fewer rows than features: under an L2 penalty the optimum lies in the rows' span, so solve there.

With X = L Qᵀ for an orthonormal Q, the coefficients are w = Q u, and u solves the same problem on L.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.matrices.span import Span
from thalweg.objectives import LocalRows, Problem
from thalweg.solvers.driver import Progress, Run
from thalweg.solvers.goals import Goal


def _span(rows: LocalRows, centred: bool, stable: bool) -> Span:
    """With the mean row taken out, the intercept is no part of the norm that least squares minimises."""
    return Span(rows.X, rows.moments[0] * centred, stable, max_rank=rows.n_samples - centred)


def in_row_space(
    problem: Problem, w: Array, goal: Goal, stable: bool, routes_for: Callable[[Problem], Sequence[Run]]
) -> Iterator[Progress]:
    rows, known = problem.rows.local, problem.warm.row_spaces
    span = rows.cached(_span, problem.fit_intercept, stable)
    if stable not in known:
        known[stable] = problem.on(rows.with_matrix(span.coordinates), problem.regularizer)
    small = replace(known[stable], regularizer=problem.regularizer, refine=problem.refine)

    def lifted(progress: Progress) -> Progress:
        coefficients = span.lift(progress.w[:-1])
        w = np.vstack([coefficients, progress.w[-1] - span.centre @ coefficients])
        return progress._replace(w=w, ahead=None, bound=None)

    u = small.start() if small.warm.w is None else small.warm.w
    for route in routes_for(small):
        pending = None
        for progress in route(small, u, goal):
            small.warm.w = u = progress.w
            pending = progress
            if progress.ready and progress.gap <= goal(progress.objective):  # lifting costs a product
                yield lifted(progress)
                pending = None
        if pending is not None:
            yield lifted(pending)
            if not stable:
                return
