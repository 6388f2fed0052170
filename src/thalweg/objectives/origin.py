"""The shifts of columns and targets that a free intercept absorbs."""

import math
from dataclasses import dataclass, field

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.caching import cached_property


def _halves(x: Array) -> tuple[Array, Array]:
    """Two parts of 26 bits that add up to `x`, so that products of parts are exact (Veltkamp)."""
    scaled = (2.0**27 + 1) * x
    high = scaled - (scaled - x)
    return high, x - high


def _exact_products(a: Array, b: Array) -> Array:
    """The rounded products and their errors, which together sum to a·b exactly (Dekker)."""
    (a_high, a_low), (b_high, b_low), rounded = _halves(a), _halves(b), a * b
    errors = a_high * b_high - rounded + a_high * b_low + a_low * b_high + a_low * b_low
    return np.concatenate([rounded, errors])


@dataclass(frozen=True)
class Origin:
    """Solvers see `X − columns` and `y − targets`. Only the intercept differs between the two views."""

    columns: Array = field(default_factory=lambda: np.zeros(0))
    targets: Array | float = 0.0

    @cached_property
    def shifts(self) -> bool:
        return bool(np.count_nonzero(self.columns) or np.count_nonzero(self.targets))

    def _moved(self, w: Array, sign: int) -> Array:
        """In exact arithmetic, since the terms may cancel in all but their last digits."""
        if not self.shifts:
            return w
        flat, shifted = w.reshape(len(w), -1).copy(), np.flatnonzero(self.columns)
        used = shifted[flat[shifted].any(axis=1)]
        targets = np.broadcast_to(sign * self.targets, w.shape[1:]).ravel()
        terms = np.vstack([flat[-1], targets, _exact_products(-sign * self.columns[used, None], flat[used])])
        flat[-1] = [math.fsum(column) for column in terms.T.tolist()]
        return flat.reshape(w.shape)

    def outward(self, w: Array) -> Array:
        """Parameters for the user's data."""
        return self._moved(w, 1)

    def inward(self, w: Array) -> Array:
        return self._moved(w, -1)
