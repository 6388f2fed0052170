"""Telling real extreme values from errors of entry: an error is in one cell, a real one in two columns."""

from dataclasses import replace

import numpy as np
import polars as pl

from thalweg.tables import TableEncoder, TableModel
from thalweg.tables.columns.number import Number
from thalweg.tables.columns.statistics import mean_and_scale
from thalweg.tables.encoder import Features
from thalweg.workflow.preparation.transforms import is_skewed

_HIGH_CORRELATION = 0.8  # correlation; a slip that shares a level with one other row reaches 0.71
_CLEAR_TREND, _EXACT_TREND = 0.8, 0.99  # held-out R²
_TREND_MARGIN = 10.0  # ranges; a number farther out than this is a slip, however clear the trend
_NEAR_ZERO = 0.1  # of the largest target


def real_extremes(encoder: TableEncoder, inputs: pl.DataFrame, y: np.ndarray) -> set[str]:
    """The columns that correlate better with the target as they are than with their wild values clipped."""
    real = set()
    for column in encoder.columns_:
        if isinstance(column, Number) and len(column.distributions) == 1 and column.distributions[0].wild:
            numbers = column.read(inputs[column.name], []).numbers
            given = numbers > 0 if column.log else ~np.isnan(numbers)
            numbers = np.log(numbers[given]) if column.log else numbers[given]
            clipped = np.clip(numbers, *column.distributions[0].limits(column.extrapolation))
            as_given, when_clipped = _abs_correlation(
                np.column_stack([_standardised(numbers), _standardised(clipped)]), y[given]
            )
            if as_given > max(when_clipped, _HIGH_CORRELATION):
                real.add(column.name)
    return real


def explains(features: Features, y: np.ndarray, clipped: np.ndarray) -> bool:
    """Whether a feature accounts for the wild targets: a number that rises with them, or their level."""
    wild = y != clipped
    if not wild.any() or features.ndim == 1:  # sequences
        return False
    if wild.sum() > 1 and _abs_correlation(features, wild.astype(float)).max() > _HIGH_CORRELATION:
        return True
    common = 2 * (features != 0).sum(axis=0) > len(y)
    return bool(
        (
            common
            & (
                _abs_correlation(features, y)
                > np.maximum(_abs_correlation(features, clipped), _HIGH_CORRELATION)
            )
        ).any()
    )


def _held_out_r2(model: TableModel) -> float:
    validation = model.validation
    return (validation and (validation.ordinary_r2 or validation.scores.get("r2"))) or 0.0


def widen_limits(model: TableModel, y: np.ndarray) -> None:
    """Let an additive model that fits well predict far beyond its targets `y`. Its curves limit themselves.

    A trend in the logarithm compounds, so it has to be all but exact.
    """
    units, r2 = model.units, _held_out_r2(model)
    if r2 < (_EXACT_TREND if units.log else _CLEAR_TREND):
        return
    least, most = float(y.min()), float(y.max())
    margin = _TREND_MARGIN * (most - least)
    # Prices and the like show that they stop at 0: they come close to it, or trail off the other way.
    is_amount = 0 <= least < _NEAR_ZERO * most or is_skewed(y, None)
    low = 0.0 if is_amount and r2 < _EXACT_TREND else least - margin
    model.units = replace(units, low=low, high=most + margin)


def follow_trend(model: TableModel) -> None:
    """Let a straight line that fits well run on beyond its training range, in the columns without slips."""
    units, r2 = model.units, _held_out_r2(model)
    if r2 < _CLEAR_TREND or units.log:
        return
    for column in getattr(model.encoder, "columns_", ()):
        if isinstance(column, Number) and not any(distribution.wild for distribution in column.distributions):
            column.trend_margin = _TREND_MARGIN
    # A price may be predicted below 0 by a line that is only roughly right.
    floor = units.low >= 0 and r2 < _EXACT_TREND
    margin = _TREND_MARGIN * (units.high - units.low)
    model.units = replace(units, low=0.0 if floor else units.low - margin, high=units.high + margin)


def _standardised(values: np.ndarray) -> np.ndarray:
    mean, scale = mean_and_scale(values)
    return (values - mean) / (scale or 1.0)


def _abs_correlation(features: Features, y: np.ndarray) -> np.ndarray:
    """The absolute value of each feature's correlation with `y`."""
    squares = (features * features).sum(axis=0)
    spread = np.sqrt(np.maximum(squares - features.sum(axis=0) ** 2 / len(y), 0) * len(y))
    return np.abs(_standardised(y) @ features) / np.where(spread > 0, spread, np.inf)
