"""Held-out outputs, boiled down to what a report shows. Only the worst misses tell of single rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.metrics import roc_curve

_FEWEST_IN_A_BIN = 5
_ROC_POINTS, _ROC_CLASSES = 101, 10
_CALIBRATION_BINS, _RESIDUAL_BINS, _HISTOGRAM_BINS = 10, 30, 40
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_THRESHOLDS = np.array([0.1, 0.2, 0.5, 1, 2, 5, *range(10, 100, 10), 95, 99]) / 100
_MISSES = 10
_FEWEST_FOR_QUANTILES = 20  # rows in a bin
_TAIL = 0.01  # of the errors on each side, which would squeeze the rest of a histogram into one bin


def summarise_classes(y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> dict[str, Any]:
    """`confusion`, `roc`, `calibration` and `thresholds`, from log-probabilities up to a constant a row."""
    count, logs, predicted = scores.shape[1], log_softmax(scores, axis=1), scores.argmax(axis=1)
    weights = np.ones(len(y)) if weights is None else weights
    confusion = np.bincount(y * count + predicted, weights, count * count).reshape(count, count)
    commonest = np.argsort(-confusion.sum(axis=1), kind="stable")[:_ROC_CLASSES]
    roc = {
        place: _roc(y == place, logs[:, place], weights)
        for place in ([1] if count == 2 else sorted(commonest.tolist()))
        if 0 < np.count_nonzero(y == place) < len(y)
    }
    judged = np.ones_like(y) if count == 2 else predicted
    claims = np.column_stack([np.exp(logs[np.arange(len(y)), judged]), y == judged])
    calibration = [
        [*np.average(claims[rows], axis=0, weights=weights[rows]), len(rows)]
        for rows in _bins(claims[:, 0], _CALIBRATION_BINS, _FEWEST_IN_A_BIN)
    ]
    thresholds = {
        place: _by_threshold(y == place, np.exp(logs[:, place]), weights)
        for place in sorted(commonest.tolist())
        if 0 < np.count_nonzero(y == place) < len(y)
    }
    return {
        "confusion": confusion,
        "roc": roc,
        "calibration": np.reshape(calibration, (-1, 3)),
        "thresholds": thresholds,
    }


def summarise_errors(y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None) -> dict[str, Any]:
    """`residuals` and `histogram`."""
    errors, weights = y - predictions, np.ones(len(y)) if weights is None else weights
    residuals = [
        [
            *np.average([predictions[rows], y[rows]], axis=1, weights=weights[rows]),
            *np.quantile(errors[rows], _QUANTILES),
        ]
        for rows in _bins(predictions, _RESIDUAL_BINS, _FEWEST_FOR_QUANTILES)
    ]
    count = int(np.clip(len(y) // _FEWEST_IN_A_BIN, 1, _HISTOGRAM_BINS))
    low, high = np.quantile(errors, [_TAIL, 1 - _TAIL])
    edges = np.linspace(low, high, count + 1)
    shares = np.histogram(errors, edges, weights=weights / weights.sum())[0]
    return {
        "residuals": np.reshape(residuals, (-1, 2 + len(_QUANTILES))),
        "histogram": np.column_stack([edges[:-1], edges[1:], shares]),
    }


def worst_misses(y: np.ndarray, outputs: np.ndarray, place: Callable[[int], str]) -> dict[str, Any]:
    """`misses` and `miss_places`: the largest errors, or the wrong rows whose class got the least chance."""
    if outputs.ndim == 1:
        rows = _largest(np.abs(y - outputs))
        misses = np.column_stack([y[rows], outputs[rows]])
    else:
        predicted = outputs.argmax(axis=1)
        rows = _largest((predicted != y) * -log_softmax(outputs, axis=1)[np.arange(len(y)), y])
        classes = np.column_stack([y[rows], predicted[rows]])
        misses = np.hstack([classes, np.take_along_axis(softmax(outputs[rows], axis=1), classes, axis=1)])
    return {"misses": misses, "miss_places": list(map(place, rows.tolist()))}


def _largest(errors: np.ndarray) -> np.ndarray:
    """The rows with the largest errors above 0, worst first. Of repeated rows, only the first counts."""
    rows = np.unique(-errors, return_index=True)[1][:_MISSES]
    return rows[errors[rows] > 0]


def _by_threshold(positive: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A row for each threshold that enough rows reach."""
    passed = _THRESHOLDS.searchsorted(chances, side="right")
    rows, flagged, found = (
        np.bincount(passed, each, len(_THRESHOLDS) + 1)[::-1].cumsum()[-2::-1]
        for each in (None, weights, weights * positive)
    )
    kept = rows >= _FEWEST_IN_A_BIN
    flagged, found = flagged[kept], found[kept]
    rates = flagged / weights.sum(), found / flagged, found / (weights @ positive)
    return np.column_stack([_THRESHOLDS[kept], *rates])


def _bins(values: np.ndarray, most: int, size: int) -> list[np.ndarray]:
    """The rows in order of `values`, cut into equal parts of at least `size` if there are that many."""
    if len(values) < _FEWEST_IN_A_BIN:
        return []
    return np.array_split(np.argsort(values, kind="stable"), np.clip(len(values) // size, 1, most))


def _roc(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Points at even steps along the curve."""
    false, true, _ = roc_curve(positive, scores, sample_weight=weights)
    steps = np.linspace(0, 2, _ROC_POINTS)
    return np.column_stack([np.interp(steps, false + true, rate) for rate in (false, true)])
