"""Work that treats each row alone, done a block at a time on the pool."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import scipy.sparse

from thalweg._runtime import threads
from thalweg._runtime.arrays import Array

_BLOCK = 2**19  # entries
_ROW = 8  # entries that cost as much as a row does by itself
_FEWEST_BLOCKS = 2  # with less work, waking a thread takes longer
_FEWEST_ROWS = 256  # in a block, so that products with many outputs run at full speed


def _take(X: Array, cut: slice) -> Array:
    if isinstance(X, np.ndarray):
        return X[cut]
    # SciPy's slices and constructors would copy the entries, which takes longer than a product.
    ends = X.indptr[cut.start : cut.stop + 1]
    block = scipy.sparse.csr_array((len(ends) - 1, X.shape[1]))
    block.data, block.indices = X.data[ends[0] : ends[-1]], X.indices[ends[0] : ends[-1]]
    block.indptr = ends - ends[0]
    return block


def by_rows(work: Callable[[Array], Array], X: Array, n_threads: int | None = None) -> Array:
    """`work(X)`, with temporaries that stay in cache. BLAS's own threads would stall on a busy machine."""
    height = X.shape[0]
    count = min((X.size + _ROW * height) // _BLOCK, height // _FEWEST_ROWS)
    if count < _FEWEST_BLOCKS or not (isinstance(X, np.ndarray) or getattr(X, "format", None) == "csr"):
        with threads.using(n_threads) if n_threads else nullcontext():  # a stated limit binds BLAS too
            return work(X)
    first = work(_take(X, slice(0, 1)))
    result = np.empty((height, *first.shape[1:]), first.dtype, order="F")

    def fill(cut: slice) -> None:
        result[cut] = work(_take(X, cut))

    with threads.using(n_threads):
        threads.each(fill, threads.spans(height, count + count % 2))
    return result
