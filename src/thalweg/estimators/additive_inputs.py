"""What users give an additive model, as rows of its variables."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from thalweg._runtime.arrays import Array, on_dask
from thalweg.additive.axes import Knots
from thalweg.additive.search import Pair
from thalweg.additive.terms import TREND_RANGES, Term
from thalweg.estimators import inputs
from thalweg.tables.columns import Variable
from thalweg.tables.columns.base import first_of
from thalweg.tables.messages import Remark
from thalweg.tables.variables import VariableEncoder

_MARGIN = 0.05  # of the training range; new rows often lie a little outside it


def _numbers(model: Any, X: Any, reset: bool) -> Array:
    inputs.refuse_dask(model, X)
    X = validate_data(model, X, reset=reset, dtype=np.float64, order="F", ensure_all_finite="allow-nan")
    if (np.abs(X) > inputs.LARGEST).any():
        raise inputs.explain_bad_values(np.nan_to_num(X), "X")
    return X


def _is_table(X: Any) -> bool:
    return hasattr(X, "columns") and not on_dask(X)


def fit_variables(model: Any, X: Any, variables: Sequence[Variable] | None) -> Array:
    """Set the model's `variables_` and its `encoder_`, which is None for an array."""
    if variables is None and _is_table(X):
        model.encoder_ = encoder = VariableEncoder().set_output(transform="default")
        values = encoder.fit_transform(X)
        model.variables_ = encoder.variables()
        model.n_features_in_, model.feature_names_in_ = encoder.n_features_in_, encoder.feature_names_in_
        return values
    X, model.encoder_ = _numbers(model, X, reset=True), None
    model.variables_ = list(variables or (Variable(f"x{k}", f"x{k}") for k in range(X.shape[1])))
    if len(model.variables_) != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns, but there are {len(model.variables_)} variables.")
    return X


def read_variables(model: Any, X: Any) -> tuple[Array, list[Remark]]:
    if model.encoder_ is None:
        return _numbers(model, X, reset=False), []
    if not _is_table(X):
        import polars as pl

        X = pl.from_numpy(_numbers(model, X, reset=False), model.feature_names_in_.tolist(), orient="row")
    return model.encoder_.encode(X)


def range_remarks(X: Array, terms: Sequence[Term], variables: Sequence[Variable]) -> list[Remark]:
    """One for each variable that has values well outside its training range."""
    remarks = []
    for term in terms:
        if len(term.axes) > 1 or not isinstance(axis := term.axes[0], Knots):
            continue
        variable, x = variables[term.variables[0]], X[:, term.variables[0]]
        low, high = axis.knots[0], axis.knots[-1]
        rows = np.flatnonzero((x < low - _MARGIN * (high - low)) | (x > high + _MARGIN * (high - low)))
        for row in rows[:1].tolist():
            outside = f"is outside the training range, {variable.show(low)} to {variable.show(high)}"
            text = first_of(variable.show(x[row]), outside, len(rows))
            if term.slopes[int(x[row] > high)].any():
                text += f". The prediction continues the trend, for up to {TREND_RANGES:g} times that range."
            else:
                text += ". There is no clear trend, so its effect stays as it is at that end."
            remarks.append(Remark(variable.column, row, text, routine=True))
    return remarks


def position(key: Any, variables: Sequence[Variable], parameter: str) -> int:
    """Of the variable with this name; or of the first of the column with this name; or the number itself."""
    if isinstance(key, Integral) and 0 <= int(key) < len(variables):
        return int(key)
    for names in [variable.name for variable in variables], [variable.column for variable in variables]:
        if isinstance(key, str) and key in names:
            return names.index(key)
    known = ", ".join(repr(variable.name) for variable in variables[:12])
    raise ValueError(
        f"{parameter} names {key!r}, but the variables are {known}{', …' * (len(variables) > 12)}."
    )


def pairs(interactions: Any, variables: Sequence[Variable]) -> list[Pair] | None:
    """The pairs that are asked for, or None if they are to be chosen."""
    if isinstance(interactions, str) and interactions in ("none", "pairs"):
        return [] if interactions == "none" else None
    listed = isinstance(interactions, list | tuple)
    if not (listed and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in interactions)):
        raise ValueError(f'interactions must be "none", "pairs" or a list of pairs, not {interactions!r}.')
    found = [
        (position(a, variables, "interactions"), position(b, variables, "interactions"))
        for a, b in interactions
    ]
    if any(first == second for first, second in found):
        raise ValueError("A pair in interactions must name two different variables.")
    return found
