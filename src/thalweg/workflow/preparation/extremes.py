"""Telling real extremes from slips. A slip is one cell; a giant among the rows shows in two columns."""

from dataclasses import replace

import numpy as np
import polars as pl

from thalweg.tables import TableEncoder, TableModel
from thalweg.tables.columns.number import Number
from thalweg.tables.columns.statistics import mean_and_scale
from thalweg.tables.encoder import Features

_AGREEING = 0.8  # correlation; a slip that shares a level with one other row reaches 0.71
_CLEAR_TREND, _EXACT_TREND = 0.8, 0.99  # held-out R²
_REACH = 10.0  # ranges; a number farther out than this is a slip, however clear the trend


def real_extremes(encoder: TableEncoder, inputs: pl.DataFrame, y: np.ndarray) -> set[str]:
    """The columns that follow the target more closely with their wild values than with those held."""
    real = set()
    for column in encoder.columns_:
        if isinstance(column, Number) and len(column.scales) == 1 and column.scales[0].wild:
            numbers = column.read(inputs[column.name], []).numbers
            given = numbers > 0 if column.log else ~np.isnan(numbers)
            numbers = np.log(numbers[given]) if column.log else numbers[given]
            held = np.clip(numbers, *column.scales[0].limits(column.extrapolation))
            whole, tame = _agreement(np.column_stack([_standard(numbers), _standard(held)]), y[given])
            if whole > max(tame, _AGREEING):
                real.add(column.name)
    return real


def explains(features: Features, y: np.ndarray, tame: np.ndarray) -> bool:
    """Whether a feature accounts for the wild targets: a number that rises with them, or their level."""
    wild = y != tame
    if not wild.any() or features.ndim == 1:  # sequences
        return False
    if wild.sum() > 1 and _agreement(features, wild.astype(float)).max() > _AGREEING:
        return True
    common = 2 * (features != 0).sum(axis=0) > len(y)
    return bool(
        (common & (_agreement(features, y) > np.maximum(_agreement(features, tame), _AGREEING))).any()
    )


def follow_trend(model: TableModel) -> None:
    """Let a straight line that fits well run on beyond its training range, in the columns without slips."""
    units, held = model.units, model.validation
    fit = (held and (held.ordinary_r2 or held.scores.get("r2"))) or 0.0
    if fit < _CLEAR_TREND or units.log:
        return
    for column in getattr(model.encoder, "columns_", ()):
        if isinstance(column, Number) and not any(scale.wild for scale in column.scales):
            column.reach = _REACH
    # A price may be predicted below 0 by a line that is only roughly right.
    floor = units.low >= 0 and fit < _EXACT_TREND
    margin = _REACH * (units.high - units.low)
    model.units = replace(units, low=0.0 if floor else units.low - margin, high=units.high + margin)


def _standard(values: np.ndarray) -> np.ndarray:
    mean, scale = mean_and_scale(values)
    return (values - mean) / (scale or 1.0)


def _agreement(features: Features, y: np.ndarray) -> np.ndarray:
    """The size of each feature's correlation with `y`."""
    squares = (features * features).sum(axis=0)
    spread = np.sqrt(np.maximum(squares - features.sum(axis=0) ** 2 / len(y), 0) * len(y))
    return np.abs(_standard(y) @ features) / np.where(spread > 0, spread, np.inf)
