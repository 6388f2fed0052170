"""Compiled tiles of vector kernels.

`Rows` are sparse: (values, columns, ends). A `Link` is (own, theirs, noise, degree). From the product p of
rows i and j it makes e = p − own[i] − theirs[j], and then e^degree; or for degree 0, 2^e, where e above
noise[i] counts as 0. Both describe whole tables, from which `first` and `second` choose a tile's two sides.
"""

from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import compiled, inlined, prefetch
from thalweg.kernels import lane_loops as lanes

Rows = tuple[Array, Array, Array]
Link = tuple[Array, Array, Array, int]

AHEAD = 3  # rows by which fetching runs ahead of writing down a tile
CACHE_LINES = lanes.BYTES // 64
POPULAR = 32  # a column that more than one row in so many uses is faster to multiply in dense form
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # multiplying by 2⁶⁴ over the golden ratio scatters any pattern
ONE = np.uint64(1)


@inlined
def linked(sums: Any, own: float, theirs: Any, noise: float, degree: int) -> Any:
    base = lanes.subtract(sums, lanes.add(lanes.spread(own), theirs))
    if degree == 0:
        return lanes.exp2(lanes.zero_above(base, lanes.spread(noise)))
    power = base
    for _ in range(degree - 1):
        power = lanes.multiply(power, base)
    return power


@inlined
def count_entries(ends: Array, index: Array) -> int:
    entries: Any = 0
    for row in index:
        entries += np.int64(ends[row + 1] - ends[row])
    return entries


@inlined
def gathered(values: Array, index: Array) -> Array:
    """`values[index]`, with room for the last lanes."""
    copy = np.zeros(len(index) + lanes.BYTES, values.dtype)
    for k in range(len(index)):
        copy[k] = values[np.uint64(index[k])]
    return copy


@compiled
def sweep(
    rows: Rows,
    first: Array,
    their_rows: Rows,
    second: Array,
    width: int,
    manhattan: bool,
    link: Link,
    flat: Array,
    right: Array,
    left: Array,
    forward: Array,
    backward: Array,
) -> None:
    """Fill a flat tile; or if that is empty, `forward` += tile @ right and `backward` = tile.T @ left.

    Rows of the second side are laid across the lanes of a dense panel. Each non-zero of a row of the first
    then costs one multiplication for all lanes.
    """
    (values, columns, ends), (their_values, their_columns, their_ends) = rows, their_rows
    own, theirs, noise, degree = (
        gathered(link[0], first),
        gathered(link[1], second),
        gathered(link[2], first),
        link[3],
    )
    starts, stops = gathered(ends, first), gathered(ends[1:], first)
    height, length, step = len(first), len(second), lanes.count(values)
    panel, factors = np.zeros(width * step, values.dtype), np.zeros(step, values.dtype)
    mirrored, zero = np.zeros(step, values.dtype), lanes.load(factors, 0)
    for j in range(0, length, step):
        count = min(step, length - j)
        for lane in range(count):
            for k in range(their_ends[second[j + lane]], their_ends[second[j + lane] + 1]):
                panel[np.uint64(their_columns[k] * step + lane)] = their_values[k]
        for lane in range(step if len(right) else 0):
            factors[lane] = right[j + lane] if lane < count else 0.0
        lanes.store(mirrored, 0, zero, step)
        for i in range(height):
            sums = lanes.products(values, columns, starts[i], stops[i], panel, manhattan)
            kernel = linked(sums, own[i], lanes.load(theirs, j), noise[i], degree)
            if len(flat):
                for ahead in range(0, step, step // CACHE_LINES):
                    prefetch(flat, (i + AHEAD) * length + j + ahead)
                lanes.store(flat, i * length + j, kernel, count)
                continue
            forward[i] += lanes.total(lanes.multiply(kernel, lanes.load(factors, 0)))
            if len(left):
                terms = lanes.multiply(lanes.spread(values.dtype.type(left[i])), kernel)
                lanes.store(mirrored, 0, lanes.add(lanes.load(mirrored, 0), terms), step)
        if len(left):
            lanes.store(backward, j, lanes.load(mirrored, 0), count)
        for lane in range(count):
            for k in range(their_ends[second[j + lane]], their_ends[second[j + lane] + 1]):
                panel[np.uint64(their_columns[k] * step + lane)] = 0.0


@compiled
def finish(flat: Array, first: Array, second: Array, link: Link) -> None:
    """Turn a flat tile of products into kernel values."""
    own, theirs, noise, degree = link[0], gathered(link[1], second), link[2], link[3]
    length, step = len(second), lanes.count(flat)
    spare = np.zeros(step, flat.dtype)
    for i, row in enumerate(first):
        for j in range(0, length, step):
            start = i * length + j
            if start + step <= len(flat):
                sums = lanes.load(flat, start)
            else:
                for k in range(len(flat) - start):
                    spare[k] = flat[start + k]
                sums = lanes.load(spare, 0)
            lanes.store(
                flat, start, linked(sums, own[row], lanes.load(theirs, j), noise[row], degree), length - j
            )


@compiled
def numbered_columns(rows: Rows, index: Array) -> tuple[Array, Array, Array]:
    """Number the columns that these rows use from 1, in time and memory that do not grow with the width.

    Returns a hash table of (column, number), each entry's number, and how often each number occurs.
    """
    _, columns, ends = rows
    entries, size = count_entries(ends, index), 2
    while size < 2 * entries:
        size *= 2
    table, mask = np.zeros((size, 2), np.uint32), np.uint64(size - 1)
    numbers, counts = np.empty(entries, np.uint32), np.zeros(entries + 1, np.uint32)
    entry = used = 0
    for row in index:
        for k in range(ends[row], ends[row + 1]):
            place = first_place(columns[k], mask)
            while (table[place, 1] != 0) & (table[place, 0] != columns[k]):
                place = (place + ONE) & mask
            used += table[place, 1] == 0
            numbers[entry] = number = table[place, 1] if table[place, 1] else np.uint32(used)
            table[place, 0], table[place, 1] = columns[k], number
            counts[number] += 1
            entry += 1
    return table, numbers, counts[: used + 1]


@inlined
def first_place(column: Any, mask: Any) -> Any:
    return (np.uint64(column) * GOLDEN >> np.uint64(32)) & mask


@compiled
def by_columns(rows: Rows, index: Array, numbers: Array, counts: Array) -> tuple[Array, ...]:
    """The rows, transposed. A popular column is a line of a panel; any other, a list of (owner, amount)."""
    values, _, ends = rows
    step = lanes.count(values)
    lines, heads = np.zeros(len(counts), np.uint32), np.zeros(len(counts) + 1, np.uint32)
    popular = listed = 0
    for number, count in enumerate(counts):
        if count * POPULAR > max(len(index), step):
            lines[number] = popular = popular + 1
        else:
            listed += count
        heads[number] = listed
    heads[-1] = listed
    panels = np.zeros((-(-len(index) // step), popular + 1, step), values.dtype)
    owners, amounts = np.empty(listed, np.uint32), np.empty(listed, values.dtype)
    entry = 0
    for j, row in enumerate(index):
        for k in range(ends[row], ends[row + 1]):
            number = numbers[entry]
            entry += 1
            if lines[number]:
                panels[j // step, lines[number], j % step] = values[k]
            else:
                heads[number] -= 1
                owners[heads[number]], amounts[heads[number]] = j, values[k]
    return lines, panels, heads, owners, amounts


@compiled
def inverted_products(
    rows: Rows, first: Array, their_rows: Rows, second: Array, manhattan: bool, tile: Array
) -> None:
    """Fill the tile with the products of wide sparse rows."""
    values, columns, ends = rows
    table, numbers, counts = numbered_columns(their_rows, second)
    lines, panels, heads, owners, amounts = by_columns(their_rows, second, numbers, counts)
    length, step, mask = tile.shape[1], lanes.count(values), np.uint64(len(table) - 1)
    room = count_entries(ends, first) + 1
    dense_lines, rare_numbers = np.empty(room, np.uint32), np.empty(room, np.uint32)
    dense_values, rare_values = np.empty(room, values.dtype), np.empty(room, values.dtype)
    dense_ends, rare_ends = np.zeros(len(first) + 1, np.uint64), np.zeros(len(first) + 1, np.uint64)
    dense = rare = np.uint64(0)
    for i, row in enumerate(first):
        for k in range(ends[row], ends[row + 1]):
            place = first_place(columns[k], mask)
            while (table[place, 1] != 0) & (table[place, 0] != columns[k]):
                place = (place + ONE) & mask
            number = table[place, 1]
            dense_lines[dense], dense_values[dense] = lines[number], values[k]
            rare_numbers[rare], rare_values[rare] = number, values[k]
            dense += np.uint64(lines[number] != 0)
            rare += np.uint64((lines[number] == 0) & (number != 0))
        dense_ends[i + 1], rare_ends[i + 1] = dense, rare
    for j in range(0, length, step):
        panel = panels[j // step]
        for i in range(len(first)):
            sums = lanes.products(
                dense_values, dense_lines, dense_ends[i], dense_ends[i + 1], panel, manhattan
            )
            lanes.store(tile, i * length + j, sums, length - j)
    for i in range(len(first)):
        for k in range(rare_ends[i], rare_ends[i + 1]):
            value = rare_values[k]
            for entry in range(heads[rare_numbers[k]], heads[rare_numbers[k] + ONE]):
                tile[i, owners[entry]] += min(value, amounts[entry]) if manhattan else value * amounts[entry]
