"""Projected subgradient steps on given rows, exactly as in the textbook.

An output's coefficients are SCALE × v, so that an L2 penalty and a `Ball` cost nothing per column. The sum
of its iterates is MASS × v + lag. Intercepts are the last column of both arrays, and are not scaled.
"""

from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import inlined
from thalweg.matrices.row_loops import Stored, add, dot, entry, span
from thalweg.solvers.loss_loops import softmax_slopes
from thalweg.solvers.stochastic.plain_layout import LOSS, MASS, SCALE, SQUARE, StepOptions

_LEAST_SCALE = 1e-5  # the sum of the iterates loses this factor to cancellation
_BLOWN_UP = 1e100  # a score; squares of coefficients would soon overflow

# Bound to the loss's own methods when a loop is compiled.
slope: Any = None
value: Any = None


@inlined
def _rescale_eagerly(v: Array, lag: Array, totals: Array, c: int, factor: float, l1_step: float) -> None:
    """w ← factor·w − l1_step·sign(w), written out so that v is w itself."""
    scale, mass = totals[c, SCALE], totals[c, MASS]
    square = 0.0
    for j in range(lag.shape[1] - 1):
        lag[c, j] += mass * v[c, j]
    for j in range(v.shape[1] - 1):
        w = scale * v[c, j]
        v[c, j] = factor * w - l1_step * ((w > 0) - 1.0 * (w < 0))
        square += v[c, j] * v[c, j]
    totals[c, SCALE], totals[c, MASS], totals[c, SQUARE] = 1.0, 0.0, square


@inlined
def _rescale(v: Array, lag: Array, totals: Array, c: int, factor: float, l1_step: float) -> None:
    """w ← factor·w − l1_step·sign(w), through the scale alone where that can be."""
    if l1_step == 0 and _LEAST_SCALE < abs(factor * totals[c, SCALE]) < 1 / _LEAST_SCALE:
        totals[c, SCALE] *= factor
    else:
        _rescale_eagerly(v, lag, totals, c, factor, l1_step)


@inlined
def _project_on_l1(v: Array, c: int, radius: float, exactly: bool) -> None:
    """Project on the 1-norm ball or, if `exactly`, on the simplex (Michelot, 1986)."""
    level, before = -np.inf, v.shape[1]
    while True:
        total, count = 0.0, 0
        for j in range(v.shape[1] - 1):
            size = v[c, j] if exactly else abs(v[c, j])
            total += size if size > level else 0.0
            count += size > level
        if not 0 < count < before:
            break
        level, before = (total - radius) / count, count
        if level <= 0 and not exactly:
            return
    for j in range(v.shape[1] - 1):
        w = v[c, j]
        v[c, j] = max(w - level, 0.0) if exactly else np.copysign(max(abs(w) - level, 0.0), w)


@inlined
def _project_eagerly(
    options: StepOptions, lower: Array, upper: Array, v: Array, lag: Array, totals: Array, c: int
) -> None:
    """Project on a 1-norm ball, a simplex or a box, which takes a visit to every column."""
    _rescale_eagerly(v, lag, totals, c, 1.0, 0.0)
    if options.power == 1:
        _project_on_l1(v, c, options.radius, options.spent)
    for j in range(len(lower)):
        v[c, j] = min(max(v[c, j], lower[j]), upper[j])


@inlined
def _growth(rows: Stored, i: int, move: float, v: Array, c: int) -> float:
    """‖v + move·x‖² − ‖v‖², for output `c` and row `i`."""
    start, stop = span(rows, i)
    growth = 0.0
    for k in range(start, stop):
        j, x = entry(rows, start, k)
        growth += move * x * (2.0 * v[c, j] + move * x)
    return growth


def descend(
    loss: Any,
    rows: Stored,
    places: Array,
    y: Array,
    sizes: Array,
    weights: Array,
    options: StepOptions,
    lower: Array,
    upper: Array,
    v: Array,
    lag: Array,
    totals: Array,
) -> int:
    """A step of each size, on the mean gradient of the next batch. Returns how many were taken.

    `y` and `weights` go by turn. Arrays that are not needed are empty: `weights`, the bounds, `lag`.
    The step stays in this function: as a helper that takes all these arrays, it is half as fast.
    """
    outputs, batch, averaging = len(v), options.batch, lag.shape[1] > 0
    scores, slopes = np.empty(outputs), np.empty((batch, outputs))
    for t in range(len(sizes)):
        for b in range(batch):
            turn = t * batch + b
            weight = weights[turn] if len(weights) else 1.0
            for c in range(outputs):
                scores[c] = totals[c, SCALE] * dot(rows, places, turn, v[c]) + v[c, -1]
                if not abs(scores[c]) < _BLOWN_UP:
                    return t
            if slope is None:
                totals[0, LOSS] += weight * softmax_slopes(y, turn, scores)
            else:
                for c in range(outputs):
                    if value is not None:
                        totals[c, LOSS] += weight * value(loss, y[turn, c], scores[c])
                    scores[c] = slope(loss, y[turn, c], scores[c])
            for c in range(outputs):
                slopes[b, c] = weight * scores[c]
                if not abs(slopes[b, c]) < np.inf:
                    return t

        for c in range(outputs):
            if averaging:
                totals[c, MASS] += totals[c, SCALE]
                lag[c, -1] += v[c, -1]
            _rescale(v, lag, totals, c, 1.0 - sizes[t] * options.l2, sizes[t] * options.l1)
            for b in range(batch):
                if slopes[b, c] == 0:
                    continue
                i, move = places[t * batch + b], -sizes[t] * slopes[b, c] / batch
                v[c, -1] += options.intercept * move
                move /= totals[c, SCALE]
                if options.power == 2:
                    totals[c, SQUARE] += _growth(rows, i, move, v, c)
                add(rows, i, move, v[c])
                if totals[c, MASS] != 0:
                    add(rows, i, -totals[c, MASS] * move, lag[c])

            if options.power == 2:
                length = abs(totals[c, SCALE]) * np.sqrt(max(totals[c, SQUARE], 0.0))
                if length > options.radius:
                    _rescale(v, lag, totals, c, options.radius / length, 0.0)
            elif options.power == 1 or len(lower):
                _project_eagerly(options, lower, upper, v, lag, totals, c)
    return len(sizes)
