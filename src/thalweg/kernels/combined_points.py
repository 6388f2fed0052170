"""Points of kernels that are made of kernels. Their tiles are float64, whatever those of the parts are."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.threads import spans
from thalweg.kernels.points import Points, integer_power
from thalweg.matrices import Matrix

_SIDE, _LARGE_SIDE = 400, 1500  # of a tile: one that stays in cache, and one that outweighs a slow start
_FLOAT32_FACTORS = 1e12  # beyond this or its inverse, scaled coefficients could leave float32's range


class _CombinedPoints(Points):
    def __init__(self, *parts: Points) -> None:
        self.parts = parts
        self.cost = sum(part.cost for part in parts) + 1.0
        self.slow_start = any(part.slow_start for part in parts)

    def _changed(self, change: Callable[[Points], Points]) -> Self:
        changed = copy.copy(self)
        changed.parts = tuple(map(change, self.parts))
        return changed

    def __len__(self) -> int:
        return len(self.parts[0])

    def take(self, which: slice | Array) -> Self:
        return self._changed(lambda part: part.take(which))

    def alike(self, objects: Any) -> Points:
        return self._changed(lambda part: part.alike(objects)).bounded()

    def bounded(self) -> Self:
        """Itself, unless it overflows. No value of a kernel is above the largest on its diagonal."""
        with np.errstate(over="ignore"):
            if not np.isfinite(self.diagonal()).all():
                raise ValueError(
                    "The combined kernel overflows. Normalise its operands, or rescale the data."
                )
        return self

    def float32(self) -> Self:
        in_float32 = self._changed(lambda part: part.float32())
        return self if all(a is b for a, b in zip(in_float32.parts, self.parts, strict=True)) else in_float32

    def _cuts(self, other: Points, entries: int = 0) -> tuple[list[slice], list[slice]]:
        side = _LARGE_SIDE if self.slow_start else _SIDE
        return spans(len(self), -(-len(self) // side)), spans(len(other), -(-len(other) // side))

    def _tiles(self, other: Self) -> list[Array]:
        pairs = zip(self.parts, other.parts, strict=True)
        return [own.gram(theirs).astype(np.float64, copy=False) for own, theirs in pairs]


class SumPoints(_CombinedPoints):
    def diagonal(self) -> Array:
        return np.add(*(part.diagonal() for part in self.parts))

    def errors(self) -> Array:
        return np.maximum(*(part.errors() for part in self.parts)) + EPSILON

    def tile(self, other: Self) -> Array:
        return np.add(*self._tiles(other))

    def times(self, other: Any, coefficients: Array) -> Array:
        return np.add(
            *(own.times(theirs, coefficients) for own, theirs in zip(self.parts, other.parts, strict=True))
        )


class ProductPoints(_CombinedPoints):
    def diagonal(self) -> Array:
        return np.multiply(*(part.diagonal() for part in self.parts))

    def errors(self) -> Array:
        first, second = (part.errors() for part in self.parts)
        return first + second + first * second + EPSILON

    def tile(self, other: Self) -> Array:
        return np.multiply(*self._tiles(other))


class PowerPoints(_CombinedPoints):
    def __init__(self, part: Points, exponent: int) -> None:
        super().__init__(part)
        self.exponent = exponent

    def diagonal(self) -> Array:
        return integer_power(self.parts[0].diagonal(), self.exponent)

    def errors(self) -> Array:
        return np.expm1(self.exponent * (self.parts[0].errors() + EPSILON))

    def tile(self, other: Self) -> Array:
        return integer_power(self._tiles(other)[0], self.exponent)


class ScaledPoints(_CombinedPoints):
    """factor(x) k(x, y) factor(y). Products scale the coefficients, so they keep the speed of k."""

    def __init__(self, part: Points, multiple: float | None, factors: Array, moderate: bool) -> None:
        super().__init__(part)
        self.multiple, self.factors, self.moderate = multiple, factors, moderate

    @classmethod
    def of(cls, part: Points, multiple: float | None) -> "ScaledPoints":
        """A multiple of the kernel, or with None its normalised form."""
        if multiple is not None:
            factors = np.full(len(part), multiple**0.5)
        elif ((diagonal := part.diagonal()) < 0).any():
            raise ValueError(f"A kernel with k(x, x) = {diagonal.min():.3g}, below 0, cannot be normalised.")
        else:
            factors = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
        sizes = np.abs(np.log(factors[factors > 0]))
        return cls(part, multiple, factors, bool((sizes < np.log(_FLOAT32_FACTORS)).all())).bounded()

    def take(self, which: slice | Array) -> Self:
        return type(self)(self.parts[0].take(which), self.multiple, self.factors[which], self.moderate)

    def alike(self, objects: Any) -> Points:
        return self.of(self.parts[0].alike(objects), self.multiple)

    def float32(self) -> Self:
        return super().float32() if self.moderate else self

    def diagonal(self) -> Array:
        if self.multiple is None:
            return (self.factors > 0).astype(np.float64)
        return self.multiple * self.parts[0].diagonal()

    def errors(self) -> Array:
        """Normalising adds the rounding of the diagonal."""
        return self.parts[0].errors() * (2 if self.multiple is None else 1) + 4 * EPSILON

    def features(self) -> Matrix | None:
        return self.parts[0].scaled_features(self.factors)

    def scaled_features(self, factors: Array) -> Matrix | None:
        return self.parts[0].scaled_features(self.factors * factors)

    def _scaled(self, values: Array, other: Any) -> Array:
        values = values.astype(np.float64, copy=False)
        if self.multiple is None:
            values *= self.factors[:, None]
        values *= other.factors if self.multiple is None else self.multiple
        return values

    def tile(self, other: Self) -> Array:
        return self._scaled(self.parts[0].tile(other.parts[0]), other)

    def gram(self, other: Any) -> Array:
        return self._scaled(self.parts[0].gram(other.parts[0]), other)

    def times(self, other: Any, coefficients: Array) -> Array:
        return self.factors[:, None] * self.parts[0].times(
            other.parts[0], other.factors[:, None] * coefficients
        )
