"""Transforms of a numeric target, and the limits that keep one wild row from doing harm."""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from thalweg.tables.columns.statistics import mean_and_scale
from thalweg.tables.model import Units

_SKEWED = 0.5  # below this skewness, the logarithm is nearly a straight line over the bulk of the rows
_MARGIN = 1.0  # a prediction may leave the target's range by this many times its width
_FEWEST_VALUES = 12  # different ones, to tell what is ordinary
_WILD_GAP = 10.0  # times the nearer values' distance from the median; heavy tails thin out without such a gap
# Of the rows, besides one; more than this are a group of their own, such as the large claims of an insurer.
_WILD_SHARE, _WILD_SHARE_IF_ADDITIVE = 0.01, 0.002


class Transform(IntEnum):
    """What the estimator is fitted to, from the simplest up."""

    PLAIN = 0
    LOG = 1
    WEIGHTED_LOG = 2  # by the target, since an error of 1% costs more of its units where it is large


# A transform must gain this much over the plain one, which is the easiest to read and extrapolates gently.
HANDICAPS = {Transform.PLAIN: 1.0, Transform.LOG: 1.02, Transform.WEIGHTED_LOG: 1.03}


def inlier_range(y: np.ndarray, additive: bool = False) -> tuple[float, float]:
    """The range of `y`, without the few values that lie beyond a huge gap."""
    values, counts = np.unique(y, return_counts=True)
    most = 1 + (_WILD_SHARE_IF_ADDITIVE if additive else _WILD_SHARE) * len(y)
    return -_highest_inlier(-values[::-1], counts[::-1], most), _highest_inlier(values, counts, most)


def _highest_inlier(values: np.ndarray, counts: np.ndarray, most_wild: float) -> float:
    if len(values) >= _FEWEST_VALUES:
        rows, first = counts.sum(), 3 * len(values) // 4
        tail, above = values[first:], rows - counts.cumsum()[first:-1]
        gaps = np.diff(tail) / _WILD_GAP > tail[:-1] - values[len(values) // 2]
        if len(edges := tail[:-1][gaps & (above <= most_wild)]):
            return float(edges[0])
    return float(values[-1])


def is_skewed(y: np.ndarray, weights: np.ndarray | None) -> bool:
    """Whether `y` is positive with a long upper tail, so that its logarithm is worth a try."""
    mean, scale = mean_and_scale(y, weights)
    return bool(y.min() > 0 and scale and np.average(((y - mean) / scale) ** 3, weights=weights) > _SKEWED)


def learn_units(y: np.ndarray, weights: np.ndarray | None, log: bool, standardise: bool) -> Units:
    offset, scale = mean_and_scale(np.log(y) if log else y, weights) if standardise else (0.0, 1.0)
    least, most = float(y.min()), float(y.max())
    low, high = least - _MARGIN * (most - least), most + _MARGIN * (most - least)
    low = max(low, 0.0) if least >= 0 else low
    return Units(log=log, offset=offset, scale=scale or 1.0, low=low, high=high)


def bias_corrected(units: Units, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Units:
    """Logarithmic units in which the predictions for these rows have the mean of `y`.

    Unlike Duan's mean of ratios, this ratio of means is not swayed by a row with a tiny prediction.
    """
    predicted, _ = mean_and_scale(units.restore(outputs), weights)
    return replace(units, factor=mean_and_scale(y, weights)[0] / predicted)
