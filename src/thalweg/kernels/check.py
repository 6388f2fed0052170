"""Is it a kernel? A search for asymmetry, and for a direction in which the Gram matrix is negative."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from thalweg._runtime import threads
from thalweg._runtime.arrays import Array
from thalweg.kernels.base import as_kernel
from thalweg.kernels.objects import count
from thalweg.kernels.points import Points

_MOST_POINTS = 2000  # a Cholesky factor of this size takes under a tenth of a second
_LEAST_ERROR = 1e-11  # a user's function does not say how it rounds; this allows for some cancellation

Witness = tuple[int, int] | np.ndarray


@dataclass(frozen=True, eq=False)
class KernelCheck:
    """`witness` is None, the indices (i, j) of an asymmetric pair, or coefficients c with cᵀ K c < 0."""

    valid: bool
    witness: Witness | None
    tested: int  # how many of the objects

    def __bool__(self) -> bool:
        return self.valid


def check_kernel(kernel: Any, objects: Any) -> KernelCheck:
    """Test whether a kernel, or any function, is symmetric and positive semi-definite on these objects.

    Beyond 2,000 objects it tests a fixed sample of that many. It can refute a kernel; passing proves nothing
    about other objects. The tolerance is that of rounding, relative to each k(x, x).

    >>> check_kernel(min, [1, 2, 3]).valid
    True
    >>> check_kernel(max, [1, 2, 3]).witness.round(2)
    array([ 1.  ,  0.15, -0.83])
    """
    size = count(objects)
    with threads.using(None):
        witness = refute(as_kernel(kernel).fitted(objects, np.ones(size)).points(objects))
    return KernelCheck(witness is None, witness, min(size, _MOST_POINTS))


def refute(points: Points) -> Witness | None:
    """A witness that the Gram matrix of these points, or of a sample of them, is not that of a kernel."""
    which = np.sort(np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS])
    if not len(which):
        return None
    sample = points.take(which)
    gram = sample.gram(points.take(which))  # against the same object, only one triangle would be evaluated
    scales = _scales(gram)
    gram /= scales[:, None]
    gram /= scales
    errors = np.maximum(sample.errors(), _LEAST_ERROR)
    asymmetry = np.abs(gram - gram.T) - 2 * errors[:, None]
    if asymmetry.max() > 0:
        i, j = sorted(np.unravel_index(asymmetry.argmax(), gram.shape))
        return int(which[i]), int(which[j])
    gram[np.diag_indices_from(gram)] += errors.sum()  # no eigenvalue moves further by rounding
    _, failed = scipy.linalg.lapack.dpotrf(gram.T, clean=False)
    if not failed:
        return None
    size = min(len(gram), max(2 * failed, 64))  # a few more rows than it takes make a clearer witness
    value, vector = scipy.linalg.eigh(gram[:size, :size], subset_by_index=[0, 0])
    if value[0] >= 0:
        return None
    witness = np.zeros(len(points))
    witness[which[:size]] = vector[:, 0] / scales[:size]
    return witness / witness[np.abs(witness).argmax()]


def refuted_by(points: Points, coefficients: Array) -> bool:
    """Whether a fit has found a witness that `refute`'s sample missed: a k(x, x) or a cᵀ K c below 0.

    `coefficients` has a column for each point.
    """
    if len(points) <= _MOST_POINTS:
        return False
    squares, used = points.diagonal(), np.flatnonzero(coefficients.any(axis=0))
    if squares.min() < -_LEAST_ERROR * np.abs(squares).max():
        return True
    if not len(used):
        return False
    support, c = points.take(used), coefficients[:, used].T
    sizes = np.sqrt(np.abs(squares[used])) @ np.abs(c)
    error = max(support.errors().max(), _LEAST_ERROR)
    return bool(((c * support.times(support, c)).sum(axis=0) < -error * sizes**2).any())


def _scales(gram: Array) -> Array:
    """√k(x, x). Where that is 0 or tiny beside the row, as in no true kernel, a size that bounds the row."""
    peaks = np.abs(gram).max(axis=1)
    scales = np.maximum(np.sqrt(np.abs(gram.diagonal())), peaks / np.sqrt(peaks.max() or 1.0))
    return np.where(scales > 0, scales, 1.0)
