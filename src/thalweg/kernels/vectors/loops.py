"""Compiled tiles of vector kernels.

`PackedRows` are sparse: (values, columns, ends). A `Formula` is (own, theirs, noise, degree, lowest).
From the product p of rows i and j it makes e = p − own[i] − theirs[j], and then e^degree. For degree 0 it
makes 2^e, where e above noise[i] counts as 0, and e below `lowest` as −∞. Both describe all rows, from which
the indices `first` and `second` choose a tile's two sides.
"""

from typing import Any

import numpy as np

from thalweg._runtime import intrinsics as simd
from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import compiled, inlined

PackedRows = tuple[Array, Array, Array]
Formula = tuple[Array, Array, Array, int, float]

VECTOR_BYTES = 256  # eight AVX2 registers: enough independent sums to hide the latency of a multiplication
CACHE_LINES = VECTOR_BYTES // 64
AHEAD = 3  # rows by which fetching runs ahead of writing down a tile
POPULAR = 32  # a column that more than one row in so many uses is faster to multiply in dense form
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # multiplying by 2⁶⁴ over the golden ratio scatters any pattern
ONE = np.uint64(1)


@inlined
def _kernel_values(base: Any, noise: float, degree: int, lowest: float, zeros: Any) -> Any:
    """What the `Formula` makes of a vector of e."""
    if degree == 0:
        exponent = simd.where(base > noise, zeros, base)
        return simd.where(exponent < lowest, zeros, simd.exp2(exponent))
    power = base
    for _ in range(degree - 1):
        power = power * base
    return power


@inlined
def _count_entries(ends: Array, index: Array) -> int:
    entries: Any = 0
    for row in index:
        entries += np.int64(ends[row + 1] - ends[row])
    return entries


@inlined
def _gathered(values: Array, index: Array) -> Array:
    """`values[index]`, with room for the last vector."""
    copy = np.zeros(len(index) + VECTOR_BYTES, values.dtype)
    for k in range(len(index)):
        copy[k] = values[np.uint64(index[k])]
    return copy


@inlined
def _write_panel(panel: Array, n_lanes: int, rows: PackedRows, index: Array, erase: bool) -> None:
    """Lay each of these rows down one lane of the panel, or erase them from it."""
    values, columns, ends = rows
    for lane, row in enumerate(index):
        for k in range(ends[row], ends[row + 1]):
            panel[np.uint64(columns[k] * n_lanes + lane)] = 0 if erase else values[k]


@compiled
def sweep(
    rows: PackedRows,
    first: Array,
    their_rows: PackedRows,
    second: Array,
    n_columns: int,
    manhattan: bool,
    formula: Formula,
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
    values, columns, ends = rows
    starts, stops = _gathered(ends, first), _gathered(ends[1:], first)
    own, theirs = _gathered(formula[0], first), _gathered(formula[1], second)
    noise, degree, lowest = _gathered(formula[2], first), formula[3], formula[4]
    zeros = simd.zeros(values, VECTOR_BYTES)
    n_lanes = len(zeros)
    panel = np.zeros(n_columns * n_lanes, values.dtype)
    factors, column_sums = np.zeros(n_lanes, values.dtype), np.zeros(n_lanes, values.dtype)
    for j in range(0, len(second), n_lanes):
        count = min(n_lanes, len(second) - j)
        _write_panel(panel, n_lanes, their_rows, second[j : j + count], False)
        for lane in range(n_lanes if len(right) else 0):
            factors[lane] = right[j + lane] if lane < count else 0.0
        simd.store(column_sums, 0, zeros)
        for i in range(len(first)):
            products = simd.sparse_dot(values, columns, starts[i], stops[i], panel, manhattan, zeros)
            base = products - (simd.load(theirs, j, zeros) + own[i])
            kernel = _kernel_values(base, noise[i], degree, lowest, zeros)
            if len(flat):
                for line in range(0, n_lanes, n_lanes // CACHE_LINES):
                    simd.prefetch(flat, (i + AHEAD) * len(second) + j + line)
                simd.store_first(flat, i * len(second) + j, kernel, count)
                continue
            forward[i] += simd.total(kernel * simd.load(factors, 0, zeros))
            if len(left):
                simd.store(column_sums, 0, simd.load(column_sums, 0, zeros) + kernel * left[i])
        if len(left):
            simd.store_first(backward, j, simd.load(column_sums, 0, zeros), count)
        _write_panel(panel, n_lanes, their_rows, second[j : j + count], True)


@compiled
def finish(flat: Array, first: Array, second: Array, formula: Formula) -> None:
    """Turn a flat tile of products into kernel values."""
    own, theirs, noise, degree, lowest = formula
    theirs = _gathered(theirs, second)
    zeros = simd.zeros(flat, VECTOR_BYTES)
    spare = np.zeros(len(zeros), flat.dtype)
    for i, row in enumerate(first):
        for j in range(0, len(second), len(zeros)):
            start = i * len(second) + j
            if start + len(zeros) <= len(flat):
                products = simd.load(flat, start, zeros)
            else:
                for k in range(len(flat) - start):
                    spare[k] = flat[start + k]
                products = simd.load(spare, 0, zeros)
            base = products - (simd.load(theirs, j, zeros) + own[row])
            kernel = _kernel_values(base, noise[row], degree, lowest, zeros)
            simd.store_first(flat, start, kernel, len(second) - j)


@inlined
def _find_slot(table: Array, column: Any) -> Any:
    """Where the hash table holds this column, or else the free slot for it. Probing is linear."""
    mask = np.uint64(len(table) - 1)
    slot = (np.uint64(column) * GOLDEN >> np.uint64(32)) & mask
    while (table[slot, 1] != 0) & (table[slot, 0] != column):
        slot = (slot + ONE) & mask
    return slot


@compiled
def _number_columns(rows: PackedRows, index: Array) -> tuple[Array, Array, Array]:
    """Number the columns that these rows use from 1, in time and memory that do not grow with all columns.

    Returns a hash table of (column, number), each entry's number, and how often each number occurs.
    """
    _, columns, ends = rows
    n_entries, n_slots = _count_entries(ends, index), 2
    while n_slots < 2 * n_entries:
        n_slots *= 2
    table = np.zeros((n_slots, 2), np.uint32)
    numbers, counts = np.empty(n_entries, np.uint32), np.zeros(n_entries + 1, np.uint32)
    entry = used = 0
    for row in index:
        for k in range(ends[row], ends[row + 1]):
            slot = _find_slot(table, columns[k])
            used += table[slot, 1] == 0
            numbers[entry] = number = table[slot, 1] if table[slot, 1] else np.uint32(used)
            table[slot, 0], table[slot, 1] = columns[k], number
            counts[number] += 1
            entry += 1
    return table, numbers, counts[: used + 1]


@compiled
def _invert(rows: PackedRows, index: Array, numbers: Array, counts: Array) -> tuple[Array, ...]:
    """The rows, transposed. A popular column is a line of a panel; any other, a list of (owner, amount)."""
    values, _, ends = rows
    n_lanes = len(simd.zeros(values, VECTOR_BYTES))
    lines, heads = np.zeros(len(counts), np.uint32), np.zeros(len(counts) + 1, np.uint32)
    popular = listed = 0
    for number, count in enumerate(counts):
        if count * POPULAR > max(len(index), n_lanes):
            lines[number] = popular = popular + 1
        else:
            listed += count
        heads[number] = listed
    heads[-1] = listed
    panels = np.zeros((-(-len(index) // n_lanes), popular + 1, n_lanes), values.dtype)
    owners, amounts = np.empty(listed, np.uint32), np.empty(listed, values.dtype)
    entry = 0
    for j, row in enumerate(index):
        for k in range(ends[row], ends[row + 1]):
            number = numbers[entry]
            entry += 1
            if lines[number]:
                panels[j // n_lanes, lines[number], j % n_lanes] = values[k]
            else:
                heads[number] -= 1
                owners[heads[number]], amounts[heads[number]] = j, values[k]
    return lines, panels, heads, owners, amounts


@inlined
def _split_entries(
    rows: PackedRows, index: Array, table: Array, lines: Array
) -> tuple[PackedRows, PackedRows]:
    """These rows' entries in the popular columns, by line, and in the table's other columns, by number."""
    values, columns, ends = rows
    room = _count_entries(ends, index) + 1
    popular_lines, rare_numbers = np.empty(room, np.uint32), np.empty(room, np.uint32)
    popular_values, rare_values = np.empty(room, values.dtype), np.empty(room, values.dtype)
    popular_ends, rare_ends = np.zeros(len(index) + 1, np.uint64), np.zeros(len(index) + 1, np.uint64)
    popular = rare = np.uint64(0)
    for i, row in enumerate(index):
        for k in range(ends[row], ends[row + 1]):
            number = table[_find_slot(table, columns[k]), 1]
            # Writing to both and advancing one spares a branch that cannot be predicted.
            popular_lines[popular], popular_values[popular] = lines[number], values[k]
            rare_numbers[rare], rare_values[rare] = number, values[k]
            popular += np.uint64(lines[number] != 0)
            rare += np.uint64((lines[number] == 0) & (number != 0))
        popular_ends[i + 1], rare_ends[i + 1] = popular, rare
    return (popular_values, popular_lines, popular_ends), (rare_values, rare_numbers, rare_ends)


@compiled
def inverted_products(
    rows: PackedRows, first: Array, their_rows: PackedRows, second: Array, manhattan: bool, tile: Array
) -> None:
    """Fill the tile with the products of wide sparse rows, through an inverted index of the second side."""
    table, numbers, counts = _number_columns(their_rows, second)
    lines, panels, heads, owners, amounts = _invert(their_rows, second, numbers, counts)
    popular, rare = _split_entries(rows, first, table, lines)

    values, columns, ends = popular
    zeros = simd.zeros(values, VECTOR_BYTES)
    for number, panel in enumerate(panels):
        j = number * len(zeros)
        for i in range(len(first)):
            products = simd.sparse_dot(values, columns, ends[i], ends[i + 1], panel, manhattan, zeros)
            simd.store_first(tile, i * len(second) + j, products, len(second) - j)

    values, columns, ends = rare
    for i in range(len(first)):
        for k in range(ends[i], ends[i + 1]):
            value = values[k]
            for entry in range(heads[columns[k]], heads[columns[k] + ONE]):
                tile[i, owners[entry]] += min(value, amounts[entry]) if manhattan else value * amounts[entry]
