"""Dense storage on a GPU: a CuPy array, read in place."""

from types import ModuleType
from typing import Self

import numpy as np

from thalweg._runtime.arrays import Array, namespace
from thalweg.matrices.dense import Dense


class DeviceDense(Dense):
    """Coefficients may come from the host. Scores, and sums over the rows, stay on the GPU."""

    on_host = False
    parallel = True
    tile_entries = 2**26  # a GPU pays for each launch, not for each cache miss

    @property
    def xp(self) -> ModuleType:
        return namespace(self.values)

    def here(self, array: Array) -> Array:
        return self.xp.asarray(array)

    def times(self, w: Array) -> Array:
        w = self.here(w).astype(self.precision, copy=False)
        scores = self.xp.empty((self.shape[0], w.shape[1]))
        for span, piece in self._pieces():
            scores[span] = piece @ w
        return scores

    def squared_lengths(self) -> Array:
        ones = self.xp.ones(self.shape[1])  # einsum and sums along rows are slower than a product
        return np.concatenate([np.square(tile) @ ones for _, tile in self.tiles()])

    def aligned(self) -> Self:
        return self
