"""What training showed of some numbers, and how far beyond that they may go."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from thalweg.tables.columns.statistics import Sketch

_QUANTILES = 25  # enough for a smooth curve of the column's effect


@dataclass
class Distribution:
    """The training values in one unit, after the logarithm if there is one."""

    unit: str
    share: float  # of the rows
    mean: float = 0.0
    std: float = 0.0  # 0 if the values are all equal
    low: float = 0.0  # the range, without wild values
    high: float = 0.0
    quantiles: list[float] = field(default_factory=list)
    wild: bool = False  # whether training had any

    @classmethod
    def of(cls, unit: str, sketch: Sketch, rows: int, extrapolation: float | None, trusted: bool) -> Self:
        self = cls(unit, len(sketch) / rows, quantiles=sketch.quantiles(_QUANTILES))
        if not len(sketch):
            return self
        full_range = float(sketch.ends[0]), float(sketch.ends[-1])
        self.low, self.high = full_range if trusted else sketch.usual_range()
        self.wild = (self.low, self.high) != full_range
        if self.wild:
            self.mean = sketch.moments(self.low, self.high).mean  # `limits` needs one
        moments = sketch.moments(*(self.limits(extrapolation) if self.wild else full_range))
        self.mean, self.std = float(moments.mean), float(moments.std)
        return self

    def limits(self, extrapolation: float | None) -> tuple[float, float]:
        """The range and its margins. A long tail on one side is no reason to go far on the other."""
        if extrapolation is None:
            return -math.inf, math.inf
        low, mean, high = self.low / 2, self.mean / 2, self.high / 2  # halves cannot overflow
        below, above = (
            2 * extrapolation * min(high - low, 2 * max(0, side)) for side in (mean - low, high - mean)
        )
        return self.low - below, self.high + above

    def within(self, values: np.ndarray, margin: float) -> np.ndarray:
        """Which values lie in the range, widened on each side by `margin` times its length."""
        distance = margin and margin * (self.high - self.low)
        return (values >= self.low - distance) & (values <= self.high + distance)
