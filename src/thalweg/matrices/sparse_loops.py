"""Compiled loops over sparse rows. Indices are unsigned, which spares Numba its check for negative ones."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.intrinsics import trailing_zeros
from thalweg._runtime.jit import compiled, inlined

ONE = np.uint64(1)
WORD = np.uint64(64)
STRIP = 256  # rows of a column-major array that are packed together, so that they stay in cache


@inlined
def dot(values: Array, indices: Array, start: int, stop: int, w: Array) -> float:
    total = 0.0
    for k in range(start, stop):
        total += values[k] * w[indices[k]]
    return total


@inlined
def add(values: Array, indices: Array, start: int, stop: int, factor: float, w: Array) -> None:
    for k in range(start, stop):
        w[indices[k]] += factor * values[k]


@compiled
def times_vector(values: Array, indices: Array, starts: Array, stops: Array, w: Array) -> Array:
    out = np.empty(len(starts))
    for i in range(len(starts)):
        out[i] = dot(values, indices, starts[i], stops[i], w)
    return out


@compiled
def times_matrix(values: Array, indices: Array, starts: Array, stops: Array, w: Array) -> Array:
    outputs = w.shape[1]
    out = np.empty((outputs, len(starts)))
    row = np.zeros(outputs)
    for i in range(len(starts)):
        for k in range(starts[i], stops[i]):
            value, j = values[k], indices[k]
            for c in range(outputs):
                row[c] += value * w[j, c]
        for c in range(outputs):
            out[c, i] = row[c]
            row[c] = 0.0
    return out


@compiled
def add_rows(values: Array, indices: Array, starts: Array, stops: Array, r: Array, out: Array) -> None:
    for i in range(len(starts)):
        if r[i] != 0.0:
            add(values, indices, starts[i], stops[i], r[i], out)


@compiled
def add_rows_to_outputs(
    values: Array, indices: Array, starts: Array, stops: Array, r: Array, out: Array
) -> None:
    for i in range(len(starts)):
        for k in range(starts[i], stops[i]):
            value, j = values[k], indices[k]
            for c in range(r.shape[1]):
                out[j, c] += value * r[i, c]


@compiled
def add_gram_product(
    values: Array,
    indices: Array,
    starts: Array,
    stops: Array,
    weights: Array,
    w: Array,
    shift: float,
    out: Array,
) -> float:
    """Both products while the row is in cache. Rows of weight 0 are never read."""
    total = 0.0
    for i in range(len(starts)):
        if weights[i] != 0.0:
            r = weights[i] * (dot(values, indices, starts[i], stops[i], w) + shift)
            add(values, indices, starts[i], stops[i], r, out)
            total += r
    return total


@compiled
def add_moments(values: Array, indices: Array, starts: Array, stops: Array, r: Array, out: Array) -> None:
    for i in range(len(starts)):
        for c in range(r.shape[1]):
            weight = r[i, c]
            for k in range(starts[i], stops[i]):
                value, j = values[k], indices[k]
                out[j, c, 0] += weight * value
                out[j, c, 1] += weight * value * value


@compiled
def add_pairs(
    values: Array, indices: Array, starts: Array, stops: Array, weights: Array, half: Array
) -> None:
    """Add each pair of a row's entries, a last 1 among them, to one side of `half` or the other."""
    last = len(half) - 1
    for i in range(len(starts)):
        if weights[i] != 0.0:
            half[last, last] += weights[i]
            for k in range(starts[i], stops[i]):
                factor, j = weights[i] * values[k], indices[k]
                half[last, j] += factor
                for other in range(k, stops[i]):
                    half[j, indices[other]] += factor * values[other]


@compiled
def row_squares(values: Array, indices: Array, starts: Array, stops: Array) -> Array:
    out = np.empty(len(starts))
    for i in range(len(starts)):
        total = 0.0
        for k in range(starts[i], stops[i]):
            total += np.float64(values[k]) * values[k]
        out[i] = total
    return out


@compiled
def scatter(values: Array, indices: Array, starts: Array, stops: Array, out: Array) -> None:
    for i in range(len(starts)):
        for k in range(starts[i], stops[i]):
            out[i, indices[k]] = values[k]


@compiled
def compact(
    values: Array, indices: Array, starts: Array, stops: Array, new_values: Array, new_indices: Array
) -> None:
    end = np.uint64(0)
    for i in range(len(starts)):
        for k in range(starts[i], stops[i]):
            new_values[end], new_indices[end] = values[k], indices[k]
            end += ONE


@compiled
def count_columns(values: Array, indices: Array, starts: Array, stops: Array, n_features: int) -> Array:
    counts = np.zeros(n_features, np.uint64)
    for i in range(len(starts)):
        for k in range(starts[i], stops[i]):
            counts[indices[k]] += ONE
    return counts


@compiled
def distribute(
    values: Array,
    indices: Array,
    starts: Array,
    stops: Array,
    top: int,
    places: Array,
    new_values: Array,
    new_indices: Array,
) -> None:
    for i in range(len(starts)):
        for k in range(starts[i], stops[i]):
            place = places[indices[k]]
            new_values[place], new_indices[place] = values[k], top + i
            places[indices[k]] = place + ONE


@compiled
def repeats_columns(values: Array, indices: Array, starts: Array, stops: Array, n_features: int) -> bool:
    seen = np.zeros(n_features // 64 + 1, np.uint64)
    for i in range(len(starts)):
        unsorted = 0
        for k in range(starts[i] + ONE, stops[i]):
            unsorted += indices[k] <= indices[k - ONE]
        if unsorted:
            for k in range(starts[i], stops[i]):
                word, bit = indices[k] // WORD, ONE << (indices[k] % WORD)
                if seen[word] & bit:
                    return True
                seen[word] |= bit
            for k in range(starts[i], stops[i]):
                seen[indices[k] // WORD] = 0
    return False


@compiled
def count_placed(values: Array, indices: Array, starts: Array, stops: Array, places: Array) -> int:
    count = 0
    for i in range(len(starts)):
        for k in range(starts[i], stops[i]):
            count += places[indices[k]] >= 0
    return count


@compiled
def pick_columns(
    values: Array,
    indices: Array,
    starts: Array,
    stops: Array,
    places: Array,
    new_values: Array,
    new_indices: Array,
    new_starts: Array,
    new_stops: Array,
    begin: int,
    limit: int,
) -> bool:
    end = np.uint64(begin)
    for i in range(len(starts)):
        new_starts[i] = end
        for k in range(starts[i], stops[i]):
            place = places[indices[k]]
            new_values[end], new_indices[end] = values[k], place  # overwritten unless kept: no branch
            end += np.uint64(place >= 0)
        new_stops[i] = end
    return True


@inlined
def _emit(
    X: Array, row: int, first: int, mask: int, values: Array, indices: Array, end: np.uint64
) -> np.uint64:
    """Append the entries of a row whose bits are set in `mask`, counting from column `first`."""
    while mask:
        j = np.uint64(first) + np.uint64(trailing_zeros(mask))
        values[end], indices[end] = X[np.uint64(row), j], j
        end += ONE
        mask &= mask - ONE  # type: ignore[assignment]
    return end


@compiled
def pack_rows(
    X: Array, top: int, values: Array, indices: Array, starts: Array, stops: Array, begin: int, limit: int
) -> bool:
    """Find a row's non-zeros as bit masks, which vectorises where a branch per entry would not."""
    n_features, end = X.shape[1], np.uint64(begin)
    for i in range(len(starts)):
        if end + n_features > limit:
            return False
        starts[i] = end
        for first in range(0, n_features, 64):
            mask = np.uint64(0)
            for bit in range(np.uint64(min(64, n_features - first))):
                mask |= np.uint64(X[np.uint64(top + i), np.uint64(first) + bit] != 0) << bit
            end = _emit(X, top + i, first, mask, values, indices, end)
        stops[i] = end
    return True


@compiled
def pack_columns(
    X: Array, top: int, values: Array, indices: Array, starts: Array, stops: Array, begin: int, limit: int
) -> bool:
    """`pack_rows` for a column-major array, as data frames give."""
    n_features, end = X.shape[1], np.uint64(begin)
    masks = np.zeros((n_features // 64 + 1, STRIP), np.uint64)
    for strip in range(0, len(starts), STRIP):
        n_samples = min(STRIP, len(starts) - strip)
        for j in range(n_features):
            word, bit = j // 64, np.uint64(j % 64)
            for i in range(np.uint64(n_samples)):
                masks[word, i] |= np.uint64(X[np.uint64(top + strip) + i, j] != 0) << bit
        for i in range(n_samples):
            if end + n_features > limit:
                return False
            starts[strip + i] = end
            for word in range(len(masks)):
                end = _emit(X, top + strip + i, 64 * word, masks[word, i], values, indices, end)
                masks[word, i] = 0
            stops[strip + i] = end
    return True
