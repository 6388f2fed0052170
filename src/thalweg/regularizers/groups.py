"""A partition of the features into groups."""

import numpy as np
from numpy.typing import ArrayLike

from thalweg._runtime.arrays import Array


class Groups:
    """`codes` holds each feature's group, counted from 0, and `sizes` each group's number of features."""

    def __init__(self, labels: ArrayLike) -> None:
        _, self.codes, self.sizes = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Groups) and np.array_equal(self.codes, other.codes)

    def __hash__(self) -> int:
        return hash(self.codes.tobytes())

    def norms(self, w: Array) -> Array:
        """Each group's Euclidean norm over all outputs, for an array of shape (features, outputs)."""
        return np.sqrt(np.bincount(self.codes, np.einsum("jk,jk->j", w, w)))

    def averaged(self, values: Array) -> Array:
        """For each feature, the mean of these values over its group."""
        return (np.bincount(self.codes, values) / self.sizes)[self.codes]

    def completed(self, columns: Array) -> Array:
        """All features that share a group with one of these, in increasing order."""
        touched = np.zeros(len(self.sizes), bool)
        touched[self.codes[columns]] = True
        return np.flatnonzero(touched[self.codes])
