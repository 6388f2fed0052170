"""The features of single columns, and their assembly into one matrix."""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from thalweg._runtime.threads import each, spans

_STRIP = 100_000  # entries; rows are interleaved in strips that stay in the cache


class OneHot(NamedTuple):
    """A 1 in feature `codes[row]` of each row; a negative code leaves its row empty."""

    codes: np.ndarray
    n_features: int


# An array of shape (rows,) is one feature.
FeatureBlock: TypeAlias = np.ndarray | OneHot | sparse.csr_array


def _n_features(block: FeatureBlock) -> int:
    if isinstance(block, OneHot):
        return block.n_features
    return 1 if block.ndim == 1 else block.shape[1]


def _edges(blocks: list[FeatureBlock]) -> list[int]:
    """Where each block's features start, and the end."""
    return np.cumsum([0, *map(_n_features, blocks)]).tolist()


def stack_dense(blocks: list[FeatureBlock], rows: int) -> np.ndarray:
    edges = _edges(blocks)
    matrix = np.zeros((rows, edges[-1]), order="F")

    def fill(place: int) -> None:
        block, start = blocks[place], edges[place]
        if isinstance(block, np.ndarray):
            matrix[:, start] = block
        elif isinstance(block, OneHot):
            present = np.flatnonzero(block.codes >= 0)
            matrix.T.reshape(-1)[(block.codes[present] + np.intp(start)) * rows + present] = 1
        else:
            block.toarray(out=matrix[:, start : edges[place + 1]])

    each(fill, range(len(blocks)))
    return matrix


def stack_sparse(blocks: list[FeatureBlock], rows: int) -> sparse.csr_array:
    parts: list[sparse.csr_array] = []
    run: list[np.ndarray | OneHot] = []
    for block in blocks:
        if isinstance(block, np.ndarray | OneHot):
            run.append(block)
        else:
            parts += [_interleave(run, rows), block] if run else [block]
            run = []
    parts += [_interleave(run, rows)] if run else []
    return parts[0] if len(parts) == 1 else sparse.hstack(parts, format="csr")


def _interleave(blocks: list[np.ndarray | OneHot], rows: int) -> sparse.csr_array:
    """Each of these blocks has at most one entry a row, so all positions are known without counting."""
    edges, slots = _edges([*blocks]), len(blocks)
    index_type = sparse.get_index_dtype(maxval=max(rows * slots, edges[-1]))
    data, indices = np.empty((rows, slots)), np.empty((rows, slots), index_type)
    starts = np.array(edges[:-1], index_type)

    def fill(strip: slice) -> None:
        indices[strip] = starts
        for slot, block in enumerate(blocks):
            if isinstance(block, OneHot):
                data[strip, slot] = block.codes[strip] >= 0
                indices[strip, slot] += block.codes[strip]
            else:
                data[strip, slot] = block[strip]

    each(fill, spans(rows, min(rows * slots // _STRIP, rows // 1000)))
    pointers = np.arange(rows + 1, dtype=index_type) * index_type(slots)
    matrix = sparse.csr_array((data.reshape(-1), indices.reshape(-1), pointers), shape=(rows, edges[-1]))
    matrix.eliminate_zeros()
    return matrix
