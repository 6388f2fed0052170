"""Sequential minimal optimisation on a block of the Gram matrix.

`up[k]` is the intercept below which raising coefficient k would pay, and `down[k]` that above which lowering
it would; they are infinite at a bound. At the optimum, max(up) ≤ intercept ≤ min(down).
"""

from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import compiled, inlined

_BISECTIONS = 14
_INDEX = 2**11 - 1  # the bits of a key that hold a place in the block


@inlined
def _key(value: Any, index: Any) -> Any:
    """An integer that sorts like `value` and carries `index`. Its maximum vectorises; argmax does not."""
    bits = np.float32(value).view(np.int32)
    return np.int32(((bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~_INDEX) | index)


@inlined
def _thresholds(a: float, value: float, gap: float, lower: float, upper: float) -> tuple[float, float]:
    """`up` and `down`, given `value` on the side of a > 0. The other side's is higher by `gap`."""
    up = (value if a >= 0 else value + gap) if a < upper else -np.inf
    down = (value if a > 0 else value + gap) if a > lower else np.inf
    return up, down


@compiled
def kkt_thresholds(
    rows: Array,
    a: Array,
    f: Array,
    lower: Array,
    upper: Array,
    positive: Array,
    negative: Array,
    ridge: Array,
    balanced: bool,
    up: Array,
    down: Array,
) -> tuple[float, float, float]:
    """Fill in `up` and `down` for these rows. Returns their extremes, and the free rows' intercept."""
    total, free, highest, lowest = 0.0, 0, -np.inf, np.inf
    for k, i in enumerate(rows):
        value = positive[i] - f[i] - ridge[i] * a[i]
        up[k], down[k] = _thresholds(a[i], value, negative[i] - positive[i], lower[i], upper[i])
        highest, lowest = max(highest, up[k]), min(lowest, down[k])
        if up[k] == down[k] and a[i] != 0:
            total, free = total + up[k], free + 1
    if not balanced:
        return max(highest, 0.0), min(lowest, 0.0), 0.0
    middle = lowest if highest == -np.inf else highest if lowest == np.inf else 0.5 * (highest + lowest)
    return highest, lowest, total / free if free else middle


@compiled
def active_gap(
    rows: Array,
    a: Array,
    f: Array,
    lower: Array,
    upper: Array,
    positive: Array,
    negative: Array,
    ridge: Array,
    intercept: float,
) -> float:
    """The gap over alpha: what each row would gain by its best coefficient, if the scores stood still.

    It is at least 0, but for rounding, if `a` is within its bounds.
    """
    total = 0.0
    for i in rows:
        above, below = positive[i] - f[i] - intercept, negative[i] - f[i] - intercept
        rate = max(above, min(below, 0.0))
        best = min(max(rate / (ridge[i] + 1e-300), lower[i]), upper[i])
        own = above if a[i] > 0 else below
        total += best * (rate - 0.5 * ridge[i] * best) - a[i] * (own - 0.5 * ridge[i] * a[i])
    return total


@compiled
def minimise_block(
    gram: Array,
    up: Array,
    down: Array,
    a: Array,
    lower: Array,
    upper: Array,
    gaps: Array,
    violation: float,
    tolerance: float,
    most_steps: int,
) -> bool:
    """Move pairs of coefficients in opposite directions. Returns whether the violation is within tolerance.

    `gram` includes the ridge terms, and sets the precision. `up`, `down` and `gaps` come in units of the
    violation, so that keys stay within float32's range.
    """
    real, size = gram.dtype.type, len(a)
    diagonal, largest, i = np.empty(size, real), real(1e-30), 0
    for k in range(size):
        diagonal[k], largest = gram[k, k], max(largest, abs(gram[k, k]))
        i = k if up[k] > up[i] else i
    flattest = real(4 * np.finfo(gram.dtype).eps)
    least = real(1e-8) * flattest * largest
    for _ in range(most_steps):
        # The partner that gives the largest fall, by the second-order rule of Fan, Chen and Lin (2005).
        row, top, own = gram[i], up[i], diagonal[i]
        best = widest = np.int32(-(2**31))
        for k in range(size):
            excess, both = max(top - down[k], real(0)), own + diagonal[k]
            curvature = max(both - real(2) * row[k], flattest * both + least)
            best = max(best, _key(excess * excess * largest / curvature, k))
            widest = max(widest, _key(excess, k))
        if not top - down[widest & _INDEX] > tolerance / violation:
            return True
        j = int(best & _INDEX if top > down[best & _INDEX] else widest & _INDEX)

        both = own + diagonal[j]
        move = violation * (top - down[j]) / max(both - 2 * row[j], flattest * abs(both) + least)
        ceiling, floor = upper[i] if a[i] >= 0 else 0.0, lower[j] if a[j] <= 0 else 0.0
        room_i, room_j = ceiling - a[i], a[j] - floor
        move = min(move, room_i, room_j)
        step, other = real(move / violation), gram[j]
        value_i = top - step * (row[i] - other[i]) - (gaps[i] if a[i] < 0 else 0.0)
        value_j = down[j] - step * (row[j] - other[j]) - (gaps[j] if a[j] <= 0 else 0.0)
        a[i] = ceiling if move >= room_i * (1 - 1e-14) else a[i] + move
        a[j] = floor if move >= room_j * (1 - 1e-14) else a[j] - move

        up[i] = up[j] = -np.inf
        best = np.int32(-(2**31))
        for k in range(size):
            change = step * (row[k] - other[k])
            up[k] -= change
            down[k] -= change
            best = max(best, _key(up[k] - top, k))
        up[i], down[i] = _thresholds(a[i], value_i, gaps[i], lower[i], upper[i])
        up[j], down[j] = _thresholds(a[j], value_j, gaps[j], lower[j], upper[j])
        i = i if up[i] > up[j] else j
        i = i if up[i] > up[best & _INDEX] else int(best & _INDEX)
    return False


@compiled
def cross_face(inverse: Array, step: Array, a: Array, lower: Array, upper: Array) -> None:
    """Take a Newton step. A coefficient that meets its bound stays, and the others' step is solved again.

    That takes one step of Gaussian elimination in `inverse`, which is overwritten.
    """
    size = len(a)
    order = np.empty(size, np.intp)
    for turn in range(size):
        share, blocking = 1.0, -1
        for k in range(size):
            room = (upper[k] if step[k] > 0 else lower[k]) - a[k]
            if abs(room) < share * abs(step[k]):
                share, blocking = room / step[k], k
        for k in range(size):
            a[k] = min(max(a[k] + share * step[k], lower[k]), upper[k])
        if blocking < 0:
            return
        a[blocking] = upper[blocking] if step[blocking] > 0 else lower[blocking]
        order[turn] = blocking
        column, unreduced = inverse[blocking], inverse[blocking, blocking]
        for earlier in order[:turn]:
            row, weight = inverse[earlier], inverse[earlier, blocking] / inverse[earlier, earlier]
            for k in range(size):
                column[k] -= weight * row[k]
        if not column[blocking] > 1e-9 * unreduced:
            return
        push = step[blocking] / column[blocking]
        for k in range(size):
            step[k] = (1 - share) * (step[k] - push * column[k])
        for held in order[: turn + 1]:
            step[held] = 0.0


@compiled
def _mark_largest(values: Array, count: int, ceiling: float, marks: Array) -> int:
    """Mark at most `count` of the largest positive values, by bisection. Returns how many."""
    low, high, above = 0.0, ceiling, 0  # `above` values exceed `high`
    for turn in range(_BISECTIONS):
        middle, found = 0.5 * (low + high) if turn else 0.0, 0
        for k in range(len(values)):
            found += values[k] > middle
        if found > count:
            low = middle
        else:
            high, above = middle, found
        if high == 0 or above == count:
            break
    spare = count - above
    for k in range(len(values)):
        if values[k] > high or (values[k] > low and spare > 0):
            marks[k], spare, above = True, spare - (values[k] <= high), above + (values[k] <= high)
    return above


@compiled
def choose(
    rows: Array, up: Array, down: Array, highest: float, lowest: float, recent: Array, size: int
) -> Array:
    """A mask of `rows`: the least settled half of the `recent` ones, and the worst violators on each side."""
    violation, middle = highest - lowest, 0.5 * (highest + lowest)
    marks, priority = np.zeros(len(rows), np.bool_), np.empty(len(rows))
    for k, i in enumerate(rows):
        unsettled = max(up[k] - middle, middle - down[k]) + violation * (1 + (up[k] == down[k]))
        priority[k] = unsettled if recent[i] else 0.0
    room = size - _mark_largest(priority, size // 2, 3 * violation, marks)
    for k in range(len(rows)):
        priority[k] = 0.0 if marks[k] else up[k] - lowest
    room -= _mark_largest(priority, room // 2, violation, marks)
    for k in range(len(rows)):
        priority[k] = 0.0 if marks[k] else highest - down[k]
    _mark_largest(priority, room, violation, marks)
    return marks


@compiled
def gain(
    rows: Array, old: Array, scores: Array, a: Array, f: Array, positive: Array, negative: Array, ridge: Array
) -> float:
    """The rise of the dual objective, over alpha, since these rows had the `old` values and `scores`."""
    total = 0.0
    for k, i in enumerate(rows):
        total += a[i] * (positive[i] if a[i] > 0 else negative[i]) - old[k] * (
            positive[i] if old[k] > 0 else negative[i]
        )
        total -= 0.5 * (a[i] - old[k]) * (f[i] + scores[k] + ridge[i] * (a[i] + old[k]))
    return total
