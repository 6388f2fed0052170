"""The online rule that needs no step size, a row at a time. `online` describes it and its state."""

from typing import Any

import numpy as np

from thalweg._runtime import intrinsics as simd
from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import inlined
from thalweg.matrices.row_loops import Stored, entry, fetch, prefetch, span
from thalweg.solvers.stochastic.loss_loops import softmax_slopes
from thalweg.solvers.stochastic.online import (
    COEF,
    ENERGY,
    HIGHEST,
    INVERSE,
    LAG,
    LENGTH,
    LOSS,
    LOWEST,
    MEAN,
    PEAK,
    RATE,
    RECORDS,
    ROWS,
    SPREAD,
    WEIGHT,
)

_STEP = 6.0  # held-out losses on ten varied streams changed little from 4 to 8
_SETTLED = 0.45  # a rate that one step cannot reach; below it, a column's unit is trusted
_WIDENING = 4.0  # of such a unit by one entry, at most: an outlier should not freeze the column
_DOUBT = 10.0  # times rate²: how far a coefficient shrinks with its unit; a settled one hardly does
_SURPRISE = 100.0  # times its running mean: the most that one row's square counts for
_LEAST_CURVATURE = 0.25  # times |slope|, for softmax, whose curvature vanishes just where it is most wrong
_WINDOW = 16  # a review looks at this many rows, or at one in this many if that is more
_EVIDENCE = 2  # records in the window, at least, to narrow a unit: a column sorted downwards has one
_OVERSIZED = 32.0  # times the window's peak: a unit that is too large. Heavy tails seldom come so far
_OVERSPREAD = 8.0  # times the window's range of targets: a spread that a wild target has caused
_ASTRAY = 1.5  # times that range: a score so far from its middle is worse than any constant
_PROVEN = 0.2  # a rate that two steps cannot reach; below it, a column's large entries are no accident
_LAST_RESTART = 256  # rows; after them, a target that keeps to a narrow range is more likely sorted than wild
_WITHIN = 1.000001  # of a unit, so that rounding does not widen it
_FIELDS, _ONE = np.uint64(4), np.uint64(1)
_AHEAD = np.uint64(48)  # entries that are read while a column's state comes from memory
_RUN = np.uint64(128)  # dense entries between two prefetches, each of which ends a vectorised loop
_LARGEST = 1e150  # squares stay finite, and so do those of the inverses

# Bound to the loss's own methods when a loop is compiled.
value: Any = None
slope: Any = None
implicit: Any = None


@inlined
def _blend(mean: float, square: float, share: float) -> float:
    return mean + share * ((min(square, _SURPRISE * mean) if mean > 0 else square) - mean)


@inlined
def _is_scattered(state: Array) -> bool:
    """Whether a column's fields adjoin, which suits sparse rows. For dense ones, each field is a vector."""
    return state.strides[0] > state.strides[1]


@inlined
def _read(rows: Stored, i: int, state: Array, base: Any) -> tuple[float, float, float, float, int]:
    """The score, its lag, its change for a unit step, ‖u‖², and how many entries exceed their unit."""
    start, stop = span(rows, i)
    score = lag = reach = length = 0.0
    beyond = 0
    if _is_scattered(state):
        firsts = seconds = simd.from_tuple((0.0, 0.0, 0.0, 0.0))
        own, peak, least = state[base:], 0.0, 1.0
        for k in range(start, stop):
            simd.prefetch(own, _FIELDS * entry(rows, start, min(k + _AHEAD, stop - _ONE))[0])
            j, x = entry(rows, start, k)
            fields = simd.load(own, _FIELDS * j, firsts)
            u = x * simd.lane(fields, INVERSE)
            firsts, seconds = firsts + fields * u, seconds + fields * (u * u)
            length, peak, least = length + u * u, max(peak, u * u), min(least, simd.lane(fields, INVERSE))
        beyond = (peak > _WITHIN**2) | (least == 0)
        return simd.lane(firsts, COEF), simd.lane(firsts, LAG), simd.lane(seconds, RATE), length, beyond
    for k in range(start, stop):
        j, x = entry(rows, start, k)
        u = x * state[base + j, INVERSE]
        score += u * state[base + j, COEF]
        lag += u * state[base + j, LAG]
        reach += u * u * state[base + j, RATE]
        length += u * u
        beyond += (abs(u) > _WITHIN) | ((u == 0) & (x != 0))
    return score, lag, reach, length, beyond


@inlined
def _widen(rows: Stored, i: int, state: Array, base: Any) -> bool:
    """Let the units grow towards this row's entries. Returns whether those are usable."""
    start, stop = span(rows, i)
    for k in range(start, stop):
        j, x = entry(rows, start, k)
        at, size = base + j, abs(x)
        if not size < _LARGEST:
            return False
        if state[at, INVERSE] == 0 and size > 1 / _LARGEST:
            state[at, INVERSE], state[at, RATE] = 1.0 / size, 1.0
        elif size * state[at, INVERSE] > _WITHIN:
            growth, rate = size * state[at, INVERSE], state[at, RATE]
            if rate < _SETTLED:
                growth = min(growth, _WIDENING)
            # A power, so that the many small growths of a sorted column cost no more than a large one.
            kept = min(growth, _WIDENING) ** max(1.0 - _DOUBT * rate * rate, 0.0)
            state[at, COEF] *= kept
            state[at, LAG] *= kept
            state[at, RATE] = min(rate * growth, 1.0)
            state[at, INVERSE] /= growth
    return True


@inlined
def _effects(rate: float, u: float, energy: float) -> tuple[float, float]:
    """An entry's share of the move, and twice the fall in its column's rate."""
    push = rate * u
    # AdaGrad's 1/rate² += energy·u², to first order, which takes neither a root nor a division
    return push, rate * min(energy * push * push, 1.0)


@inlined
def _push(state: Array, at: Any, x: float, move: float, lagging: float, energy: float) -> None:
    push, slowing = _effects(state[at, RATE], x * state[at, INVERSE], energy)
    state[at, COEF] += move * push
    state[at, LAG] += lagging * push
    state[at, RATE] -= 0.5 * slowing


@inlined
def _push_row(
    rows: Stored, i: int, coming: int, state: Array, base: Any, move: float, lagging: float, energy: float
) -> None:
    """Meanwhile the row `coming` is fetched."""
    start, stop = span(rows, i)
    onward = span(rows, coming)[0] - start
    if _is_scattered(state):
        own = state[base:]
        moves, rates = simd.from_tuple((move, lagging, 0.0, 0.0)), simd.from_tuple((0.0, 0.0, -0.5, 0.0))
        for k in range(start, stop):
            fetch(rows, k + onward)
            j, x = entry(rows, start, k)
            fields = simd.load(own, _FIELDS * j, moves)
            push, slowing = _effects(simd.lane(fields, RATE), x * simd.lane(fields, INVERSE), energy)
            simd.store(own, _FIELDS * j, fields + moves * push + rates * slowing)
        start, stop = span(rows, coming)
        for k in range(start, min(stop, start + _AHEAD)):
            simd.prefetch(own, _FIELDS * entry(rows, start, k)[0])
        return
    for first in range(start, stop, _RUN):
        for k in range(first, first + _RUN, np.uint64(8)):
            fetch(rows, k + onward)
        for k in range(first, min(first + _RUN, stop)):
            j, x = entry(rows, start, k)
            _push(state, base + j, x, move, lagging, energy)


@inlined
def _target_unit(totals: Array, y: float, intercept: float, share: float) -> float:
    """The running standard deviation of the target; without an intercept, its root mean square."""
    deviation, spread = y - totals[0, MEAN], totals[0, SPREAD]
    limit = np.sqrt(_SURPRISE * spread) if spread > 0 else np.inf
    totals[0, MEAN] += intercept * share * min(max(deviation, -limit), limit)
    totals[0, SPREAD] = _blend(spread, deviation * deviation, share)
    return np.sqrt(totals[0, SPREAD])


@inlined
def _next_review(count: float) -> float:
    """The first power of two from this number of rows on."""
    review = 2.0 * _WINDOW
    while review < count:
        review *= 2.0
    return review


@inlined
def _note(rows: Stored, i: int, y: float, window: Array) -> None:
    start, stop = span(rows, i)
    for k in range(start, stop):
        j, x = entry(rows, start, k)
        window[RECORDS, j] += x != 0 and abs(x) >= window[PEAK, j]
        window[PEAK, j] = max(window[PEAK, j], abs(x))
    window[LOWEST, -1], window[HIGHEST, -1] = min(window[LOWEST, -1], y), max(window[HIGHEST, -1], y)


@inlined
def _narrow_units(state: Array, outputs: int, window: Array) -> None:
    """A unit that only a few entries came near shrinks to the window's peak. No prediction changes."""
    for j in range(window.shape[1] - 1):
        if window[RECORDS, j] >= _EVIDENCE and window[PEAK, j] > 1 / _LARGEST:
            for at in range(j, len(state), len(state) // outputs):
                used = window[PEAK, j] * state[at, INVERSE]
                if state[at, RATE] > _PROVEN and used * _OVERSIZED < 1:
                    state[at, COEF] *= used
                    state[at, LAG] *= used
                    state[at, RATE], state[at, INVERSE] = 1.0, 1.0 / window[PEAK, j]
        window[RECORDS, j] = window[PEAK, j] = 0.0


@inlined
def _restart_if_wild(
    state: Array, totals: Array, window: Array, score: float, intercept: float, of_residual: bool
) -> None:
    """The first targets have little to be judged by, so a wild one can throw the model far off."""
    low, high = window[LOWEST, -1], window[HIGHEST, -1]
    middle = intercept * of_residual * (low + high) / 2
    extent = high - low if intercept else max(abs(low), abs(high))
    astray = of_residual and abs(score - middle) > _ASTRAY * extent
    overspread = np.sqrt(totals[0, SPREAD if of_residual else ENERGY]) > _OVERSPREAD * extent
    if len(totals) > 1 or extent == 0 or not (astray or overspread):
        return
    for at in range(len(state)):
        state[at, COEF] = state[at, LAG] = 0.0
        state[at, RATE] = state[at, INVERSE] > 0
    state[-1, COEF] = totals[0, MEAN] = middle
    totals[0, SPREAD], totals[0, ENERGY] = of_residual * (extent / 2) ** 2, 0.0


def learn(
    loss: Any,
    rows: Stored,
    places: Array,
    y: Array,
    weights: Array,
    intercept: float,
    of_residual: bool,
    average: bool,
    state: Array,
    totals: Array,
    window: Array,
) -> int:
    """Returns how many rows it learnt from before one overflowed. `y` and `weights` go by turn."""
    outputs = len(totals)
    size = np.uint64(len(state) // outputs)
    scores, slopes = np.empty(outputs), np.empty(outputs)
    predicted, reaches = np.empty(outputs), np.empty(outputs)
    review = _next_review(totals[0, ROWS] + 1.0)
    for turn in range(len(places)):
        prefetch(rows, places, turn)
        i, weight, count = places[turn], weights[turn], totals[0, ROWS] + 1.0
        mass = 0.5 * count * (count - 1.0)  # the model after row t has weight t in the average
        share = 2.0 / (count + 1.0)  # and so has row t in the running means
        length = 0.0
        for c in range(outputs):
            base = np.uint64(c) * size
            last = base + size - _ONE
            score, lag, reach, length, beyond = _read(rows, i, state, base)
            predicted[c] = score + state[last, COEF] - average * (lag + state[last, LAG]) / max(mass, 1.0)
            if beyond:
                if not _widen(rows, i, state, base):
                    return turn
                score, lag, reach, length, beyond = _read(rows, i, state, base)
            scores[c] = slopes[c] = score + state[last, COEF]
            reaches[c] = reach + intercept * state[last, RATE]

        suffered = 0.0
        if slope is None:
            suffered = softmax_slopes(y, turn, predicted)
            softmax_slopes(y, turn, slopes)
        else:
            if of_residual and count == 1:  # so that the target's offset never has to be learnt
                scores[0] = state[-1, COEF] = totals[0, MEAN] = intercept * y[turn, 0]
            for c in range(outputs):
                suffered += value(loss, y[turn, c], predicted[c])
                slopes[c] = slope(loss, y[turn, c], scores[c])
        for c in range(outputs):
            if not abs(slopes[c]) + 0.0 * scores[c] < _LARGEST:
                return turn

        totals[0, ROWS] = count
        totals[0, WEIGHT] += weight
        totals[0, LOSS] += weight * suffered
        totals[0, LENGTH] = _blend(totals[0, LENGTH], min(length + intercept, float(size)), share)
        importance = weight * count / totals[0, WEIGHT]
        unit = _target_unit(totals, y[turn, 0], intercept, share) if of_residual else 1.0
        for c in range(outputs):
            square = (importance * slopes[c]) ** 2
            usual = totals[c, ENERGY] = _blend(totals[c, ENERGY], square, share)
            if square == 0 or unit == 0 or reaches[c] == 0 or usual < 1 / _LARGEST**2:
                continue
            step = importance * _STEP * unit / np.sqrt(usual * totals[0, LENGTH])
            step *= min(1.0, _SURPRISE * totals[0, LENGTH] / (length + intercept))  # a wild row
            if of_residual:  # a wild target; the limit rises with time, so that heavy tails get their due
                step *= min(1.0, np.sqrt((_SURPRISE + count / _SURPRISE) * usual / square))
            reach = step * reaches[c]
            if implicit is None:
                chance = slopes[c] + y[turn, c]
                bend = max(chance * (1.0 - chance), _LEAST_CURVATURE * abs(slopes[c]))
                damped = slopes[c] / (1.0 + reach * bend)
            else:
                damped = implicit(loss, y[turn, c], scores[c], 0.0, reach)
            move, energy, base = -step * damped, (importance * damped) ** 2 / usual, np.uint64(c) * size
            _push_row(rows, i, places[min(turn + 1, len(places) - 1)], state, base, move, mass * move, energy)
            _push(state, base + size - _ONE, intercept, move, mass * move, energy)

        opening = review - max(_WINDOW, review / _WINDOW) + 1
        if count == opening:
            window[LOWEST, -1] = window[HIGHEST, -1] = y[turn, 0]
        if count >= opening:
            _note(rows, i, y[turn, 0], window)
        if count == review:
            _narrow_units(state, outputs, window)
            if count <= _LAST_RESTART:
                _restart_if_wild(state, totals, window, scores[0], intercept, of_residual)
            review *= 2.0
    return len(places)
