"""One-vs-one machines on small classes, many at a time. Alone, each would spend its time in Python."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import each
from thalweg.kernels.points import Points

_MOST_ROWS = 600  # in a pair; beyond, working sets in float32 beat its whole Gram matrix
_PANEL = 500  # rows of consecutive classes whose kernel values are computed together


class SmallPairs(NamedTuple):
    """Objectives and gaps are in units of alpha. A pair that is not solved has an infinite gap."""

    coefficients: Array  # (classes − 1, rows), in the layout that `Expansion` describes
    intercepts: Array  # (pairs,)
    objectives: Array
    gaps: Array


def _panels(counts: Array, small: Array) -> list[Array]:
    numbers = (counts[small].cumsum() - 1) // _PANEL
    return [small[numbers == number] for number in np.unique(numbers)]


def small_classes(codes: Array, budget: float) -> Array:
    """Which classes are small enough. None is, unless two are and their kernel values fit in the budget."""
    counts = np.bincount(codes, minlength=2)
    small = (counts > 0) & (counts <= _MOST_ROWS - min(np.sort(counts)[-2], _MOST_ROWS // 2))
    n_samples = counts[small].sum()
    return small & (small.sum() >= 2 and 2 * 8 * min(n_samples, _PANEL) * n_samples <= budget)


def solve_small_pairs(
    points: Points, codes: Array, C: Array, margin: float, tol: float, polish: bool, budget: float
) -> SmallPairs:
    """Fit the hinge loss with an intercept, and with a `C` for each row, to each pair of small classes.

    Each gap is at most `tol` times its objective; with `polish`, near rounding.
    """
    from thalweg.solvers.kernel.pair_loops import solve_pairs

    counts, small = np.bincount(codes, minlength=2), small_classes(codes, budget)
    classes, rows = len(counts), np.flatnonzero(small[codes])
    coefficients, results = np.zeros((classes - 1, len(codes))), np.full((math.comb(classes, 2), 3), np.inf)
    if not len(rows):
        return SmallPairs(coefficients, *results.T)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    edges, points = np.append(0, (counts * small).cumsum()), points.take(rows)
    lengths = np.sqrt(np.abs(points.diagonal()))
    columns = np.array([C[rows], lengths, lengths * points.errors()])
    panels = _panels(counts, np.flatnonzero(small))
    own = [points.take(slice(edges[p[0]], edges[p[-1] + 1])) for p in panels] if len(panels) > 1 else [points]

    def tile(p: int, q: int) -> Array:
        return np.ascontiguousarray(own[p].gram(own[q]), np.float64)

    squares = each(lambda p: tile(p, p), range(len(panels)))
    a = np.zeros((classes - 1, len(rows)))

    def work(task: tuple[int, int]) -> None:
        p, q = task
        grams = squares[p], squares[p] if p == q else tile(p, q), squares[q]
        solve_pairs(*grams, panels[p], panels[q], edges, columns, margin, tol, polish, a, results)

    each(work, list(itertools.combinations_with_replacement(range(len(panels)), 2)))
    coefficients[:, rows] = a
    return SmallPairs(coefficients, *results.T)
