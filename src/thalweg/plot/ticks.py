"""Few ticks, written in full. Matplotlib's own labels use offsets, and mathematics that is slow to parse."""

import math

import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import LogLocator, MaxNLocator

from thalweg._runtime.arrays import Array
from thalweg.readings.wording import factor, quantity

_LONG_NUMBER = 1e6  # fewer of these fit side by side
_FEWEST_TICKS, _MOST_TICKS = 3, 6
_FACTORS = [1.01, 1.02, 1.05, 1.1, 1.25, 1.5, 2, 3, 5]  # from one tick of odds to the next; then powers of 10


def mark(axis: Axis, kind: str = "number") -> None:
    """For a plain "number", or for the readings of a `Gauge` of this kind."""
    low, high = axis.get_view_interval()
    if kind == "odds":
        ticks = _round_factors(low, high)
        axis.set_ticks(ticks, labels=list(map(factor, ticks)))
        return
    axis.set_major_locator(_locator(low, high, isinstance(axis, XAxis)))
    sign = "" if kind in ("number", "chance") else "+"
    scale, suffix = (100, "%") if kind in ("ratio", "chance") else (1, "")
    axis.set_major_formatter(lambda value, _: quantity(scale * value, scale * (high - low), sign) + suffix)


def number_ticks(values: Array, log: bool, most: int) -> tuple[Array, list[str]]:
    """Round numbers within the range of some increasing ones, and their labels."""
    low, high = values[0], values[-1]
    if log and high > 10 * low:
        steps = (1.0,) if high > 100 * low else (1.0, 2.0, 5.0)
        ticks = LogLocator(subs=steps, numticks=most).tick_values(low, high)
    else:
        locator = _locator(low, high, True, most)
        locator.set_params(integer=bool(np.all(values % 1 == 0)))
        ticks = locator.tick_values(low, high)
    within = np.array([tick for tick in ticks if low <= tick <= high])
    return within, [quantity(tick, min(high - low, tick) if log else high - low) for tick in within]


def date_ticks(values: Array, most: int) -> tuple[Array, list[str]]:
    """The same for dates, as Matplotlib's numbers of days. A label is no more exact than it needs to be."""
    low, high = values[[0, -1]]
    for unit in "Y", "M", "D", "h", "m", "s", "ms":
        first, last = (low - 1).astype(f"M8[{unit}]") + 1, high.astype(f"M8[{unit}]")
        if (count := int((last - first).astype(int)) + 1) >= _FEWEST_TICKS:
            break
    times = np.arange(first, last + 1, math.ceil(count / most)).astype("M8[m]" if unit == "h" else last.dtype)
    return dates.date2num(times), [str(time).replace("T", "\n") for time in times]


def _locator(low: float, high: float, across: bool, most: int = _MOST_TICKS) -> MaxNLocator:
    crowded = across and max(abs(low), abs(high)) > _LONG_NUMBER
    return MaxNLocator(most - 2 if crowded else most, steps=[1, 2, 5, 10])


def _round_factors(low: float, high: float) -> Array:
    """The logarithms, between `low` and `high`, of the powers of one round factor."""
    least = (high - low) / _MOST_TICKS
    step = next(
        (step for step in np.log(_FACTORS) if step >= least), np.log(10) * np.ceil(least / np.log(10))
    )
    return step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
