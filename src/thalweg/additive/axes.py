"""The axis of a term's table: knots with straight lines between them, or levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy.sparse import csr_array

from thalweg._runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class Knots:
    """A hat function at each knot, and an indicator after them if training had missing values."""

    knots: Array  # increasing
    missing: bool

    @classmethod
    def of(cls, x: Array, weights: Array, count: int) -> "Knots":
        """At most `count` of the values, spaced halfway between equal numbers of rows and of distinct values.

        So a value that many rows share is a knot, and a long tail still gets some.
        """
        given = ~np.isnan(x)
        values, places = np.unique(x[given], return_inverse=True)
        if len(values) > count:
            mass = np.bincount(places, weights[given])
            position = mid_ranks(mass) + np.linspace(0, 1, len(values))
            wanted = np.linspace(position[0], position[-1], count)
            values = values[np.unique(position.searchsorted(wanted - 1e-9))]
        return cls(values, not given.all())

    @property
    def size(self) -> int:
        return len(self.knots) + self.missing

    @property
    def points(self) -> Array:
        """The value that each entry stands for."""
        return np.append(self.knots, [np.nan] * self.missing)

    def locate(self, x: Array) -> tuple[Array, Array]:
        """The two entries of the axis that each value lies between, and its share in each: (rows, 2).

        A value beyond the knots counts as the last. One that is missing for the first time has no share.
        """
        last = len(self.knots) - 1
        position = np.interp(x, self.knots, np.arange(last + 1.0))
        absent = np.isnan(x)
        position[absent] = 0.0
        lower = np.minimum(position.astype(np.int32), max(last - 1, 0))
        entries = np.column_stack([lower, np.minimum(lower + 1, last)])
        shares = np.column_stack([1 - (position - lower), position - lower])
        entries[absent], shares[absent] = self.size - 1, (self.missing, 0.0)
        return entries, shares


@dataclass(frozen=True)
class Levels:
    """An indicator for each of the first `size` codes. The last one also takes all higher codes."""

    size: int

    @property
    def points(self) -> Array:
        return np.arange(float(self.size))

    def locate(self, x: Array) -> tuple[Array, Array]:
        """Each code's entry, and a share of 1 in it; or of 0 for an unknown level: (rows, 1)."""
        known = x >= 0
        entries = np.where(known, np.minimum(x, self.size - 1), 0).astype(np.int32)
        return entries[:, None], known[:, None].astype(np.float64)


Axis = Knots | Levels


def mid_ranks(mass: Array) -> Array:
    """The share of the rows below each of some sorted values, with half of its own."""
    return (np.cumsum(mass) - mass / 2) / mass.sum()


def table_size(axes: Sequence[Axis]) -> int:
    return prod(axis.size for axis in axes)


def locate(axes: Sequence[Axis], columns: Sequence[Array]) -> tuple[Array, Array]:
    """Each row's entries in the flattened table with these axes, and its shares in them."""
    entries, shares = axes[0].locate(columns[0])
    for axis, x in zip(axes[1:], columns[1:], strict=True):
        own_entries, own_shares = axis.locate(x)
        entries = np.column_stack([a * axis.size + b for a in entries.T for b in own_entries.T])
        shares = np.column_stack([a * b for a in shares.T for b in own_shares.T])
    return entries, shares


def basis_matrix(entries: Array, shares: Array, size: int) -> csr_array:
    """The sparse matrix that interpolates a flattened table of this size at each row."""
    n_samples, per_row = entries.shape
    starts = np.arange(0, entries.size + 1, per_row, dtype=np.int32 if entries.size < 2**31 else np.int64)
    return csr_array((shares.ravel(), entries.ravel(), starts), shape=(n_samples, size))
