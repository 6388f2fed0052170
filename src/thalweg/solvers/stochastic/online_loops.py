"""The online rule that needs no step size, a row at a time. `online` describes it and its state."""

from typing import Any

import numpy as np

from thalweg._runtime import intrinsics as simd
from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import inlined
from thalweg.matrices.row_loops import Stored, entry, fetch, prefetch, span
from thalweg.solvers.loss_loops import softmax_slopes
from thalweg.solvers.stochastic.online_layout import (
    COEF,
    HIGHEST,
    INVERSE,
    LAG,
    LENGTH,
    LOSS,
    LOWEST,
    MEAN,
    MEAN_SQUARE,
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
def _running_mean(mean: float, square: float, share: float) -> float:
    return mean + share * ((min(square, _SURPRISE * mean) if mean > 0 else square) - mean)


@inlined
def _is_scattered(state: Array) -> bool:
    """Whether a column's fields adjoin, which suits sparse rows. For dense ones, each field is a vector."""
    return state.strides[0] > state.strides[1]


@inlined
def _read(rows: Stored, i: int, state: Array, base: Any) -> tuple[float, float, float, float, int]:
    """The score, its lag, its change for a unit step, ‖u‖², and how many entries exceed their unit."""
    start, stop = span(rows, i)
    score = lag = sensitivity = length = 0.0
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
        sensitivity += u * u * state[base + j, RATE]
        length += u * u
        beyond += (abs(u) > _WITHIN) | ((u == 0) & (x != 0))
    return score, lag, sensitivity, length, beyond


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
def _effects(rate: float, u: float, square: float) -> tuple[float, float]:
    """An entry's share of the move, and twice the fall in its column's rate."""
    push = rate * u
    # AdaGrad's 1/rate² += square·u², to first order, which takes neither a root nor a division
    return push, rate * min(square * push * push, 1.0)


@inlined
def _push(state: Array, at: Any, x: float, move: float, lagging: float, square: float) -> None:
    push, slowing = _effects(state[at, RATE], x * state[at, INVERSE], square)
    state[at, COEF] += move * push
    state[at, LAG] += lagging * push
    state[at, RATE] -= 0.5 * slowing


@inlined
def _push_row(
    rows: Stored, i: int, coming: int, state: Array, base: Any, move: float, lagging: float, square: float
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
            push, slowing = _effects(simd.lane(fields, RATE), x * simd.lane(fields, INVERSE), square)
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
            _push(state, base + j, x, move, lagging, square)


@inlined
def _target_unit(totals: Array, y: float, intercept: float, share: float) -> float:
    """The running standard deviation of the target; without an intercept, its root mean square."""
    deviation, spread = y - totals[0, MEAN], totals[0, SPREAD]
    limit = np.sqrt(_SURPRISE * spread) if spread > 0 else np.inf
    totals[0, MEAN] += intercept * share * min(max(deviation, -limit), limit)
    totals[0, SPREAD] = _running_mean(spread, deviation * deviation, share)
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
    overspread = np.sqrt(totals[0, SPREAD if of_residual else MEAN_SQUARE]) > _OVERSPREAD * extent
    if len(totals) > 1 or extent == 0 or not (astray or overspread):
        return
    for at in range(len(state)):
        state[at, COEF] = state[at, LAG] = 0.0
        state[at, RATE] = state[at, INVERSE] > 0
    state[-1, COEF] = totals[0, MEAN] = middle
    totals[0, SPREAD], totals[0, MEAN_SQUARE] = of_residual * (extent / 2) ** 2, 0.0


@inlined
def _review(
    rows: Stored,
    i: int,
    y: float,
    score: float,
    review: float,
    intercept: float,
    of_residual: bool,
    state: Array,
    totals: Array,
    window: Array,
) -> float:
    """Note a row of the window, and hold the review if it is the last. Returns when the next one is due."""
    count = totals[0, ROWS]
    if count == review - max(_WINDOW, review / _WINDOW) + 1:
        window[LOWEST, -1] = window[HIGHEST, -1] = y
    _note(rows, i, y, window)
    if count < review:
        return review
    _narrow_units(state, len(totals), window)
    if count <= _LAST_RESTART:
        _restart_if_wild(state, totals, window, score, intercept, of_residual)
    return 2.0 * review


@inlined
def _score(
    rows: Stored,
    i: int,
    state: Array,
    intercept: float,
    average: bool,
    mass: float,
    predicted: Array,
    scores: Array,
    slopes: Array,
    sensitivities: Array,
) -> float:
    """Widen the units for a row, and return its ‖u‖², or −1 if an entry is too large.

    For each output it writes the model's prediction, the latest iterate's score (into `slopes` too), and
    that score's change for a unit step.
    """
    size, length = np.uint64(len(state) // len(scores)), 0.0
    for c in range(len(scores)):
        base = np.uint64(c) * size
        last = base + size - _ONE
        score, lag, sensitivity, length, beyond = _read(rows, i, state, base)
        predicted[c] = score + state[last, COEF] - average * (lag + state[last, LAG]) / max(mass, 1.0)
        if beyond:
            if not _widen(rows, i, state, base):
                return -1.0
            score, lag, sensitivity, length, beyond = _read(rows, i, state, base)
        scores[c] = slopes[c] = score + state[last, COEF]
        sensitivities[c] = sensitivity + intercept * state[last, RATE]
    return length


@inlined
def _wild_target_factor(square: float, mean_square: float, count: float) -> float:
    """Shortens the step on an outlying slope. The limit rises with time, so heavy tails get their due."""
    return min(1.0, np.sqrt((_SURPRISE + count / _SURPRISE) * mean_square / square))


@inlined
def _damped_softmax_slope(slope: float, member: float, sensitivity: float) -> float:
    """One Newton step towards the implicit slope, with the Hessian's diagonal."""
    probability = slope + member
    curvature = max(probability * (1.0 - probability), _LEAST_CURVATURE * abs(slope))
    return slope / (1.0 + sensitivity * curvature)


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
    """Learn from the rows at `places`, and return how many were learnt before one overflowed.

    `y` and `weights` are in the order of `places`. `intercept` is 1 or 0.
    """
    outputs = len(totals)
    size = np.uint64(len(state) // outputs)
    scores, slopes = np.empty(outputs), np.empty(outputs)
    predicted, sensitivities = np.empty(outputs), np.empty(outputs)
    review = _next_review(totals[0, ROWS] + 1.0)
    for turn in range(len(places)):
        prefetch(rows, places, turn)
        i, weight, count = places[turn], weights[turn], totals[0, ROWS] + 1.0
        mass = 0.5 * count * (count - 1.0)  # the model after row t has weight t in the average
        share = 2.0 / (count + 1.0)  # and so has row t in the running means
        length = _score(rows, i, state, intercept, average, mass, predicted, scores, slopes, sensitivities)
        if length < 0:
            return turn

        row_loss = 0.0
        if slope is None:
            row_loss = softmax_slopes(y, turn, predicted)
            softmax_slopes(y, turn, slopes)
        else:
            if of_residual and count == 1:  # so that the target's offset never has to be learnt
                scores[0] = state[-1, COEF] = totals[0, MEAN] = intercept * y[turn, 0]
            for c in range(outputs):
                row_loss += value(loss, y[turn, c], predicted[c])
                slopes[c] = slope(loss, y[turn, c], scores[c])
        for c in range(outputs):
            if not abs(slopes[c]) + 0.0 * scores[c] < _LARGEST:
                return turn

        totals[0, ROWS] = count
        totals[0, WEIGHT] += weight
        totals[0, LOSS] += weight * row_loss
        totals[0, LENGTH] = _running_mean(totals[0, LENGTH], min(length + intercept, float(size)), share)
        importance = weight * count / totals[0, WEIGHT]
        unit = _target_unit(totals, y[turn, 0], intercept, share) if of_residual else 1.0
        for c in range(outputs):
            square = (importance * slopes[c]) ** 2
            mean_square = totals[c, MEAN_SQUARE] = _running_mean(totals[c, MEAN_SQUARE], square, share)
            if square == 0 or unit == 0 or sensitivities[c] == 0 or mean_square < 1 / _LARGEST**2:
                continue
            step = importance * _STEP * unit / np.sqrt(mean_square * totals[0, LENGTH])
            step *= min(1.0, _SURPRISE * totals[0, LENGTH] / (length + intercept))  # a wild row
            step *= _wild_target_factor(square, mean_square, count) if of_residual else 1.0
            sensitivity = step * sensitivities[c]
            if implicit is None:
                damped = _damped_softmax_slope(slopes[c], y[turn, c], sensitivity)
            else:
                damped = implicit(loss, y[turn, c], scores[c], 0.0, sensitivity)
            move, base = -step * damped, np.uint64(c) * size
            square = (importance * damped) ** 2 / mean_square
            _push_row(rows, i, places[min(turn + 1, len(places) - 1)], state, base, move, mass * move, square)
            _push(state, base + size - _ONE, intercept, move, mass * move, square)

        if count > review - max(_WINDOW, review / _WINDOW):
            review = _review(
                rows, i, y[turn, 0], scores[0], review, intercept, of_residual, state, totals, window
            )
    return len(places)
