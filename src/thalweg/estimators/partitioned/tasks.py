"""What a worker does with one partition: check it, summarise it, and turn it into rows for a problem."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from dask.sizeof import sizeof
from sklearn.base import BaseEstimator

from thalweg._runtime.arrays import Array, to_host
from thalweg._runtime.moments import Moments
from thalweg._runtime.threads import spans
from thalweg.estimators import inputs
from thalweg.estimators.partitioned.moments import moments_of_columns
from thalweg.losses import Loss
from thalweg.matrices import Dense, Matrix, as_matrix
from thalweg.matrices.storage import spread_rows
from thalweg.objectives import LocalRows
from thalweg.objectives.rows import rows_of
from thalweg.partitions import Outline
from thalweg.partitions.workers import add_up

Fingerprint = tuple[float, ...]

_FINGERPRINT_ROWS, _FINGERPRINT_VALUES = 16, 4096  # enough to notice a shuffle or a fresh draw
_FINGERPRINT_NOISE = 1e-6  # what rounding in float32 may change when the same rows are computed again
# Scores in a block. Dask's workers get any array over 128 kB from the system, which doubles a pass's time.
_BLOCK_SCORES = 12_000


@dataclass(frozen=True)
class Partition:
    X: Any  # a Matrix; for a kernel, the array that it takes
    y: Array  # numbers, or positions among `labels`
    weights: Array
    labels: Array | None
    fingerprint: Fingerprint  # of the rows as they were read
    offset: Array | None = None  # (rows, columns); None also if y has absorbed it

    def __reduce__(self) -> tuple[Any, ...]:
        return _aligned, (self.X, self.y, self.weights, self.labels, self.fingerprint, self.offset)

    def __sizeof__(self) -> int:
        """The bytes of the arrays, by which Dask decides when to spill and whether to move them."""
        features = self.X.nbytes if isinstance(self.X, Matrix) else sizeof(self.X)
        return features + sum(map(sizeof, [self.y, self.weights, self.offset]))


def _aligned(
    X: Any, y: Array, weights: Array, labels: Array | None, fingerprint: Fingerprint, offset: Array | None
) -> Partition:
    """A partition with aligned arrays. NumPy skips BLAS for unaligned ones, as come from network or disk."""
    aligned = partial(np.require, requirements="A")
    if isinstance(X, Matrix):
        X = X.aligned()
    offset = None if offset is None else aligned(offset)
    return Partition(
        aligned(X) if isinstance(X, np.ndarray) else X,
        aligned(y),
        aligned(weights),
        labels,
        fingerprint,
        offset,
    )


def template(X: Any) -> Any:
    """One row of zeros, with the columns of a collection."""
    if X.ndim != 2:
        raise ValueError("X must have two dimensions: a row for each sample and a column for each feature.")
    if hasattr(X, "columns"):
        import pandas as pd  # Dask's frames are made of its own

        for name, dtype in X.dtypes.items():
            if isinstance(dtype, pd.StringDtype) or dtype.kind in "mM":
                raise ValueError(
                    f"X must hold numbers, but column {name!r} holds {dtype}. Encode or drop it."
                )
        return pd.DataFrame(0.0, [0], X.columns)
    if np.isnan(X.shape[1]):
        raise ValueError("The number of columns of X is unknown. Call X.compute_chunk_sizes() first.")
    return np.zeros((1, X.shape[1]))


def read(
    X: Any,
    y: Any,
    weights: Any,
    offset: Any,
    reader: Any,
    labelled: bool,
    several: bool,
    pack: bool,
    loss: Loss,
) -> Partition | None:
    """Check a partition's rows; None if it has none. `reader` is an estimator that knows the columns."""
    if not X.shape[0] and (y is None or not len(y)):
        return None
    X = inputs.features(reader, X, reset=False)
    X = X.tocsr() if scipy.sparse.issparse(X) else X
    if labelled:
        labels, y = inputs.labels(reader, y, X.shape[0])
    else:
        labels, y = None, inputs.numeric_target(reader, y, X.shape[0], several)
    weights, some = inputs.row_weights(weights, X, partial=True), X[spread_rows(len(y), _FINGERPRINT_ROWS)]
    fingerprint = len(y), *map(_digest, (some.data if scipy.sparse.issparse(X) else some, y, weights))
    if offset is not None:
        offset = inputs.row_offset(offset, X)
        fingerprint += (_digest(offset),)
        if loss.absorbs_offset and not labelled:  # now, since the target's moments must be of what is left
            y, offset = y - inputs.offset_for_outputs(offset, y[0].size).reshape(y.shape), None
    return _aligned(as_matrix(X) if pack else X, y, weights, labels, fingerprint, offset)


def _digest(values: Array) -> float:
    """A sum in which order counts, nothing cancels and no large value hides the others."""
    values = to_host(values).ravel()
    few = np.nan_to_num(values[spread_rows(len(values), _FINGERPRINT_VALUES)].astype(float))
    return float(np.log1p(np.abs(few) + (few > 0)) @ np.arange(1.0, len(few) + 1))


def unchanged(fingerprint: Fingerprint, partition: Partition | None) -> Partition | None:
    """The partition, if it still has this fingerprint. Sums over rows that change would prove nothing."""
    found = () if partition is None else partition.fingerprint
    if found != fingerprint and not (
        found[:1] == fingerprint[:1] and np.allclose(found, fingerprint, _FINGERPRINT_NOISE, 0.0)
    ):
        raise ValueError(
            "Its rows, or their order, changed while the fit was running. Seed what is random in the "
            "collection, or write it to files and fit those."
        )
    return partition


class Thalweg(BaseEstimator):
    """Knows only the columns, so that no fitted state is sent to the workers. Messages show its name."""


@dataclass(frozen=True)
class Survey:
    """What the first round finds out. Those of two partitions are merged with `+`, which joins the tuples."""

    fingerprints: tuple[tuple[int, Fingerprint], ...]  # each with its partition's index
    outline: Outline
    n_bytes: int
    columns: Moments[Array]
    n_weightless: int  # rows of weight 0
    labels: tuple[Array, ...] = ()  # in classification: each partition's, and their total weights
    label_weights: tuple[Array, ...] = ()
    extremes: tuple[Array, ...] = ()  # in regression: each partition's lowest and highest targets
    target: Moments[Array] | None = None

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(*map(add_up, vars(self).values(), vars(other).values()))


def survey(partition: Partition, index: int, names: Array | None, may_miss: bool) -> Survey:
    """With `may_miss`, NaN is a missing value and no error. It counts as 0 in the columns' moments."""
    X = partition.X
    if may_miss:
        X = X.copy()
        values = X.data if scipy.sparse.issparse(X) else X
        values[np.isnan(values)] = 0
    X = X if isinstance(X, Matrix) else as_matrix(X)
    y, weights = partition.y, partition.weights
    found = Survey(
        fingerprints=((index, partition.fingerprint),),
        outline=outline(X),
        n_bytes=partition.__sizeof__(),
        columns=moments_of_columns(X, weights, names),
        n_weightless=int(np.count_nonzero(weights == 0)),
    )
    if partition.labels is not None:
        return replace(found, labels=(partition.labels,), label_weights=(np.bincount(y, weights),))
    used = y[weights > 0]
    extremes = (used.min(axis=0), used.max(axis=0)) if len(used) else ()
    target = moments_of_columns(Dense(y.reshape(len(y), -1)), weights)
    return replace(found, extremes=extremes, target=target)


def outline(X: Matrix) -> Outline:
    return Outline(X.shape, X.product_cost(), X.gram_cost())


def weighted(partition: Partition, labels: Array | None, factors: Array) -> Partition:
    """With y as positions among these labels, and weights times their label's factor; 0 if it has none."""
    if labels is None or partition.labels is None:
        return replace(partition, weights=partition.weights * factors[0])
    places = {label: place for place, label in enumerate(labels.tolist())}
    own = np.array([places.get(label, -1) for label in partition.labels.tolist()])
    weights = np.append(factors, 0.0)[own].take(partition.y)
    weights *= partition.weights
    codes = partition.y if (own == np.arange(len(own))).all() else own.take(partition.y)
    return replace(partition, y=codes, weights=weights, labels=labels)


def trimmed(partition: Partition, shift: Array) -> Partition | None:
    """The partition without its rows of weight 0, and with `shift` subtracted from X."""
    if not partition.weights.all():
        if not len(kept := np.flatnonzero(partition.weights)):
            return None
        partition = replace(
            partition,
            X=partition.X.rows(kept),
            y=partition.y[kept],
            weights=partition.weights[kept],
            offset=rows_of(partition.offset, kept),
        )
    return replace(partition, X=partition.X.shifted(shift)) if shift.any() else partition


def as_rows(
    partition: Partition,
    of_labels: Array,
    part: slice,
    levels: Array,
    loss: Loss,
    fitted_offset: Callable[[Array], Array] | None,
) -> LocalRows:
    """The partition as `Rows` for the outputs in `part`.

    `of_labels` holds each label's targets. `fitted_offset` gives the offset a column for each output.
    """
    if partition.labels is None:
        y = partition.y.reshape(len(partition.y), -1)[:, part] - levels
    else:
        y = of_labels.T.take(partition.y, axis=1).T
    offset = None
    if partition.offset is not None and fitted_offset:
        offset = np.asfortranarray(fitted_offset(partition.offset)[:, part])
        if loss.absorbs_offset:
            y, offset = y - offset, None
    block_rows = max(_BLOCK_SCORES // y.shape[1], partition.X.shape[1] ** 2 // 4)  # a Hessian for each
    cuts = None if partition.X.parallel else spans(len(y), -(-len(y) // block_rows))
    return LocalRows(partition.X, np.asfortranarray(y), partition.weights[:, None], cuts, offset)
