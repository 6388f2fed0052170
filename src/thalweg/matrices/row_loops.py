"""One row at a time, from dense or sparse storage. The choice is made when a loop is compiled.

A loop takes `rows` from `pieces` and reads it only through the functions here, which also run uncompiled.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from thalweg._runtime import intrinsics, jit
from thalweg._runtime.arrays import Array, to_host
from thalweg._runtime.threads import checkpoint
from thalweg.matrices.base import Matrix
from thalweg.matrices.dense import Dense
from thalweg.matrices.sparse import Sparse

Stored = tuple[Any, ...]  # sparse: values, indices, starts, stops; dense: flat values, row length

_PIECE_ENTRIES = 2**23  # read between two checkpoints: some tens of milliseconds
_GATHERED_ENTRIES = 2**17  # rows that must be copied first stay in cache
_ROW_ENTRIES = 16  # what a row costs besides its entries
_LINE = np.uint64(8)  # float64 entries in a cache line
_TURNS_AHEAD = 4  # which last about as long as a short row takes to come from memory
_PREFETCHED = np.uint64(128)  # entries; the processor follows a longer row by itself


def stored(matrix: Matrix) -> Stored | None:
    """The matrix as loops read it, or None if that would take a copy."""
    if isinstance(matrix, Sparse):
        return matrix.arrays
    if not (isinstance(matrix, Dense) and matrix.shift is None and matrix.on_host):
        return None
    values = matrix.values
    if not (values.flags.c_contiguous and values.flags.aligned and values.dtype in (np.float32, np.float64)):
        return None
    flat = np.asarray(values).reshape(-1)
    flat.flags.writeable = False  # so that writable and read-only input share one compiled loop
    return flat, np.uint64(matrix.shape[1])


def pieces(
    matrix: Matrix, order: Array, work: float = 1.0, batch: int = 1
) -> Iterator[tuple[Stored, Array, Array]]:
    """Cut a visit to the rows `order` into `(rows, places, which)`, with a checkpoint before each.

    Turn t reads row `places[t]` of `rows`, which is row `which[t]` of the matrix. `work` is a turn's cost in
    passes over its row. Pieces hold whole batches.
    """
    n_samples, n_features = matrix.shape
    whole = stored(matrix)
    length = _ROW_ENTRIES + (matrix.nnz / n_samples if isinstance(matrix, Sparse) else n_features)
    size = min(_PIECE_ENTRIES / work, _PIECE_ENTRIES if whole else _GATHERED_ENTRIES) / length
    size = batch * max(1, int(size / batch))
    for first in range(0, len(order), size):
        checkpoint()
        which = order[first : first + size]
        if whole:
            yield whole, which, which
        else:
            adjoin = (np.diff(which) == 1).all()
            chosen = matrix.rows(slice(which[0], which[-1] + 1) if adjoin else which)
            rows = stored(Dense(np.require(to_host(chosen.dense()), requirements=["C", "A"])))
            assert rows is not None
            yield rows, np.arange(len(which)), which


def _sparse_span(rows: Stored, i: Any) -> tuple[Any, Any]:
    return rows[2][i], rows[3][i]


def _dense_span(rows: Stored, i: Any) -> tuple[Any, Any]:
    start = np.uint64(i) * rows[1]
    return start, start + rows[1]


def _sparse_entry(rows: Stored, start: Any, k: Any) -> tuple[Any, Any]:
    return np.uint64(rows[1][k]), np.float64(rows[0][k])


def _dense_entry(rows: Stored, start: Any, k: Any) -> tuple[Any, Any]:
    return np.uint64(k - start), np.float64(rows[0][k])


def _sparse_fetch(rows: Stored, k: Any) -> None:
    intrinsics.prefetch(rows[0], k)
    intrinsics.prefetch(rows[1], k)


def _dense_fetch(rows: Stored, k: Any) -> None:
    intrinsics.prefetch(rows[0], k)


def _sparse_fetch_span(rows: Stored, i: Any) -> None:
    intrinsics.prefetch(rows[2], i)
    intrinsics.prefetch(rows[3], i)


def _dense_fetch_span(rows: Stored, i: Any) -> None:
    pass


@jit.inlined
def _two_terms(rows: Stored, k: Any, place: int, w: Array) -> float:
    first, second = k + np.uint64(place), k + np.uint64(place + 1)
    return rows[0][first] * w[rows[1][first]] + rows[0][second] * w[rows[1][second]]


def _sparse_dot(rows: Stored, places: Array, turn: int, w: Array) -> float:
    """A line of a coming row is asked for with each line of this one, so that the two overlap."""
    (k, stop), (coming, end) = span(rows, places[turn]), _coming(rows, places, turn)
    p = q = r = s = 0.0  # one sum would wait for each multiplication
    while k + _LINE <= stop:
        fetch(rows, coming)
        p, q = p + _two_terms(rows, k, 0, w), q + _two_terms(rows, k, 2, w)
        r, s = r + _two_terms(rows, k, 4, w), s + _two_terms(rows, k, 6, w)
        k, coming = k + _LINE, coming + _LINE
    for rest in range(k, stop):
        p += rows[0][rest] * w[rows[1][rest]]
    for rest in range(coming, end, _LINE):
        fetch(rows, rest)
    return p + q + r + s


def _dense_dot(rows: Stored, places: Array, turn: int, w: Array) -> float:
    prefetch(rows, places, turn)
    start, total = span(rows, places[turn])[0], 0.0
    for j in range(rows[1]):
        total += rows[0][start + j] * w[j]
    return total


def _by_storage(sparse: Any, dense: Any) -> Any:
    def either(*arguments: Any) -> Any:
        return (sparse if len(arguments[0]) == 4 else dense)(*arguments)

    jit.overload(either, jit_options={"forceinline": True}, strict=False)(
        lambda *types: sparse if len(types[0]) == 4 else dense
    )
    return either


span = _by_storage(_sparse_span, _dense_span)  # span(rows, i) → start, stop
entry = _by_storage(_sparse_entry, _dense_entry)  # entry(rows, start, k) → column, value; k in that range
dot = _by_storage(_sparse_dot, _dense_dot)  # dot(rows, places, turn, w), which also prefetches
fetch = _by_storage(_sparse_fetch, _dense_fetch)  # fetch(rows, k) asks for an entry; k may be out of range
_fetch_span = _by_storage(_sparse_fetch_span, _dense_fetch_span)


@jit.inlined
def add(rows: Stored, i: int, factor: float, w: Array) -> None:
    start, stop = span(rows, i)
    for k in range(start, stop):
        j, value = entry(rows, start, k)
        w[j] += factor * value


@jit.compiled
def are_below(rows: Stored, places: Array, limit: float) -> bool:
    """Whether all entries of these rows are smaller in size, which NaN is not."""
    bad = 0
    for i in places:
        start, stop = span(rows, i)
        for k in range(start, stop):
            bad += not abs(entry(rows, start, k)[1]) < limit
    return bad == 0


@jit.inlined
def _coming(rows: Stored, places: Array, turn: int) -> tuple[Any, Any]:
    """The span of a row whose turn is near: the processor cannot guess a shuffled order."""
    _fetch_span(rows, places[min(turn + 4 * _TURNS_AHEAD, len(places) - 1)])
    return span(rows, places[min(turn + _TURNS_AHEAD, len(places) - 1)])


@jit.inlined
def prefetch(rows: Stored, places: Array, turn: int) -> None:
    start, stop = _coming(rows, places, turn)
    for k in range(start, min(stop, start + _PREFETCHED), _LINE):
        fetch(rows, k)
