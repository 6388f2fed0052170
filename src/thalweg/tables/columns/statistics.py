"""Statistics of bounded size that add up over the partitions of a table."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from thalweg._runtime.memory import allowance
from thalweg._runtime.moments import Moments

_ROUNDING = 4 * np.finfo(float).eps
_ENDS = 11  # values kept at each end of a column, so up to ten on a side can be found wild
_CHANCE = 30  # among n values, a gap of 1 + this / sqrt(n) widths is rare even with a heavy tail
_MARKS = 1000  # evenly ranked values, from which quantiles come
MOST_KEPT = 1_000_000  # levels or terms; twice as many, about 60 MB, are counted
_ALWAYS_KEPT, _BYTES_FOR_ONE_KEPT = 300_000, 1000  # where memory is short; merging takes several copies


def mean_and_scale(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """Mean and standard deviation, without overflow. Variation that is only rounding counts as 0."""
    low, high = float(values.min()), float(values.max())
    size = math.ldexp(0.5, math.frexp(max(-low, high))[1])  # a power of two divides exactly
    if high / size - low / size <= _ROUNDING:
        return float(values[0]), 0.0
    small = values / size
    total = len(values) if weights is None else weights.sum()
    mean = (small if weights is None else small * weights).sum() / total
    small -= mean
    small *= small
    variance = (small if weights is None else small * weights).sum() / total
    return float(mean) * size, math.sqrt(variance) * size


def moments_of(values: np.ndarray, weights: np.ndarray | None = None) -> Moments[float]:
    if not len(values):
        return Moments(0, 0.0, 0.0)
    return Moments(len(values) if weights is None else float(weights.sum()), *mean_and_scale(values, weights))


@dataclass(frozen=True)
class Sketch:
    """The lowest and highest values of a column, and the moments of those between them.

    Both merge exactly. The marks, which serve only to show the column, merge to about a thousandth in rank.
    """

    ends: np.ndarray  # sorted
    middle: Moments[float]
    marks: np.ndarray  # sorted

    @classmethod
    def of(cls, values: np.ndarray) -> "Sketch":
        values = np.sort(values)
        values = values[: np.searchsorted(values, np.nan)]
        return cls(*_split(values, Moments(0, 0.0, 0.0)), _evenly(values, _MARKS))

    def __add__(self, other: "Sketch") -> "Sketch":
        if not (len(self) and len(other)):
            return self if len(self) else other
        marks = np.concatenate([self.marks, other.marks])
        rows = np.concatenate([np.full(len(one.marks), len(one) / len(one.marks)) for one in (self, other)])
        order = np.argsort(marks)
        # A random start, though the same each time, lets a small partition move the marks of many rows.
        size, count = len(self) + len(other), min(_MARKS, len(marks))
        ranks = (np.arange(count) + np.random.default_rng(size).uniform(0.01, 0.99)) * size / count
        marks = marks[order[np.searchsorted(np.cumsum(rows[order]), ranks)]]
        ends = np.sort(np.concatenate([self.ends, other.ends]))
        return Sketch(*_split(ends, self.middle + other.middle), marks)

    def quantiles(self, count: int) -> list[float]:
        """Up to `count` values that stand for equal shares of the rows."""
        return _evenly(self.marks, count).tolist()

    def __len__(self) -> int:
        return len(self.ends) + int(self.middle.total)

    def moments(self, low: float, high: float) -> Moments[float]:
        """The moments of all values, with the ends held within these limits."""
        first, last = float(self.ends[0]), float(self.ends[-1])
        if last - first <= _ROUNDING * max(-first, last):
            return Moments(len(self), first, 0.0)
        return self.middle + moments_of(np.minimum(np.maximum(self.ends, low), high))

    def usual_range(self) -> tuple[float, float]:
        """The range without the few values that a gap wider than the rest of the range sets apart."""
        ends, doubted = self.ends.tolist(), min(_ENDS - 1, len(self) // 10)
        inner_low, inner_high = low, high = ends[doubted], ends[-1 - doubted]
        if low == high:
            return ends[0], ends[-1]
        widths = 1 + _CHANCE / math.sqrt(len(self))
        for below, above in zip(reversed(ends[:doubted]), ends[len(ends) - doubted :], strict=True):
            if low - below <= widths * (inner_high - low):
                low = below
            if above - high <= widths * (high - inner_low):
                high = above
        return low, high


def _split(ordered: np.ndarray, middle: Moments[float]) -> tuple[np.ndarray, Moments[float]]:
    """The ends of sorted values, and `middle` with the values between them added."""
    if len(ordered) <= 2 * _ENDS:
        return ordered.copy(), middle
    return np.concatenate([ordered[:_ENDS], ordered[-_ENDS:]]), middle + moments_of(ordered[_ENDS:-_ENDS])


def _evenly(ordered: np.ndarray, count: int) -> np.ndarray:
    if len(ordered) <= count:
        return ordered.copy()
    return ordered[np.arange(1, 2 * count, 2) * len(ordered) // (2 * count)]


@dataclass(frozen=True)
class Counts:
    """The rows that hold each level or term. A sum that grows too long drops the rarest."""

    frame: pl.DataFrame  # `value` and `rows`

    @classmethod
    def of(cls, values: pl.Series, rows: np.ndarray) -> "Counts":
        return cls(pl.DataFrame({"value": values, "rows": rows.astype(np.int64)}))

    def __add__(self, other: "Counts") -> "Counts":
        return Counts.total([self, other])

    @staticmethod
    def total(parts: list["Counts"]) -> "Counts":
        total = Counts(pl.concat([part.frame for part in parts]).group_by("value").sum())
        most = int(min(MOST_KEPT, max(_ALWAYS_KEPT, allowance() / _BYTES_FOR_ONE_KEPT)))
        return total if len(total.frame) <= 2 * most else Counts(total.commonest(most))

    def commonest(self, most: int, min_rows: int = 1) -> pl.DataFrame:
        kept = self.frame.filter(pl.col("rows") >= min_rows)
        return kept.sort("rows", "value", descending=[True, False]).head(most)
