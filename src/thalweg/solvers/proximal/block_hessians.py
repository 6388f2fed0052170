"""The loss's Hessian H as block coordinate descent needs it: formed, or as a dense or sparse root A Aᵀ.

Its coordinates are the coefficients, sorted by group. The intercepts are eliminated: they follow each move
to their best values, which centres the columns. A move's `image` is H·move if H is formed, and else Aᵀ·move.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.caching import cached_property
from thalweg._runtime.threads import checkpoint
from thalweg.matrices import Matrix, Sparse
from thalweg.regularizers.groups import Groups

_NOISE = 1e-14  # of a block's largest eigenvalue: smaller ones are rounding, and are raised to this


def _loops() -> ModuleType:
    from thalweg.solvers.proximal import block_loops

    return block_loops


class BlockHessian(ABC):
    inverse: Array  # of the intercepts' own Hessian; 0 without intercepts
    means: Array  # (outputs, coordinates): how far the intercepts fall as each coordinate rises
    image_size: int
    sweep: Callable[..., None]  # one of `block_loops.py`, with its first two arguments

    def __init__(self, groups: Groups, outputs: int) -> None:
        features = np.argsort(groups.codes, kind="stable")
        self.places = (features[:, None] + (len(features) + 1) * np.arange(outputs)).ravel()  # in w.T.ravel()
        self.sizes = outputs * groups.sizes
        self.edges = np.append(0, np.cumsum(self.sizes))

    @abstractmethod
    def product(self, image: Array) -> Array:
        """H·move"""

    @abstractmethod
    def curvature(self, move: Array, image: Array) -> float:
        """move·H·move"""

    @abstractmethod
    def _diagonal_blocks(self, members: Array) -> Array:
        """H among the coordinates in each row of `members`."""

    @cached_property
    def blocks(self) -> tuple[Array, Array, Array, Array]:
        """Each block's eigenvalues and eigenvectors, laid out for `block_loops.py`."""
        corners = np.append(0, np.cumsum(self.sizes**2))
        values, vectors = np.empty(self.edges[-1]), np.empty(corners[-1])
        for size in np.unique(self.sizes):
            checkpoint()
            alike = np.flatnonzero(self.sizes == size)
            members = self.edges[alike, None] + np.arange(size)
            found, bases = np.linalg.eigh(self._diagonal_blocks(members))
            values[members] = np.maximum(found, np.maximum(_NOISE * found[:, -1:], TINY))
            vectors[corners[alike, None] + np.arange(size**2)] = bases.swapaxes(1, 2).reshape(len(alike), -1)
        return self.edges, corners, values, vectors


class Formed(BlockHessian):
    """From the whole Hessian over `w.T.ravel()`, for any number of outputs."""

    def __init__(self, groups: Groups, hessian: Array) -> None:
        side = len(groups.codes) + 1
        super().__init__(groups, len(hessian) // side)
        intercepts = hessian[side - 1 :: side]
        self.inverse = np.linalg.pinv(intercepts[:, side - 1 :: side], rtol=1e-12, hermitian=True)
        self.means = self.inverse @ intercepts[:, self.places]
        self.matrix = hessian[self.places].take(self.places, axis=1)
        self.matrix -= intercepts[:, self.places].T @ self.means
        self.image_size, self.sweep = len(self.matrix), partial(_loops().sweep_dense, self.matrix, False)

    def product(self, image: Array) -> Array:
        return image

    def curvature(self, move: Array, image: Array) -> float:
        return float(move @ image)

    def _diagonal_blocks(self, members: Array) -> Array:
        return self.matrix[members[:, :, None], members[:, None, :]]


class DenseRoot(BlockHessian):
    """A holds the centred columns, times the root of each row's curvature."""

    def __init__(self, groups: Groups, X: Matrix, curvatures: Array, fit_intercept: bool) -> None:
        super().__init__(groups, 1)
        self.root = np.ascontiguousarray(X.dense().T[self.places])
        self.inverse = np.array([[fit_intercept / curvatures.sum()]])
        self.means = self.inverse * (self.root @ curvatures)
        self.root -= self.means.T
        self.root *= np.sqrt(curvatures)
        self.image_size, self.sweep = len(curvatures), partial(_loops().sweep_dense, self.root, True)

    def product(self, image: Array) -> Array:
        return self.root @ image

    def curvature(self, move: Array, image: Array) -> float:
        return float(image @ image)

    def _diagonal_blocks(self, members: Array) -> Array:
        parts = (self.root[first : last + 1] for first, last in members[:, [0, -1]])
        return np.array([part @ part.T for part in parts])


class SparseRoot(BlockHessian):
    """A holds the columns, times the root of each row's curvature. Centring takes offsets offsetsᵀ from H."""

    def __init__(self, groups: Groups, X: Sparse, curvatures: Array, fit_intercept: bool) -> None:
        super().__init__(groups, 1)
        columns, roots = X.by_columns.rows(self.places), np.sqrt(curvatures)
        values, indices = np.empty(columns.nnz), np.empty(columns.nnz, np.uint32)
        _loops().copy_scaled(columns.arrays, roots, values, indices)
        ends = np.append(0, np.cumsum(columns.counts)).astype(np.uint64)
        self.root = Sparse(values, indices, ends[:-1], ends[1:], len(roots))
        self.inverse = np.array([[fit_intercept / curvatures.sum()]])
        sums = self.root.times(roots[:, None])[:, 0]
        self.means, self.offsets = self.inverse * sums, np.sqrt(self.inverse[0]) * sums
        self.image_size = len(roots) + 1
        self.sweep = partial(_loops().sweep_sparse, self.root.arrays, self.offsets)

    def product(self, image: Array) -> Array:
        return self.root.times(image[:-1, None])[:, 0] - self.offsets * image[-1]

    def curvature(self, move: Array, image: Array) -> float:
        return float(image[:-1] @ image[:-1] - image[-1] ** 2)

    def _diagonal_blocks(self, members: Array) -> Array:
        offsets = self.offsets[members]
        grams = _loops().sparse_grams(self.root.arrays, members, self.root.shape[1])
        return grams - offsets[:, :, None] * offsets[:, None, :]
