"""Sweeps of block coordinate descent on a quadratic plus Σ level ‖x_g‖, for each form of its Hessian.

Block g holds the coordinates from `edges[g]` to `edges[g + 1]`. The eigenvectors of its Hessian are the rows
of a square that starts at `vectors[corners[g]]`. `gradient` is the quadratic's at `origin`. A sweep updates
`move`, the distance from there, and `image`, which is what `block_hessians.py` says it is.
"""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import compiled, inlined
from thalweg.matrices.sparse_loops import add, dot

_MOST_ROOT_STEPS = 50


@inlined
def _dense_dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inlined
def _dense_add(a: Array, factor: float, total: Array) -> None:
    for i in range(len(a)):
        total[i] += factor * a[i]


@inlined
def _radius(pull: Array, values: Array, level: float) -> float:
    """The norm r of a block's minimiser: the root of Σ (pull / (values·r + level))² = 1, or else 0.

    That sum to the power −½ is concave and nearly linear in r, so Newton's method climbs to it from below.
    """
    radius = 0.0
    for _ in range(_MOST_ROOT_STEPS):
        total, slope = 0.0, 0.0
        for k in range(len(pull)):
            inverse = 1 / (values[k] * radius + level)
            term = (pull[k] * inverse) ** 2
            total += term
            slope += term * inverse * values[k]
        if total <= 1:
            break
        step = total * (np.sqrt(total) - 1) / slope
        radius += step
        if step <= 1e-8 * radius:  # so the next would be below rounding
            break
    return radius


@compiled
def _minimise_block(g: int, blocks: tuple, levels: Array, origin: Array, move: Array, work: Array) -> None:
    """Move block g to its exact minimiser. `work[0]` brings its gradient, and takes back its change."""
    edges, corners, values, vectors = blocks
    first, size = edges[g], edges[g + 1] - edges[g]
    slope, x, turned_slope, turned_x, pull = work[0], work[1], work[2], work[3], work[4]
    for k in range(size):
        x[k] = origin[first + k] + move[first + k]
    for k in range(size):
        vector = vectors[corners[g] + k * size : corners[g] + (k + 1) * size]
        turned_slope[k], turned_x[k] = _dense_dot(vector, slope), _dense_dot(vector, x)
        pull[k] = values[first + k] * turned_x[k] - turned_slope[k]
    radius = _radius(pull[:size], values[first : first + size], levels[g])

    change = slope
    if radius == 0:
        for k in range(size):
            change[k], move[first + k] = -x[k], -origin[first + k]
        return
    ridge = levels[g] / radius
    change[:size] = 0.0
    for k in range(size):
        vector = vectors[corners[g] + k * size : corners[g] + (k + 1) * size]
        _dense_add(vector, -(turned_slope[k] + ridge * turned_x[k]) / (values[first + k] + ridge), change)
    for k in range(size):
        move[first + k] += change[k]


@compiled
def sweep_dense(
    matrix: Array,
    is_root: bool,
    chosen: Array,
    blocks: tuple,
    levels: Array,
    origin: Array,
    gradient: Array,
    move: Array,
    image: Array,
    work: Array,
) -> None:
    """The Hessian is `matrix`, or `matrix @ matrix.T` if that `is_root`."""
    edges = blocks[0]
    for g in chosen:
        for j in range(edges[g], edges[g + 1]):
            work[0, j - edges[g]] = gradient[j] + (_dense_dot(matrix[j], image) if is_root else image[j])
        _minimise_block(g, blocks, levels, origin, move, work)
        for j in range(edges[g], edges[g + 1]):
            if work[0, j - edges[g]] != 0:
                _dense_add(matrix[j], work[0, j - edges[g]], image)


@compiled
def sweep_sparse(
    root: tuple,
    offsets: Array,
    chosen: Array,
    blocks: tuple,
    levels: Array,
    origin: Array,
    gradient: Array,
    move: Array,
    image: Array,
    work: Array,
) -> None:
    """The Hessian is root rootᵀ − offsets offsetsᵀ. The last entry of `image` is offsets·move."""
    values, indices, starts, stops = root
    edges = blocks[0]
    for g in chosen:
        for j in range(edges[g], edges[g + 1]):
            product = dot(values, indices, starts[j], stops[j], image) - offsets[j] * image[-1]
            work[0, j - edges[g]] = gradient[j] + product
        _minimise_block(g, blocks, levels, origin, move, work)
        for j in range(edges[g], edges[g + 1]):
            change = work[0, j - edges[g]]
            if change != 0:
                add(values, indices, starts[j], stops[j], change, image)
                image[-1] += change * offsets[j]


@compiled
def sparse_grams(root: tuple, members: Array, length: int) -> Array:
    """The Gram matrix of each list of rows in `members`. The sparse rows have this length."""
    values, indices, starts, stops = root
    count, size = members.shape
    grams, scattered = np.empty((count, size, size)), np.zeros(length)
    for g in range(count):
        for a in range(size):
            j = members[g, a]
            add(values, indices, starts[j], stops[j], 1.0, scattered)
            for b in range(size):
                k = members[g, b]
                if (stops[k] - starts[k], b) <= (stops[j] - starts[j], a):  # read the shorter of a pair
                    grams[g, a, b] = grams[g, b, a] = dot(values, indices, starts[k], stops[k], scattered)
            for entry in range(starts[j], stops[j]):
                scattered[indices[entry]] = 0.0
    return grams


@compiled
def copy_scaled(source: tuple, factors: Array, values: Array, indices: Array) -> None:
    """Write these sparse rows one after another, each entry times the factor of its column."""
    old_values, old_indices, starts, stops = source
    place = 0
    for j in range(len(starts)):
        for k in range(starts[j], stops[j]):
            values[place], indices[place] = old_values[k] * factors[old_indices[k]], old_indices[k]
            place += 1
