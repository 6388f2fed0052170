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
from thalweg._runtime.threads import spans
from thalweg.estimators import inputs
from thalweg.estimators.partitioned.moments import Moments
from thalweg.losses import Loss
from thalweg.matrices import Dense, Matrix, as_matrix
from thalweg.matrices.storage import spread_rows
from thalweg.objectives import Rows
from thalweg.objectives.rows import rows_of
from thalweg.partitions import Outline

Mark = tuple[float, ...]

_MARKED_ROWS, _MARKED_VALUES = 16, 4096  # enough to notice a shuffle or a fresh draw
_MARK_NOISE = 1e-6  # what rounding in float32 may change when the same rows are computed again
# Scores in a block. Dask's workers get any array over 128 kB from the system, which doubles a pass's time.
_BLOCK_SCORES = 12_000


@dataclass(frozen=True)
class Piece:
    X: Any  # a Matrix; for a kernel, the array that it takes
    y: Array  # numbers, or positions among `labels`
    weights: Array
    labels: Array | None
    mark: Mark  # of the rows as they were read
    offset: Array | None = None  # (rows, columns); None also if y has absorbed it

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self.X, self.y, self.weights, self.labels, self.mark, self.offset)

    def __sizeof__(self) -> int:
        """By this Dask decides when to spill, and that moving rows to another worker does not pay."""
        features = self.X.nbytes if isinstance(self.X, Matrix) else sizeof(self.X)
        return features + sum(map(sizeof, [self.y, self.weights, self.offset]))


def _arrived(
    X: Any, y: Array, weights: Array, labels: Array | None, mark: Mark, offset: Array | None
) -> Piece:
    """Arrays from the network or from disk may be unaligned. NumPy would then multiply them without BLAS."""
    aligned = partial(np.require, requirements="A")
    if isinstance(X, Matrix):
        X = X.aligned()
    offset = None if offset is None else aligned(offset)
    return Piece(
        aligned(X) if isinstance(X, np.ndarray) else X, aligned(y), aligned(weights), labels, mark, offset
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
) -> Piece | None:
    """`reader` is an estimator that knows the columns."""
    if not X.shape[0] and (y is None or not len(y)):
        return None
    X = inputs.features(reader, X, reset=False)
    X = X.tocsr() if scipy.sparse.issparse(X) else X
    labels, y = (
        inputs.labels(reader, y, X.shape[0])
        if labelled
        else (None, inputs.numeric_target(reader, y, X.shape[0], several))
    )
    weights, some = inputs.row_weights(weights, X, partial=True), X[spread_rows(len(y), _MARKED_ROWS)]
    mark = len(y), *map(_digest, (some.data if scipy.sparse.issparse(X) else some, y, weights))
    if offset is not None:
        offset = inputs.row_offset(offset, X)
        mark += (_digest(offset),)
        if loss.absorbs_offset and not labelled:  # now, since the target's moments must be of what is left
            y, offset = y - inputs.offset_for_outputs(offset, y[0].size).reshape(y.shape), None
    return _arrived(as_matrix(X) if pack else X, y, weights, labels, mark, offset)


def _digest(values: Array) -> float:
    """A sum in which order counts, nothing cancels and no large value hides the others."""
    values = to_host(values).ravel()
    few = values[spread_rows(len(values), _MARKED_VALUES)].astype(float)
    return float(np.log1p(np.abs(few) + (few > 0)) @ np.arange(1.0, len(few) + 1))


def unchanged(mark: Mark, piece: Piece | None) -> Piece | None:
    """Sums over rows that differ from round to round would prove nothing."""
    found = () if piece is None else piece.mark
    if found != mark and not (found[:1] == mark[:1] and np.allclose(found, mark, _MARK_NOISE, 0.0)):
        raise ValueError(
            "Its rows, or their order, changed while the fit was running. Seed what is random in the "
            "collection, or write it to files and fit those."
        )
    return piece


class Thalweg(BaseEstimator):
    """Knows only the columns, so that no fitted state is sent to the workers. Messages show its name."""


def survey(piece: Piece, index: int, names: Array | None) -> list[Any]:
    """The mark; X's outline, bytes and moments; the rows of weight 0; y's labels or range, and its sums."""
    X = piece.X if isinstance(piece.X, Matrix) else as_matrix(piece.X)
    columns = Moments.of(X, piece.weights, names)
    weightless = int(np.count_nonzero(piece.weights == 0))
    found = [((index, piece.mark),), outline(X), piece.__sizeof__(), columns, weightless]
    if piece.labels is not None:
        return [*found, (piece.labels,), (np.bincount(piece.y, piece.weights),)]
    weighed = piece.y[piece.weights > 0]
    extremes = (weighed.min(axis=0), weighed.max(axis=0)) if len(weighed) else ()
    return [*found, extremes, Moments.of(Dense(piece.y.reshape(len(piece.y), -1)), piece.weights)]


def outline(X: Matrix) -> Outline:
    return Outline(X.shape, X.product_cost(), X.gram_cost())


def weighted(piece: Piece, labels: Array | None, factors: Array) -> Piece:
    """With y as positions among these labels, and weights times their label's factor; 0 if it has none."""
    if labels is None or piece.labels is None:
        return replace(piece, weights=piece.weights * factors[0])
    places = {label: place for place, label in enumerate(labels.tolist())}
    own = np.array([places.get(label, -1) for label in piece.labels.tolist()])
    weights = np.append(factors, 0.0)[own].take(piece.y)
    weights *= piece.weights
    codes = piece.y if (own == np.arange(len(own))).all() else own.take(piece.y)
    return replace(piece, y=codes, weights=weights, labels=labels)


def trimmed(piece: Piece, shift: Array) -> Piece | None:
    """Without the rows that have no weight, and less the shift."""
    if not piece.weights.all():
        if not len(kept := np.flatnonzero(piece.weights)):
            return None
        piece = replace(
            piece,
            X=piece.X.rows(kept),
            y=piece.y[kept],
            weights=piece.weights[kept],
            offset=rows_of(piece.offset, kept),
        )
    return replace(piece, X=piece.X.shifted(shift)) if shift.any() else piece


def as_rows(
    piece: Piece,
    of_labels: Array,
    part: slice,
    levels: Array,
    loss: Loss,
    fitted_offset: Callable[[Array], Array] | None,
) -> Rows:
    """`of_labels` holds each label's targets. `fitted_offset` gives the offset a column for each output."""
    if piece.labels is None:
        y = piece.y.reshape(len(piece.y), -1)[:, part] - levels
    else:
        y = of_labels.T.take(piece.y, axis=1).T
    offset = None
    if piece.offset is not None and fitted_offset:
        offset = np.asfortranarray(fitted_offset(piece.offset)[:, part])
        if loss.absorbs_offset:
            y, offset = y - offset, None
    height = max(_BLOCK_SCORES // y.shape[1], piece.X.shape[1] ** 2 // 4)  # each block makes a Hessian
    cuts = None if piece.X.parallel else spans(len(y), -(-len(y) // height))
    return Rows(piece.X, np.asfortranarray(y), piece.weights[:, None], cuts, offset)
