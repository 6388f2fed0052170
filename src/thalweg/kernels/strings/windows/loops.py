"""Compiled loops over encoded strings. Unsigned indices spare Numba its check for negative ones.

None returns a tuple of arrays: Ctrl-C would then surface as a `SystemError`.
"""

from typing import Any

import numpy as np

from thalweg._runtime import intrinsics as simd
from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import compiled, inlined

U = np.uint64
STRIP = 1024  # windows that are compared together; they stay in the first-level cache
GROUP = 64  # of those, in one step
GOLDEN = U(0x9E3779B97F4A7C15)  # odd, and spreads neighbouring keys over the high bits


@inlined
def _foreign_value(window: Array, strip: Array, j: int, foreign: int, values: Array) -> float:
    distance = first = second = both = 0
    for place in range(len(window)):
        a, b = window[place], strip[place, j]
        both += a == foreign and b == foreign
        first += a == foreign and b != foreign
        second += a != foreign and b == foreign
        distance += a != foreign and b != foreign and a != b
    return values[distance, first, second, both]


@inlined
def _near_windows(strip: Array, at: int, window: Array, least: int, matches: Array) -> Any:
    """Count the `matches` of `window` with a group of the strip's columns; set a bit where `least` is met."""
    counts = simd.zeros(matches, GROUP)
    for place in range(len(window)):
        equal = simd.load(strip, place * STRIP + at, counts) == window[place]
        counts = counts + simd.widen(equal, matches)
    simd.store(matches, 0, counts)
    return simd.bitmask(counts >= least)


@compiled
def add_near_pairs(
    codes: Array,
    foreign: int,
    length: int,
    values: Array,
    x_places: Array,
    x_owners: Array,
    y_places: Array,
    y_owners: Array,
    out: Array,
) -> None:
    """Add the value of each pair of windows to `out` at their owners. `foreign` is a code, or −1."""
    strip, window = np.empty((length, STRIP), codes.dtype), np.empty(length, codes.dtype)
    matches, least = np.empty(GROUP, np.uint8), length - (len(values) - 1)
    for start in range(0, len(y_places), STRIP):
        count = min(STRIP, len(y_places) - start)
        for j in range(count):
            for place in range(length):
                strip[place, j] = codes[U(y_places[start + j] + place)]
        for i in range(len(x_places)):
            for place in range(length):
                window[place] = codes[U(x_places[i] + place)]
            for at in range(0, count, GROUP):
                near = _near_windows(strip, at, window, least, matches)
                if count - at < GROUP:
                    near &= (U(1) << U(count - at)) - U(1)
                while near:
                    lane = simd.trailing_zeros(near)
                    near &= near - U(1)
                    if foreign < 0:
                        value = values[U(length - matches[lane]), 0, 0, 0]
                    else:
                        value = _foreign_value(window, strip, U(at) + lane, foreign, values)
                    out[x_owners[i], y_owners[U(start + at) + lane]] += value


@compiled
def add_own_pairs(
    codes: Array,
    foreign: int,
    length: int,
    values: Array,
    x_places: Array,
    x_ends: Array,
    y_places: Array,
    y_ends: Array,
    strings: Array,
    out: Array,
) -> None:
    """Add the value of each pair of windows within one of `strings` to that string's entry of `out`."""
    for s in strings:
        x, y = x_places[x_ends[s] : x_ends[s + 1]], y_places[y_ends[s] : y_ends[s + 1]]
        owners = np.zeros(max(len(x), len(y)), np.uint32)
        add_near_pairs(codes, foreign, length, values, x, owners, y, owners, out[s : s + 1].reshape(1, 1))


@inlined
def _agree(codes: Array, a: int, b: int, kept: Array) -> bool:
    differences = 0
    for place in kept:
        differences += codes[U(a + place)] != codes[U(b + place)]
    return differences == 0


@compiled
def count_patterns(
    codes: Array,
    places: Array,
    ends: Array,
    kept: Array,
    size: int,
    most: int,
    exact: bool,
    counts: Array,
    columns: Array,
    starts: Array,
) -> int:
    """Fill CSR arrays that count what each string's windows show at the `kept` places. Returns the width.

    A pattern's key spells it out if that is `exact` in 64 bits. Otherwise equal keys are checked in the text.
    """
    bits = 2
    while 1 << bits < 2 * most:
        bits += 1
    slots, base = np.full(1 << bits, -1, np.int32), U(size) if exact else GOLDEN
    keys, examples, latest = np.empty(most, U), np.empty(most, np.int64), np.empty(most, np.int32)
    wanted = np.empty(STRIP, U)
    width = entries = starts[0] = 0
    for s in range(len(ends) - 1):
        for first in range(ends[s], ends[s + 1], STRIP):
            strip = places[first : min(first + STRIP, ends[s + 1])]
            wanted[: len(strip)] = 0
            for place in kept:
                for i in range(len(strip)):
                    wanted[i] = wanted[i] * base + U(codes[U(strip[i] + place)])
            for i in range(len(strip)):
                slot = wanted[i] * GOLDEN >> U(64 - bits)
                column = slots[slot]
                while column >= 0:
                    if keys[column] == wanted[i] and (
                        exact or _agree(codes, examples[column], strip[i], kept)
                    ):
                        break
                    slot = (slot + U(1)) & U(len(slots) - 1)
                    column = slots[slot]
                if column < 0:
                    column = slots[slot] = width
                    keys[column], examples[column], latest[column] = wanted[i], strip[i], -1
                    width += 1
                if latest[column] < starts[s]:
                    latest[column], columns[entries], counts[entries] = entries, column, 1.0
                    entries += 1
                else:
                    counts[latest[column]] += 1.0
        starts[s + 1] = entries
    return width


@compiled
def add_shared(
    counts: Array,
    patterns: Array,
    ends: Array,
    index_counts: Array,
    index_strings: Array,
    index_ends: Array,
    coefficient: float,
    start: int,
    stop: int,
    lower: bool,
    out: Array,
) -> None:
    """Add products of counts to some rows of `out`. The index lists each pattern's strings in order."""
    for i in range(start, stop):
        row, last = out[i], i if lower else out.shape[1]
        for entry in range(U(ends[i]), U(ends[i + 1])):
            pattern, factor = U(patterns[entry]), coefficient * counts[entry]
            for other in range(U(index_ends[pattern]), U(index_ends[pattern + U(1)])):
                if index_strings[other] > last:
                    break
                row[U(index_strings[other])] += factor * index_counts[other]


@inlined
def _spelt(codes: Array, start: int, length: int, size: int) -> int:
    number = 0
    for place in range(start, start + length):
        number = number * size + codes[U(place)]
    return number


@compiled
def sort_windows(
    codes: Array,
    places: Array,
    owners: Array,
    size: int,
    head: int,
    tail: int,
    ends: Array,
    tails: Array,
    sorted_owners: Array,
) -> None:
    """A stable counting sort by the first `head` letters. `ends`, which bound each head's run, start at 0."""
    for place in places:
        ends[_spelt(codes, place, head, size) + 1] += 1
    for run in range(1, len(ends)):
        ends[run] += ends[run - 1]
    free = ends.copy()
    for i, place in enumerate(places):
        run = _spelt(codes, place, head, size)
        tails[free[run]], sorted_owners[free[run]] = _spelt(codes, place + head, tail, size), owners[i]
        free[run] += 1


@inlined
def _pass_down(layers: Array, target: int, source: int, step: int, size: int, zeros: Any) -> None:
    """Add the sum of `size` entries, `step` apart from `source` on, to each of those from `target` on."""
    total = zeros
    for letter in range(size):
        total = total + simd.load(layers, source + letter * step, zeros)
    for letter in range(size):
        at = target + letter * step
        simd.store(layers, at, simd.load(layers, at, zeros) + total)


@inlined
def _place_wildcards(layers: Array, size: int, tail: int, zeros: Any) -> None:
    """At each place of the tail, each layer spends a wildcard: its sums over that place go a layer down."""
    step, layer = len(zeros), layers.shape[1] * len(zeros)
    for left in range(tail, 0, -1):
        for upper in range(layer, (min(left, len(layers) - 1) + 1) * layer, layer):
            for block in range(upper, upper + layer, step * size):
                for at in range(block, block + step, len(zeros)):
                    _pass_down(layers, at - layer, at, step, size, zeros)
        step *= size


@compiled
def add_by_tables(
    size: int,
    tail: int,
    distances: Array,
    weights: Array,
    start: int,
    stop: int,
    x_ends: Array,
    x_tails: Array,
    x_owners: Array,
    lanes: Array,
    amounts: Array,
    y_ends: Array,
    y_tails: Array,
    y_owners: Array,
    zero_entry: tuple[float, ...],
    layers: Array,
    out: Array,
) -> None:
    """Tabulate the windows x for some heads, and add what the windows y find to their owners' rows.

    `zero_entry` is an entry of the layers, as a tuple, which tells the compiler the number of lanes.
    """
    zeros, entries = simd.from_tuple(zero_entry), layers.reshape(-1)
    for head in range(start, stop):
        if y_ends[head] == y_ends[head + 1] or y_owners[y_ends[head]] >= len(out):
            continue
        for i in range(len(entries)):
            entries[i] = 0
        for other in range(len(distances)):
            for left in range(len(layers)):
                weight = weights[distances[head, other], left]
                if weight:
                    for i in range(U(x_ends[other]), U(x_ends[other + 1])):
                        layers[left, x_tails[i], lanes[x_owners[i]]] += weight * amounts[x_owners[i]]
        if size == 4:  # a constant lets the compiler unroll the steps for DNA
            _place_wildcards(layers, 4, tail, zeros)
        else:
            _place_wildcards(layers, size, tail, zeros)
        for i in range(U(y_ends[head]), U(y_ends[head + 1])):
            if y_owners[i] >= len(out):
                break
            found = simd.widen(simd.load(layers, y_tails[i] * len(zeros), zeros), out)
            row = y_owners[i] * len(zeros)
            simd.store(out, row, simd.load(out, row, zeros) + found)
