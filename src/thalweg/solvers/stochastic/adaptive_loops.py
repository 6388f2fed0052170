"""Implicit steps along the difference between a row's slope and the one that it had at its last visit."""

from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.intrinsics import prefetch as prefetch_entry
from thalweg._runtime.jit import inlined
from thalweg.matrices.row_loops import Stored, dot, entry, span
from thalweg.solvers.loss_loops import softmax_slopes
from thalweg.solvers.stochastic.adaptive_layout import LENGTH, OVERLAP, TARGETS, WEIGHT

implicit: Any = None  # bound to the loss's own when a loop is compiled


@inlined
def _fetch(array: Array, index: int) -> None:
    """A bare intrinsic could not be called when Python runs the loop."""
    prefetch_entry(array, index)


@inlined
def _measure(rows: Stored, i: int, rates: Array, drifts: Array, constant: float) -> tuple[float, float]:
    """A row's Σ rates·(x − mean)², with the intercept's rate, and its x·drifts."""
    start, stop = span(rows, i)
    square = overlap = 0.0
    for k in range(start, stop):
        j, x = entry(rows, start, k)
        square += rates[j] * x * x
        overlap += drifts[j] * x
    return max(square - 2.0 * overlap + constant, 1e-12 * square), overlap


def sweep(
    loss: Any,
    rows: Stored,
    places: Array,
    which: Array,
    table: Array,
    rates: Array,
    drifts: Array,
    constant: float,
    v: Array,
    moved: Array,
    intercepts: Array,
) -> None:
    """Each row moves the coefficients by −weight·(new slope − old slope)·rates·(x − mean).

    The mean is never subtracted: with drifts = rates·mean, the coefficients are v + moved·drifts, and a score
    is x·v + moved·(x·drifts) + offset. `constant` is mean·drifts plus the intercept's rate. A row of `table`
    holds its weight, its length in this metric (NaN until it is known), x·drifts, its targets and its slopes.
    """
    outputs, flat = len(v), table.reshape(-1)
    scores, y = np.empty(outputs), np.empty((1, outputs))
    for turn in range(len(places)):
        _fetch(flat, which[min(turn + 8, len(which) - 1)] * table.shape[1])
        i, row = places[turn], which[turn]
        start, stop = span(rows, i)
        if np.isnan(table[row, LENGTH]):
            table[row, LENGTH], table[row, OVERLAP] = _measure(rows, i, rates, drifts, constant)
        weight, overlap = table[row, WEIGHT], table[row, OVERLAP]
        step, old = weight * table[row, LENGTH], TARGETS + outputs

        for c in range(outputs):
            scores[c] = dot(rows, places, turn, v[c]) + moved[c] * overlap + intercepts[c]
        if implicit is None:
            for c in range(outputs):
                y[0, c] = table[row, TARGETS + c]
            softmax_slopes(y, 0, scores)
            miss = 0.0  # twice this bounds the curvature between the old probabilities and the new
            for c in range(outputs):
                miss = max(miss, -scores[c], -table[row, old + c])
            share = 1.0 / (1.0 + step * min(0.5, 2.0 * miss))
            for c in range(outputs):
                scores[c] = table[row, old + c] + share * (scores[c] - table[row, old + c])
        else:
            for c in range(outputs):
                scores[c] = implicit(loss, table[row, TARGETS + c], scores[c], table[row, old + c], step)

        for c in range(outputs):
            change = weight * (scores[c] - table[row, old + c])
            if change != 0:
                table[row, old + c] = scores[c]
                moved[c] += change
                intercepts[c] += change * (overlap - constant)
                for k in range(start, stop):
                    j, x = entry(rows, start, k)
                    v[c, j] -= change * rates[j] * x
