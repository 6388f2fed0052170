"""Lazy predictions, and scores that gather only sums."""

import warnings
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score

from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.partitioned.moments import moments_of_columns
from thalweg.estimators.partitioned.tasks import template
from thalweg.matrices import Dense
from thalweg.partitions import Derived, PerPartition, Source, with_aligned_columns
from thalweg.tables import TableWarning


def _answer(X: Any, model: Any, method: str, empty: Array, offset: Any) -> Array:
    if not X.shape[0]:
        return empty
    if "n_threads" in vars(model):
        model = copy(model)
        model.n_threads = 1
    return getattr(model if offset is None else model._with_offset(offset), method)(X)


def _answers(model: Any, method: str, source: Source) -> tuple[Callable[[Any], Derived], Array, Any]:
    """A plan for an offset in the partitions of X; the answer for no rows; and the offset that the model had.

    A model that is not fitted, or not to these columns, fails now.
    """
    model = copy(model)  # a later fit must not change the answers
    offset = vars(model).pop("_offset", None)
    # A row of zeros may lie far from the data.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=TableWarning):
        empty = getattr(model, method)(template(source.collection))[:0]
    frozen = PerPartition.shared(model, len(source.row_counts))
    return partial(Derived, _answer, source.partitions, frozen, method, empty), empty, offset


def lazily(model: Any, method: str, X: Any) -> Any:
    """The result of `predict` or a like method, as a Dask array with a chunk for each partition."""
    source = Source(X, "X")
    plan_for, empty, offset = _answers(model, method, source)
    plan = with_aligned_columns(source, {"offset": offset}, getattr(model, "n_threads", None), plan_for)
    return plan.as_array(source.row_counts.tolist(), empty)


def _sums(model: Any, X: Any, y: Any, weights: Any, measure: Callable[..., list[Any] | None]) -> list[Any]:
    source, threads = Source(X, "X"), getattr(model, "n_threads", None)
    workers, (plan_for, _, offset) = source.workers(threads), _answers(model, "predict", source)
    inputs.require_target(model, y)

    def total(y: Any, weights: Any, offset: Any) -> list[Any] | None:
        return workers.total(Derived(measure, plan_for(offset), y, weights))

    sums = with_aligned_columns(source, {"y": y, "sample_weight": weights, "offset": offset}, threads, total)
    if sums is None:
        raise ValueError("X has no rows with any weight.")
    return sums


def _hits(predicted: Array, y: Any, weights: Any) -> list[float] | None:
    if not len(predicted) and (y is None or not len(y)):
        return None
    if not (weights := inputs.row_weights(weights, predicted, partial=True)).any():
        return None
    return [
        accuracy_score(inputs.as_labels(y), predicted, normalize=False, sample_weight=weights),
        weights.sum(),
    ]


def _errors(predicted: Array, y: Any, weights: Any) -> list[Any] | None:
    if not len(predicted) and (y is None or not len(y)):
        return None
    y = inputs.numeric_target(None, y, len(predicted), several=True).reshape(len(predicted), -1)
    if not (weights := inputs.row_weights(weights, predicted, partial=True)).any():
        return None
    return [weights @ np.square(y - predicted.reshape(y.shape)), moments_of_columns(Dense(y), weights)]


def accuracy(model: Any, X: Any, y: Any, weights: Any) -> float:
    hits, total = _sums(model, X, y, weights, _hits)
    return float(hits / total)


def explained_share(model: Any, X: Any, y: Any, weights: Any) -> float:
    """R², averaged over the targets. As in scikit-learn, a constant one scores 1 if it is met, else 0."""
    errors, target = _sums(model, X, y, weights, _errors)
    variation = target.total * target.std**2
    return float(1 - np.divide(errors, variation, out=np.sign(errors), where=variation > 0).mean())
