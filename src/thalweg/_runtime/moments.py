"""Means and standard deviations that can be merged over the partitions of some data."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

Values = TypeVar("Values", float, np.ndarray)  # for one column, or an entry for each of several


@dataclass(frozen=True)
class Moments(Generic[Values]):
    """The moments of rows with this `total` weight. Those of two sets of rows are merged with `+`."""

    total: float
    mean: Values
    std: Values

    def __add__(self, other: "Moments[Values]") -> "Moments[Values]":
        """Pool the variances within the two sets and that between them, with no square to overflow."""
        if not (self.total and other.total):
            return self if self.total else other
        total = self.total + other.total
        ours, theirs = self.total / total, other.total / total
        half_step = other.mean / 2 - self.mean / 2  # the whole difference may overflow
        within = np.hypot(self.std * ours**0.5, other.std * theirs**0.5)
        between = half_step * (2 * (ours * theirs) ** 0.5)
        return Moments(total, self.mean + theirs * half_step + theirs * half_step, np.hypot(within, between))
