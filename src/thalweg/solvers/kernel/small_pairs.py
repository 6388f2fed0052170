"""One-vs-one machines on small classes, many at a time. Alone, each would spend its time in Python."""

import itertools
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import each
from thalweg.kernels.points import Points

_MOST_ROWS = 600  # in a pair; beyond, working sets in float32 beat its whole Gram matrix
_PANEL = 500  # rows of consecutive classes whose kernel values are computed together


class Machines(NamedTuple):
    """Objectives and gaps are in units of alpha. A pair that is not solved has an infinite gap."""

    coefficients: Array  # (classes − 1, rows), in the layout that `Expansion` describes
    intercepts: Array  # (pairs,)
    objectives: Array
    gaps: Array


def _panels(counts: Array, small: Array) -> list[Array]:
    numbers = (counts[small].cumsum() - 1) // _PANEL
    return [small[numbers == number] for number in np.unique(numbers)]


def solve_small_pairs(
    points: Points, codes: Array, C: Array, margin: float, tol: float, polish: bool, budget: float
) -> Machines | None:
    """Fit the hinge loss with an intercept to each pair of small classes, if there is one.

    `C` is each row's C. Each gap is at most `tol` times its objective; with `polish`, near rounding.
    """
    counts = np.bincount(codes)
    classes, small = len(counts), counts <= _MOST_ROWS - np.sort(counts)[-2].clip(max=_MOST_ROWS // 2)
    rows = np.flatnonzero(small[codes])
    if small.sum() < 2 or 8 * min(len(rows), _PANEL) * len(rows) * 2 > budget:
        return None
    from thalweg.solvers.kernel.pair_loops import solve_pairs

    rows = rows[np.argsort(codes[rows], kind="stable")]
    edges, points = np.append(0, (counts * small).cumsum()), points.take(rows)
    lengths = np.sqrt(np.abs(points.diagonal()))
    columns = np.array([C[rows], lengths, lengths * points.errors()])
    panels = _panels(counts, np.flatnonzero(small))
    own = [points.take(slice(edges[p[0]], edges[p[-1] + 1])) for p in panels] if len(panels) > 1 else [points]

    def tile(p: int, q: int) -> Array:
        return np.ascontiguousarray(own[p].gram(own[q]), np.float64)

    squares = each(lambda p: tile(p, p), range(len(panels)))
    a, results = np.zeros((classes - 1, len(rows))), np.full((classes * (classes - 1) // 2, 3), np.inf)

    def work(task: tuple[int, int]) -> None:
        p, q = task
        grams = squares[p], squares[p] if p == q else tile(p, q), squares[q]
        solve_pairs(*grams, panels[p], panels[q], edges, columns, margin, tol, polish, a, results)

    each(work, list(itertools.combinations_with_replacement(range(len(panels)), 2)))
    coefficients = np.zeros((classes - 1, len(codes)))
    coefficients[:, rows] = a
    return Machines(coefficients, *results.T)
