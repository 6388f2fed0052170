"""Kernels that the user computes: any function, or a ready Gram matrix."""

import weakref
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import narwhals.dependencies
import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.forks import Lock
from thalweg._runtime.threads import checkpoint, spans
from thalweg.kernels import rows
from thalweg.kernels.base import Domain, Kernel
from thalweg.kernels.objects import choose, count
from thalweg.kernels.points import Points, Tabulated

# Nanoseconds for an entry. They are not measured, since a fit must not depend on the clock.
_PAIR_COST = 3000.0
_BATCH_COST = 100.0
_DIAGONAL_BATCH = 64  # objects whose whole Gram matrix costs about as much as the call

# A function need not be thread-safe, so one thread at a time calls it.
_locks: weakref.WeakValueDictionary[int, Lock] = weakref.WeakValueDictionary()


class Function(Kernel):
    """Any function as a kernel, over any Python objects. A plain function given as a kernel becomes one.

    It is either pairwise, `function(x, y)` → number, or `batched`, `function(A, B)` → Gram matrix, as in
    scikit-learn. By default two trial calls on a few objects tell which. A pairwise function gets the items
    of a list, or the rows of a matrix or data frame.

    >>> Function(lambda a, b: len(a & b))([{1, 2}, {2, 3, 4}])
    array([[2., 1.],
           [1., 3.]])
    """

    def __init__(self, function: Callable[[Any, Any], Any], batched: bool | None = None) -> None:
        self.function = function
        self.batched = batched

    def fitted(self, objects: Any, weights: Array) -> "Function":
        if not callable(self.function):
            raise TypeError(f"function must be callable, not {self.function!r}.")
        if self.batched not in (None, True, False):
            raise ValueError(f"batched must be True, False or None, not {self.batched!r}.")
        return Function(self.function, self._takes_batches(objects) if self.batched is None else self.batched)

    def _takes_batches(self, objects: Any) -> bool:
        """Both orders are tried, since a pairwise formula can broadcast to one shape by chance."""
        size = count(objects)
        with suppress(Exception), np.errstate(all="ignore"):  # a pairwise function may fail in any way
            two, three = (choose(objects, np.arange(length) % max(size, 1)) for length in (2, 3))
            return np.shape(self.function(two, three)) + np.shape(self.function(three, two)) == (2, 3, 3, 2)
        return False

    def points(self, objects: Any) -> Points:
        return (_Batches if self.batched else _Pairs).of(self.function, objects)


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


class _Called(Points):
    def __init__(self, function: Callable[[Any, Any], Any], objects: Any, index: Array) -> None:
        self.function, self.objects, self.index = function, objects, index
        self.lock = _locks.setdefault(id(function), Lock())

    @classmethod
    def of(cls, function: Callable[[Any, Any], Any], objects: Any) -> "_Called":
        index = np.arange(count(objects))
        return cls(function, objects.tocsr() if scipy.sparse.issparse(objects) else objects, index)

    def __len__(self) -> int:
        return len(self.index)

    def take(self, which: slice | Array) -> "_Called":
        return type(self)(self.function, self.objects, self.index[which])

    def alike(self, objects: Any) -> "_Called":
        return self.of(self.function, objects)

    @abstractmethod
    def _first(self) -> Any:
        """An argument for the function, made of the first object."""

    def errors(self) -> Array:
        """A function that answers in float32 is taken to compute in it."""
        with self.lock:
            single = (
                len(self)
                and np.asarray(rows.dense(self.function(self._first(), self._first()))).dtype == np.float32
            )
        return super().errors() * (np.finfo(np.float32).eps / EPSILON if single else 1)


class _Batches(_Called):
    cost = _BATCH_COST

    def _first(self) -> Any:
        return choose(self.objects, self.index[:1])

    def diagonal(self) -> Array:
        pieces = self._pieces(spans(len(self), len(self) // _DIAGONAL_BATCH))
        return np.concatenate([piece.gram(piece).diagonal() for piece in pieces])

    def tile(self, other: "_Batches") -> Array:
        if not (len(self) and len(other)):
            return np.empty((len(self), len(other)))
        A = choose(self.objects, self.index)
        with self.lock:
            values = self.function(A, A if other is self else choose(other.objects, other.index))
        return _checked(values, (len(self), len(other)))


class _Pairs(_Called):
    cost = _PAIR_COST

    @classmethod
    def of(cls, function: Callable[[Any, Any], Any], objects: Any) -> _Called:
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

    def tile(self, other: "_Pairs") -> Array:
        tile, others = np.empty((len(self), len(other))), choose(other.objects, other.index)
        for i, x in enumerate(choose(self.objects, self.index)):
            if other is self:
                tile[i, i:] = tile[i:, i] = self._values([x] * (len(others) - i), others[i:])
            else:
                tile[i] = self._values([x] * len(others), others)
        return tile


class Precomputed(Kernel):
    """The objects are rows of a Gram matrix: n × n to fit; m × n, against the training rows, to predict."""

    domain: Domain = "gram"

    def points(self, objects: Any) -> Points:
        values = self.checked(objects)
        if values.shape[0] != values.shape[1]:
            raise ValueError(
                f"A precomputed kernel needs a square matrix to fit, not one of shape {values.shape}."
            )
        return Tabulated.square(values)

    @staticmethod
    def checked(objects: Any, width: int | None = None) -> Array:
        """The values as a dense, finite array in float32 or float64, with so many columns."""
        values = rows.dense(rows.as_rows(objects, width))
        values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
        if not all(rows.by_blocks(lambda span: np.isfinite(values[span]).all(), values)):
            raise rows.bad_values(values, "The precomputed kernel")
        return values

    def __call__(self, A: Any, B: Any = None) -> Array:
        """`A` itself, which has a column for each row of `B`."""
        return self.checked(A, count(A if B is None else B)).astype(np.float64)
