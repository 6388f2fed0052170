"""Checks and conversions of what users pass in. Nothing here copies or changes their features."""

import math
import numbers
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d, validate_data

from thalweg._runtime.arrays import Array, beside, namespace, not_finite, on_dask, on_device, to_host
from thalweg._runtime.polars_pool import require_polars_for

LARGEST = 1e150  # the square of anything much larger overflows
_PLAIN = np.ndarray, csr_array, csr_matrix  # need none of scikit-learn's slow conversions


def check_number(
    name: str, value: Any, low: float = 0.0, high: float = np.inf, *, strict: bool = False
) -> None:
    """A finite number from `low` to `high`; if `strict`, above `low`."""
    fits = isinstance(value, numbers.Real) and math.isfinite(value) and low <= float(value) <= high
    if not fits or (strict and value == low):
        wanted = (
            f"from {low:g} to {high:g}"
            if high < np.inf
            else f"above {low:g}"
            if strict
            else f"of {low:g} or more"
        )
        raise ValueError(f"{name} must be a number {wanted}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Any) -> None:
    if not any(isinstance(value, str | bool | np.bool_ | None) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; not {value!r}.")


def _unmasked(values: Any, name: str) -> Any:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Drop those rows or fill in the missing values.")
    return values


def as_labels(y: Any) -> Any:
    """NumPy's variable-width strings as objects, which is how scikit-learn can read them."""
    return y.astype(object) if isinstance(y, np.ndarray) and y.dtype.kind == "T" else y


def needs_memory(who: str, remedy: str) -> ValueError:
    return ValueError(
        f"{who} needs all rows in memory, and will not gather a Dask collection. "
        f"{remedy}, or pass X.compute() if the rows fit."
    )


def refuse_dask(estimator: BaseEstimator, X: Any) -> None:
    if on_dask(X):
        remedy = "Use LinearClassifier, LinearRegressor, or a kernel model with `centers`"
        raise needs_memory(type(estimator).__name__, remedy)


def features(estimator: BaseEstimator, X: Any, reset: bool) -> Array:
    """A matrix of real numbers. Whether they are finite shows in the first pass over them."""
    X = _unmasked(X, "X")
    if not ((type(X) in _PLAIN or on_device(X)) and X.ndim == 2 and X.size and X.dtype.kind in "fiub"):
        refuse_dask(estimator, X)
        require_polars_for(X)
        if on_device(X):
            raise ValueError(
                f"X must be a non-empty 2D array of real numbers, not {X.dtype} of shape {X.shape}."
            )
        X = validate_data(estimator, X, reset=reset, accept_sparse=True, ensure_all_finite=False)
    elif hasattr(estimator, "feature_names_in_") or (
        not reset and X.shape[1] != getattr(estimator, "n_features_in_", None)
    ):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif reset:
        estimator.n_features_in_ = X.shape[1]
    if X.dtype.kind not in "fiubO":
        raise ValueError(
            f"X must hold numbers, not {X.dtype}. TableEncoder turns dates and symbols into numbers."
        )
    return X.astype(np.float64) if X.dtype.kind == "O" or X.dtype.itemsize > 8 else X


def explain_bad_values(values: Array, where: str) -> ValueError:
    values = to_host(values)
    return not_finite(values, where) or ValueError(
        f"{where} has values too large to compute with (up to {np.abs(values).max():.3g}). Rescale it."
    )


def require_target(estimator: BaseEstimator, y: Any) -> None:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")


def _column(estimator: BaseEstimator, y: Any, n_samples: int, several: bool) -> Array:
    require_target(estimator, y)
    y = as_labels(_unmasked(y, "y"))
    if not ((type(y) is np.ndarray or on_device(y)) and y.ndim == 1 and y.dtype.kind != "c"):
        y = check_array(to_host(y), dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="y")
        y = y if several and y.ndim == 2 else column_or_1d(y, warn=True)
    if len(y) != n_samples:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_samples} and {len(y)}.")
    return y


def numeric_target(estimator: BaseEstimator, y: Any, n_samples: int, several: bool) -> Array:
    y = _column(estimator, y, n_samples, several)
    try:
        y = y.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A regressor needs numbers in y: {error}. For labels, use a classifier.") from None
    if not np.abs(y).max() < LARGEST:
        raise explain_bad_values(y, "y")
    return y


def labels(estimator: BaseEstimator, y: Any, n_samples: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them."""
    y = _column(estimator, y, n_samples, several=False)
    if y.dtype.kind in "biuf":
        low, high = to_host(y.min())[()], to_host(y.max())[()]
        if not np.isfinite([low, high]).all():
            raise explain_bad_values(y, "y")
        two = low < high and ((codes := y == high) | (y == low)).all()  # the usual case, without a sort
        classes, codes = (
            (np.array([low, high]), codes.astype(np.intp)) if two else np.unique(y, return_inverse=True)
        )
        classes = to_host(classes)
    else:
        try:
            classes = np.array(sorted(set(y)), dtype=object) if y.dtype == object else np.unique(y)
        except TypeError:
            raise ValueError("y has missing labels (None or NaN), or mixes text with numbers.") from None
        codes = np.searchsorted(classes, y)
    if classes.dtype.kind in "fO" and (kind := type_of_target(classes.repeat(2), "y")) not in (
        "binary",
        "multiclass",
    ):
        raise ValueError(
            f"Unknown label type: {kind}. A classifier needs discrete labels; for numbers, use a regressor."
        )
    return classes, codes


def row_weights(sample_weight: Any, X: Array, partial: bool = False) -> Array:
    """One for each row of X, and beside it. Those of a `partial` set of rows may all be 0."""
    n_samples = X.shape[0]
    if sample_weight is None:
        return namespace(X).ones(n_samples)
    weights = np.asarray(to_host(sample_weight), dtype=np.float64)
    weights = np.full(n_samples, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_samples} rows.")
    if not np.isfinite(weights.sum()):
        raise explain_bad_values(weights, "sample_weight")
    if weights.min() < 0:
        raise ValueError("Negative values in sample_weight make the problem non-convex.")
    if not (partial or weights.any()):
        raise ValueError("Every sample_weight is zero, so there is nothing to fit.")
    return beside(X, weights)


def row_offset(offset: Any, X: Array) -> Array:
    """Finite numbers, with a row for each row of X, and beside it. A number or a vector gives one column."""
    offset, n_samples = to_host(_unmasked(offset, "offset")), X.shape[0]
    try:
        offset = np.asarray(offset)
        offset = offset.astype(
            np.float64, casting="unsafe" if offset.dtype == object else "same_kind", copy=False
        )
    except (TypeError, ValueError):
        raise ValueError("offset must be a dense array of real numbers.") from None
    offset = np.full(n_samples, offset) if offset.ndim == 0 else offset
    if offset.ndim > 2 or len(offset) != n_samples or not offset.size:
        raise ValueError(f"offset has shape {offset.shape}, but there are {n_samples} rows.")
    if not -LARGEST < offset.min() <= offset.max() < LARGEST:
        if np.isneginf(offset).any():
            raise ValueError(
                "offset contains -inf, as the logarithm of an exposure of 0 is. Drop those rows."
            )
        raise explain_bad_values(offset, "offset")
    return beside(X, offset.reshape(n_samples, -1))


def offset_for_outputs(offset: Array, n_outputs: int) -> Array:
    """A `row_offset` with a column for each output."""
    if offset.shape[1] not in (1, n_outputs):
        raise ValueError(
            f"offset has {offset.shape[1]} columns, but the model has {n_outputs} "
            + ("score for each row. Pass a vector." if n_outputs == 1 else "scores for each row.")
        )
    return np.broadcast_to(offset, (len(offset), n_outputs))


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    """Each class's weight, given its rows' total sample weight."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, np.inf))
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    known = classes.tolist()
    # A fold may lack a class, so an extra key is an error only beside a class that has none.
    if (extra := [key for key in class_weight if key not in known]) and not all(
        c in class_weight for c in known
    ):
        raise ValueError(f"class_weight names {extra[0]!r}, but the classes are {known}.")
    for key, factor in class_weight.items():
        check_number(f"class_weight[{key!r}]", factor)
    return np.array([class_weight.get(label, 1.0) for label in known], dtype=np.float64)
