"""The perceptron's rule, on rows of features and on rows of a Gram matrix. See `epochs.UpdateSums`."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import compiled, inlined
from thalweg.matrices.row_loops import Stored, add, dot, entry, span

_LONG = 128  # entries of a dense row from which reading four rows at once is faster


@inlined
def _lead_and_rival(scores: Array, code: int) -> tuple[float, int]:
    """By how much a row's own class leads, and the first of its best rivals. Two classes share one score."""
    if len(scores) == 1:
        return (2 * code - 1) * scores[0], 1 - code
    rival = 1 if code == 0 else 0
    for other in range(rival + 1, len(scores)):
        if other != code and scores[other] > scores[rival]:
            rival = other
    return scores[code] - scores[rival], rival


@inlined
def _move(outputs: int, side: int, code: int, rival: int) -> tuple[int, int]:
    """The output that changes, and its sign. Side 0 is the row's class, and side 1 the rival."""
    if outputs == 1:
        return 0, 2 * code - 1
    return (code, 1) if side == 0 else (rival, -1)


@inlined
def _four_dots(rows: Stored, places: Array, turn: int, w: Array, out: Array) -> None:
    """Of the next four dense rows. One core draws more from memory along four streams than along one."""
    last = len(places) - 1
    start, stop = span(rows, places[turn])
    second = span(rows, places[min(turn + 1, last)])[0]
    third = span(rows, places[min(turn + 2, last)])[0]
    fourth = span(rows, places[min(turn + 3, last)])[0]
    p = q = r = s = 0.0
    for j in range(stop - start):
        p += w[j] * entry(rows, start, start + j)[1]
        q += w[j] * entry(rows, second, second + j)[1]
        r += w[j] * entry(rows, third, third + j)[1]
        s += w[j] * entry(rows, fourth, fourth + j)[1]
    out[0], out[1], out[2], out[3] = p, q, r, s


@compiled
def over_features(
    rows: Stored,
    places: Array,
    which: Array,
    codes: Array,
    weights: Array,
    margin: float,
    bias: float,
    seen: int,
    w: Array,
    b: Array,
    a: Array,
) -> int:
    """The number of mistakes, or −1 if a score is not finite. `a` may be empty."""
    outputs, mistakes = w.shape[1], 0
    scores, ahead, used = np.empty(outputs), np.empty(4), 4
    by_fours = len(rows) == 2 and outputs == 1 and w.shape[2] >= _LONG
    for turn in range(len(places)):
        place, i, total = places[turn], which[turn], 0.0
        if by_fours:
            if used == 4:
                _four_dots(rows, places, turn, w[0, 0], ahead)
                used = 0
            scores[0] = total = ahead[used] + b[0, 0]
            used += 1
        else:
            for c in range(outputs):
                scores[c] = dot(rows, places, turn, w[0, c]) + b[0, c]
                total += scores[c]
        if not np.isfinite(total):
            return -1
        lead, rival = _lead_and_rival(scores, codes[i])
        if lead <= margin:
            mistakes, used = mistakes + 1, 4  # the scores ahead are out of date
            for side in range(min(outputs, 2)):
                c, sign = _move(outputs, side, codes[i], rival)
                step = sign * weights[i]
                for layer in range(len(w)):
                    add(rows, place, step, w[layer, c])
                    b[layer, c] += bias * step
                    if a.size:
                        a[layer, c, i] += step
                    step *= seen + turn
    return mistakes


@compiled
def over_gram(
    gram: Array,
    slots: Array,
    order: Array,
    codes: Array,
    weights: Array,
    margin: float,
    bias: float,
    seen: int,
    scores: Array,
    b: Array,
    a: Array,
    erred: Array,
) -> int:
    """Keep all rows' `scores` (less the intercept) up to date, and mark the turns with a mistake in `erred`.

    Row i's kernel values are `gram[slots[i]]`. It returns the number of turns taken, and stops short before
    a mistake whose slot is −1.
    """
    outputs = len(scores)
    own = np.empty(outputs)
    for turn, i in enumerate(order):
        for c in range(outputs):
            own[c] = scores[c, i] + b[0, c]
        lead, rival = _lead_and_rival(own, codes[i])
        if lead <= margin:
            if slots[i] < 0:
                return turn
            erred[turn], values = True, gram[slots[i]]
            for side in range(min(outputs, 2)):
                c, sign = _move(outputs, side, codes[i], rival)
                step, changed = sign * weights[i], scores[c]
                for j in range(len(values)):
                    changed[j] += step * values[j]
                for layer in range(len(a)):
                    b[layer, c] += bias * step
                    a[layer, c, i] += step
                    step *= seen + turn
    return len(order)
