"""The shifts of columns and targets that a free intercept absorbs."""

from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from thalweg._runtime.arrays import Array


@dataclass(frozen=True)
class Origin:
    """Solvers see `X − columns` and `y − targets`. Only the intercept differs between the two views."""

    columns: Array = field(default_factory=lambda: np.zeros(0))
    targets: Array = 0.0

    @property
    def shifts(self) -> bool:
        return bool(self.columns.any() or np.any(self.targets))

    def _moved(self, w: Array, sign: int) -> Array:
        """In exact arithmetic, since the terms may cancel in all but their last digits."""
        if not self.shifts:
            return w
        w, shifted = w.copy(), np.flatnonzero(self.columns)
        for k, target in enumerate(np.broadcast_to(self.targets, w.shape[1])):
            offset = Fraction(target) - sum(Fraction(self.columns[j]) * Fraction(w[j, k]) for j in shifted)
            w[-1, k] = float(Fraction(w[-1, k]) + sign * offset)
        return w

    def outward(self, w: Array) -> Array:
        """Parameters for the user's data."""
        return self._moved(w, 1)

    def inward(self, w: Array) -> Array:
        return self._moved(w, -1)
