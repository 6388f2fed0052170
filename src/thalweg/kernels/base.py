"""What every kernel provides, and the kernels that its operators build from kernels and plain functions.

In a grid search the operands have nested names, such as `first__gamma`.
"""

import copy
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, Self, TypeVar

import numpy as np

from thalweg._runtime import threads
from thalweg._runtime.arrays import Array
from thalweg._runtime.parameters import Parameters
from thalweg.kernels.combined_points import PowerPoints, ProductPoints, ScaledPoints, SumPoints
from thalweg.kernels.function_points import BatchedPoints, PairwisePoints
from thalweg.kernels.objects import choose, count
from thalweg.kernels.points import Points

Domain = Literal["vectors", "strings", "objects", "gram"]


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def check_integer(name: str, value: Any, low: int) -> int:
    if not (is_number(value) and value == int(value) and value >= low):
        raise ValueError(f"{name} must be a whole number of {low} or more, not {value!r}.")
    return int(value)


class Kernel(Parameters, ABC):
    """An inner product between objects, in some space of features.

    `kernel(A, B)` is the Gram matrix. `k1 + k2`, `k1 * k2`, `2 * k`, `k ** 2` and `k.normalized()` are
    kernels too, and either operand of a sum or product may be a plain function.
    """

    __array_ufunc__ = None  # so that a NumPy number times a kernel is a kernel

    @property
    def domain(self) -> Domain:
        """What it takes: rows of numbers, `str`, any objects, or rows of a Gram matrix."""
        return "objects"

    @property
    def definite(self) -> bool:
        """Whether it is positive semi-definite by construction. If not, a fit tests it on the data."""
        return False

    def fitted(self, objects: Any, weights: Array) -> "Kernel":
        """Check the parameters, and return a kernel in which those that depend on the data are fixed."""
        return self

    @abstractmethod
    def points(self, objects: Any) -> Points:
        """Check the objects and prepare them. Called only on a kernel that `fitted` returned."""

    def __call__(self, A: Any, B: Any = None) -> Array:
        """The Gram matrix, with a row for each of `A` and a column for each of `B` (by default `A`).

        Parameters that depend on the data, such as `gamma="scale"`, are taken from `B`.
        """
        B = A if B is None else B
        with threads.using(None):
            columns = self.fitted(B, np.ones(count(B))).points(B)
            return (columns if A is B else columns.alike(A)).gram(columns)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = super().get_params()
        operands = {name: value for name, value in own.items() if deep and isinstance(value, Kernel)}
        return own | {
            f"{name}__{key}": value for name, k in operands.items() for key, value in k.get_params().items()
        }

    def set_params(self, **params: Any) -> Self:
        for key in sorted(params, key=len):  # an operand is replaced before its own parameters are set
            name, _, inner = key.partition("__")
            if inner and isinstance(operand := vars(self).get(name), Kernel):
                operand.set_params(**{inner: params[key]})
            else:
                super().set_params(**{key: params[key]})
        return self

    def normalized(self) -> "Kernel":
        """k(x, y) / √(k(x, x) k(y, y)), or 0 where either is 0."""
        return Normalized(self)

    def __add__(self, other: Any) -> "Kernel":
        return Sum(self, other) if callable(other) else NotImplemented

    def __radd__(self, other: Any) -> "Kernel":
        if is_number(other) and other == 0:  # where `sum` starts
            return self
        return Sum(other, self) if callable(other) else NotImplemented

    def __mul__(self, other: Any) -> "Kernel":
        return Product(self, other) if callable(other) else Multiple(self, other).checked()

    def __rmul__(self, other: Any) -> "Kernel":
        return Product(other, self) if callable(other) else self * other

    def __pow__(self, exponent: int) -> "Kernel":
        return Power(self, exponent).checked()


_NAMED: dict[str, type[Kernel]] = {}
_ALIASES = {"poly": "polynomial", "rbf": "gaussian"}
KernelClass = TypeVar("KernelClass", bound=type[Kernel])


def named(kernel: KernelClass) -> KernelClass:
    """Let `as_kernel` take this class's name in lower case. Its constructor must need no arguments."""
    _NAMED[kernel.__name__.lower()] = kernel
    return kernel


def as_kernel(kernel: Any) -> Kernel:
    """A `Kernel` from a kernel, a function, a name, or None for the Gaussian.

    >>> as_kernel("rbf")
    Gaussian(gamma='scale')
    """
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type) and issubclass(kernel, Kernel):
        raise TypeError(f"kernel must be an instance: write {kernel.__name__}(), not {kernel.__name__}.")
    if callable(kernel):
        return Function(kernel)
    name = "gaussian" if kernel is None else kernel
    if not isinstance(name, str) or _ALIASES.get(name, name) not in _NAMED:
        names = ", ".join(map(repr, sorted([*_NAMED, *_ALIASES])))
        raise ValueError(f"kernel must be a Kernel, a function or one of {names}; not {kernel!r}.")
    return _NAMED[_ALIASES.get(name, name)]()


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
        return (BatchedPoints if self.batched else PairwisePoints).of(self.function, objects)


class _Compound(Kernel):
    _OPERANDS: tuple[str, ...] = ("kernel",)

    def _operands(self) -> list[Kernel]:
        return [as_kernel(getattr(self, name)) for name in self._OPERANDS]

    @property
    def domain(self) -> Domain:
        domains = {operand.domain for operand in self._operands()} - {"objects"}
        if "gram" in domains:
            raise ValueError("A precomputed kernel cannot be an operand. Combine the matrices themselves.")
        if len(domains) > 1:
            raise ValueError(f"{self!r} mixes a kernel on strings with one on vectors.")
        return domains.pop() if domains else "objects"

    @property
    def definite(self) -> bool:
        return all(operand.definite for operand in self._operands())

    def checked(self) -> Self:
        """Itself, if the operands go together and the parameters are valid."""
        _ = self.domain
        return self

    def fitted(self, objects: Any, weights: Array) -> Self:
        operands = (operand.fitted(objects, weights) for operand in self.checked()._operands())
        return copy.copy(self).set_params(**dict(zip(self._OPERANDS, operands, strict=True)))

    def _parts(self, objects: Any) -> list[Points]:
        return [operand.points(objects) for operand in self._operands()]


class _Binary(_Compound):
    _OPERANDS = ("first", "second")

    def __init__(self, first: Any, second: Any) -> None:
        self.first = first
        self.second = second


class Sum(_Binary):
    """`first + second`

    >>> from thalweg.kernels import Gaussian, Linear
    >>> (Linear() + 2 * Gaussian()).set_params(second__kernel__gamma=0.5)
    Sum(first=Linear(), second=Multiple(kernel=Gaussian(gamma=0.5), factor=2))
    """

    def points(self, objects: Any) -> Points:
        return SumPoints(*self._parts(objects))


class Product(_Binary):
    """`first * second`"""

    def points(self, objects: Any) -> Points:
        return ProductPoints(*self._parts(objects)).bounded()


class Multiple(_Compound):
    """`factor * kernel`, for a factor above 0."""

    def __init__(self, kernel: Any, factor: float) -> None:
        self.kernel = kernel
        self.factor = factor

    def checked(self) -> Self:
        if not (is_number(self.factor) and self.factor > 0):
            raise ValueError(f"A kernel's factor must be a number above 0, not {self.factor!r}.")
        return super().checked()

    def points(self, objects: Any) -> Points:
        return ScaledPoints.of(self._parts(objects)[0], float(self.factor))


class Power(_Compound):
    """`kernel ** exponent`, for a whole exponent of 1 or more."""

    def __init__(self, kernel: Any, exponent: int) -> None:
        self.kernel = kernel
        self.exponent = exponent

    def checked(self) -> Self:
        check_integer("A kernel's exponent", self.exponent, 1)
        return super().checked()

    def points(self, objects: Any) -> Points:
        return PowerPoints(self._parts(objects)[0], exponent=int(self.exponent)).bounded()


class Normalized(_Compound):
    """`kernel.normalized()`: k(x, y) / √(k(x, x) k(y, y)), or 0 where either is 0.

    >>> from thalweg.kernels import Linear
    >>> Linear().normalized()([[3, 4], [0, 0]], [[1, 0]])
    array([[0.6],
           [0. ]])
    """

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def points(self, objects: Any) -> Points:
        return ScaledPoints.of(self._parts(objects)[0], None)
