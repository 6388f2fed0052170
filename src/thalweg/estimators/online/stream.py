"""Reading a batch for `partial_fit`. It may be a single row, so each check must take only microseconds."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import scipy.sparse

from thalweg._runtime import threads
from thalweg._runtime.arrays import Array, to_host
from thalweg.estimators import inputs
from thalweg.matrices import Matrix, Sparse, as_matrix

_WORTH_THREADS = 2**18  # entries of a batch
_CHECKED_TOGETHER = 4096  # rows on one thread, at least


def batch_features(model: Any, X: Any, reset: bool) -> Any:
    """scikit-learn's validation of a sparse row takes longer than all the rest, so plain ones skip it."""
    plain = not reset and scipy.sparse.issparse(X) and X.format == "csr" and X.dtype.char in "fd"
    if (
        plain
        and X.shape[0]
        and X.shape[1:] == (model.n_features_in_,)
        and not hasattr(model, "feature_names_in_")
    ):
        return X
    return inputs.features(model, X, reset)


def declare_classes(model: Any, classes: Any) -> None:
    """Set `classes_` on the first call. Later calls may only repeat them."""
    fitted = model.__sklearn_is_fitted__()
    if fitted and (classes is None or np.array_equal(classes, model.classes_)):
        return
    if classes is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    classes = list(classes) if isinstance(classes, set | frozenset) else classes
    declared, _ = inputs.labels(model, classes, len(classes))
    if fitted and not np.array_equal(declared, model.classes_):
        raise ValueError(
            f"classes={declared.tolist()} is not the same as on the first call: {model.classes_.tolist()}."
        )
    if len(declared) < 2:
        raise ValueError(f"A classifier needs at least two classes, but classes is {declared.tolist()}.")
    model.classes_ = declared


def batch_members(model: Any, y: Any, n_samples: int) -> Array:
    """(rows, classes): whether the row is of that class."""
    y = to_host(inputs._column(model, y, n_samples, several=False))
    members = y[:, None] == model.classes_
    if np.count_nonzero(members) < len(y):
        label = y[~members.any(axis=1)].tolist()[0]
        raise ValueError(f"y has the label {label!r}, but the classes are {model.classes_.tolist()}.")
    return members


def batch_weights(sample_weight: Any, X: Any) -> Array:
    """Unlike those of a whole fit, they may all be 0."""
    if sample_weight is not None and not np.any(sample_weight):
        return 0.0 * to_host(inputs.row_weights(np.equal(sample_weight, 0), X))
    return to_host(inputs.row_weights(sample_weight, X))


def writable(state: Array) -> Array:
    """A model's own array, or a copy if it is memory-mapped or otherwise unfit for compiled loops."""
    usable = state.flags.writeable and state.flags.forc and state.dtype == np.float64
    return state if usable else np.array(state, np.float64)


def as_rows(X: Any) -> Matrix:
    """Sparse rows stay sparse however few they are, so that a row costs only its non-zeros."""
    return Sparse.from_scipy(X) if scipy.sparse.issparse(X) else as_matrix(to_host(X))


def bad_values(X: Any) -> ValueError:
    return inputs.explain_bad_values(X.tocoo().data if scipy.sparse.issparse(X) else X, "X")


def check_rows(X: Any, matrix: Matrix) -> None:
    """Refuse entries that are not finite, or too large to be squared."""
    from thalweg.matrices.row_loops import are_below, pieces

    def is_usable(cut: slice) -> bool:
        cuts = pieces(matrix, np.arange(cut.start, cut.stop))
        return all(are_below(rows, places, inputs.LARGEST) for rows, places, _ in cuts)

    n_samples = matrix.shape[0]
    if not all(threads.each(is_usable, threads.spans(n_samples, n_samples // _CHECKED_TOGETHER))):
        raise bad_values(X) from None


def batch_rows(X: Any) -> Matrix:
    """Values are checked beforehand, since an update cannot be taken back."""
    with threads.using(None) if X.size > _WORTH_THREADS else nullcontext():
        check_rows(X, matrix := as_rows(X))
    return matrix
