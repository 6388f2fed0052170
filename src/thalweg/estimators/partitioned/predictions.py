"""Lazy predictions, and scores that gather only sums."""

from collections.abc import Callable
from copy import copy
from typing import Any

import dask.array as da
import numpy as np
from sklearn.metrics import accuracy_score

from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.partitioned.moments import Moments
from thalweg.estimators.partitioned.pieces import template
from thalweg.matrices import Dense
from thalweg.partitions import Derived, Source, Spread, side_by_side
from thalweg.partitions.plans import fresh_name


def _answer(X: Any, model: Any, method: str, nothing: Array) -> Array:
    if not X.shape[0]:
        return nothing
    if "n_threads" in vars(model):
        model = copy(model)
        model.n_threads = 1
    return getattr(model, method)(X)


def _answers(model: Any, method: str, source: Source) -> tuple[Derived, Array]:
    """A plan, and the answer for no rows. A model that is not fitted, or not to these columns, fails now."""
    with np.errstate(all="ignore"):  # a row of zeros may lie far from the data
        nothing = getattr(model, method)(template(source.collection))[:0]
    frozen = Spread.shared(copy(model), len(source.heights))  # a later fit must not change the answers
    return Derived(_answer, source.partitions, frozen, method, nothing), nothing


def lazily(model: Any, method: str, X: Any) -> Any:
    """A Dask array with a chunk for each partition."""
    source, name = Source(X, "X"), fresh_name(method)
    plan, nothing = _answers(model, method, source)
    keys = {k: (name, k, 0)[: nothing.ndim + 1] for k in range(len(source.heights))}
    chunks = tuple(source.heights.tolist()), *((size,) for size in nothing.shape[1:])
    return da.Array(plan.tasks(keys), name, chunks, meta=nothing)


def _sums(model: Any, X: Any, y: Any, weights: Any, measure: Callable[..., list[Any] | None]) -> list[Any]:
    source, threads = Source(X, "X"), getattr(model, "n_threads", None)
    workers, (predicted, _) = source.workers(threads), _answers(model, "predict", source)
    inputs.require_target(model, y)
    sums = side_by_side(
        source, y, weights, threads, lambda *cut: workers.total(Derived(measure, predicted, *cut))
    )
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
    return [weights @ np.square(y - predicted.reshape(y.shape)), Moments.of(Dense(y), weights)]


def accuracy(model: Any, X: Any, y: Any, weights: Any) -> float:
    hits, total = _sums(model, X, y, weights, _hits)
    return float(hits / total)


def explained_share(model: Any, X: Any, y: Any, weights: Any) -> float:
    """R², averaged over the targets. As in scikit-learn, a constant one scores 1 if it is met, else 0."""
    errors, target = _sums(model, X, y, weights, _errors)
    spread = target.total * target.variance
    return float(1 - np.divide(errors, spread, out=np.sign(errors), where=spread > 0).mean())
