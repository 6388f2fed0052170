"""Points of a kernel that is a user's function, of two objects or of two collections of them."""

import weakref
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import narwhals.dependencies
import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.forks import Lock
from thalweg._runtime.threads import checkpoint, spans
from thalweg.kernels import rows
from thalweg.kernels.objects import choose, count
from thalweg.kernels.points import Points

# Nanoseconds for an entry. They are not measured, since a fit must not depend on the clock.
_PAIR_COST = 3000.0
_BATCH_COST = 100.0
_DIAGONAL_BATCH = 64  # objects whose whole Gram matrix costs about as much as the call

# A function need not be thread-safe, so one thread at a time calls it.
_locks: weakref.WeakValueDictionary[int, Lock] = weakref.WeakValueDictionary()


def _checked(values: Any, shape: tuple[int, ...]) -> Array:
    try:
        array = np.asarray(rows.dense(values))
        if array.dtype.kind not in "fiubO" or (array.dtype == object and None in array.ravel().tolist()):
            raise TypeError
        array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"The kernel function must return real numbers, not {values!r:.60}.") from None
    if array.shape != shape:
        raise ValueError(
            f"The kernel function returned values of shape {array.shape} in place of {shape}. It must give "
            "one number for two objects, or a len(A) × len(B) matrix for two collections of them."
        )
    if not np.isfinite(array).all():
        raise ValueError(
            f"The kernel function returned {array[~np.isfinite(array)][0]}, which is not finite."
        )
    return array


class _FunctionPoints(Points):
    def __init__(self, function: Callable[[Any, Any], Any], objects: Any, index: Array) -> None:
        self.function, self.objects, self.index = function, objects, index
        self.lock = _locks.setdefault(id(function), Lock())

    @classmethod
    def of(cls, function: Callable[[Any, Any], Any], objects: Any) -> "_FunctionPoints":
        index = np.arange(count(objects))
        return cls(function, objects.tocsr() if scipy.sparse.issparse(objects) else objects, index)

    def __len__(self) -> int:
        return len(self.index)

    def take(self, which: slice | Array) -> "_FunctionPoints":
        return type(self)(self.function, self.objects, self.index[which])

    def alike(self, objects: Any) -> "_FunctionPoints":
        return self.of(self.function, objects)

    @abstractmethod
    def _first(self) -> Any:
        """An argument for the function, made of the first object."""

    def errors(self) -> Array:
        """A function that answers in float32 is taken to compute in it."""
        with self.lock:
            in_float32 = (
                len(self)
                and np.asarray(rows.dense(self.function(self._first(), self._first()))).dtype == np.float32
            )
        return super().errors() * (np.finfo(np.float32).eps / EPSILON if in_float32 else 1)


class BatchedPoints(_FunctionPoints):
    cost = _BATCH_COST

    def _first(self) -> Any:
        return choose(self.objects, self.index[:1])

    def diagonal(self) -> Array:
        pieces = self._pieces(spans(len(self), len(self) // _DIAGONAL_BATCH))
        return np.concatenate([piece.gram(piece).diagonal() for piece in pieces])

    def tile(self, other: "BatchedPoints") -> Array:
        if not (len(self) and len(other)):
            return np.empty((len(self), len(other)))
        A = choose(self.objects, self.index)
        with self.lock:
            values = self.function(A, A if other is self else choose(other.objects, other.index))
        return _checked(values, (len(self), len(other)))


class PairwisePoints(_FunctionPoints):
    cost = _PAIR_COST

    @classmethod
    def of(cls, function: Callable[[Any, Any], Any], objects: Any) -> _FunctionPoints:
        index = np.arange(count(objects))
        if scipy.sparse.issparse(objects):
            objects = scipy.sparse.csr_matrix(objects)  # whose rows stay two-dimensional
        elif narwhals.dependencies.is_into_dataframe(objects):
            objects = np.asarray(objects)
        return cls(function, list(objects), index)

    def _first(self) -> Any:
        return self.objects[self.index[0]]

    def _values(self, firsts: list[Any], seconds: list[Any]) -> Array:
        with self.lock:
            checkpoint()
            values = list(map(self.function, firsts, seconds))
        if values and (scipy.sparse.issparse(values[0]) or np.ndim(values[0])):  # x @ y.T of two rows
            values = [
                value.item() if np.size(value) == 1 else value
                for value in map(np.asarray, map(rows.dense, values))
            ]
        return _checked(values, (len(firsts),))

    def diagonal(self) -> Array:
        own = choose(self.objects, self.index)
        return self._values(own, own)

    def tile(self, other: "PairwisePoints") -> Array:
        tile, others = np.empty((len(self), len(other))), choose(other.objects, other.index)
        for i, x in enumerate(choose(self.objects, self.index)):
            if other is self:
                tile[i, i:] = tile[i:, i] = self._values([x] * (len(others) - i), others[i:])
            else:
                tile[i] = self._values([x] * len(others), others)
        return tile
