"""The two recursions of the subsequence kernel."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import compiled


@compiled
def add_subsequences(
    size: int,
    free: int,
    prefix: Array,
    decay: float,
    codes: Array,
    ends: Array,
    start: int,
    stop: int,
    shorter: Array,
    out: Array,
) -> None:
    """Read `codes[start:stop]`, and add to the features of the words that are `prefix` and `free` letters.

    `shorter` holds the weights of the words' beginnings so far, each decayed up to the present place: those
    of the prefix, then a block for each further length in which the last letter is the highest digit.
    """
    widest, fixed = size ** (free - 1), len(prefix)
    top = fixed
    for length in range(free - 1):
        top += size**length
    string = np.searchsorted(ends, start, side="right") - 1
    for place in range(start, stop):
        while place >= ends[string + 1]:
            string += 1
        if place == ends[string]:
            shorter[: top + widest] = 0.0
        letter, shorter[0] = codes[place], 1.0
        source, target = shorter[top : top + widest], out[string, letter * widest :]
        for i in range(widest):
            target[i] += decay * source[i]
        at, width = top, widest
        for _ in range(free - 1):
            longer, width = shorter[at : at + width], width // size
            at -= width
            source, target = shorter[at : at + width], longer[letter * width :]
            for i in range(width):
                target[i] += source[i]
            for i in range(len(longer)):
                longer[i] *= decay
        for length in range(fixed, 0, -1):
            shorter[length] = decay * (shorter[length] + (letter == prefix[length - 1]) * shorter[length - 1])


@compiled
def align(x: Array, y: Array, decay: float, state: Array, totals: Array) -> None:
    """Continue the alignment of the strings in the columns of y with the next rows of x (or its one column).

    `state[n, j]` weighs the common subsequences of length n + 1 in what was read of x and in y[:j], decayed
    up to both ends. `running` is the part of it that ends with the present letter of x.
    """
    lanes, levels, square = y.shape[1], len(state), decay * decay
    letters, running, ones = np.empty(lanes, x.dtype), np.empty(lanes), np.ones(lanes)
    for i in range(len(x)):
        for lane in range(lanes):
            letters[lane] = x[i, min(lane, x.shape[1] - 1)]
        for level in range(levels, -1, -1):
            running[:] = 0.0
            if level == levels == 0:
                for j in range(len(y)):
                    for lane in range(lanes):
                        running[lane] += ones[lane] if letters[lane] == y[j, lane] else 0.0
            elif level == levels:
                for j in range(len(y)):
                    for lane in range(lanes):
                        before = state[level - 1, j, lane]
                        running[lane] += before if letters[lane] == y[j, lane] else 0.0
            else:
                own = state[level]
                for j in range(len(y)):
                    below = state[level - 1, j] if level else ones
                    for lane in range(lanes):
                        before, so_far = square * below[lane], running[lane]
                        own[j, lane] = decay * own[j, lane] + so_far
                        running[lane] = decay * so_far + (before if letters[lane] == y[j, lane] else 0.0)
            if level == levels:
                for lane in range(lanes):
                    totals[lane] += square * running[lane]
