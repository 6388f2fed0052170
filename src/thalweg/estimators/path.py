"""Fits along a falling sequence of alphas, kept without the features that none of them uses."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import Array
from thalweg._runtime.caching import cached_property
from thalweg.solvers.certificate import Certificate


def spread(used: Array, values: Array) -> Array:
    """Coefficients for all features, from those of the used ones."""
    if used.all():
        return values
    coefs = np.zeros((*values.shape[:-1], len(used)))
    coefs[..., used] = values
    return coefs


@dataclass(frozen=True, eq=False)
class Path:
    """A regularisation path.

    Attributes
    ----------
    alphas : (points,), falling
    coefs : (points, features), or (points, outputs, features) for several classes or targets
    sparse_coefs : the same as a SciPy array with one row for each point and output
    used : (features,), whether the feature has a coefficient other than 0 anywhere on the path
    used_coefs : `coefs[..., used]`, which is all that is stored
    intercepts : (points,) or (points, outputs)
    certificates : one Certificate for each point
    """

    alphas: Array
    used: Array = field(repr=False)
    used_coefs: Array = field(repr=False)
    intercepts: Array = field(repr=False)
    certificates: Sequence[Certificate] = field(repr=False)

    @cached_property
    def coefs(self) -> Array:
        return spread(self.used, self.used_coefs)

    @cached_property
    def sparse_coefs(self) -> scipy.sparse.csr_array:
        packed = scipy.sparse.csr_array(self.used_coefs.reshape(self.intercepts.size, self.used.sum()))
        parts = packed.data, np.flatnonzero(self.used)[packed.indices], packed.indptr
        return scipy.sparse.csr_array(parts, shape=(self.intercepts.size, len(self.used)))


class PathBuilder:
    """Keeps only the non-zeros: a dense path on text features would be larger than the data."""

    def __init__(self) -> None:
        self.points: list[tuple[Array, Array]] = []  # columns, and their coefficients
        self.intercepts: list[Array] = []
        self.certificates: list[Certificate] = []

    def add(self, w: Array, *certificate: Certificate) -> None:
        columns = np.flatnonzero(w[:-1, 0] != 0 if w.shape[1] == 1 else w[:-1].any(axis=1))
        if self.points and np.array_equal(columns, self.points[-1][0]):
            columns = self.points[-1][0]
        self.points.append((columns, w[columns].T))
        self.n_features = len(w) - 1
        self.intercepts.append(w[-1].copy())
        self.certificates.extend(certificate)

    def parameters(self, point: int) -> Array:
        """The `w` that was added."""
        columns, values = self.points[point]
        w = np.zeros((self.n_features + 1, len(values)))
        w[columns], w[-1] = values.T, self.intercepts[point]
        return w

    def finish(self, alphas: Array) -> Path:
        """Gives up each point as it is copied, so that the path never exists twice."""
        used, intercepts = np.zeros(self.n_features, dtype=bool), np.array(self.intercepts)
        for columns, _ in self.points:
            used[columns] = True
        everywhere = np.flatnonzero(used)
        coefs = np.zeros((*intercepts.shape, len(everywhere)))
        for point in coefs[::-1]:
            columns, values = self.points.pop()
            point[:, everywhere.searchsorted(columns)] = values
        if intercepts.shape[1] == 1:
            coefs, intercepts = coefs[:, 0], intercepts[:, 0]
        return Path(alphas[: len(coefs)], used, coefs, intercepts, self.certificates)
