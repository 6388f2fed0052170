"""What users give an additive model, as rows of its variables."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from thalweg._runtime.arrays import Array, on_dask
from thalweg.additive.axes import Knots
from thalweg.additive.kernel_term import KernelTerm
from thalweg.additive.search import Pair
from thalweg.additive.terms import TREND_RANGES, Term, values_of
from thalweg.estimators import inputs
from thalweg.tables.columns import Variable
from thalweg.tables.columns.base import first_of
from thalweg.tables.messages import Remark
from thalweg.tables.variables import VariableEncoder

_MARGIN = 0.05  # of the training range; new rows often lie a little outside it


def _numbers(model: Any, X: Any, reset: bool, variables: Sequence[Variable] = ()) -> Array:
    """An array, which is sparse if there is a text among the `variables`."""
    inputs.refuse_dask(model, X)
    n_words = sum(variable.width for variable in variables if variable.kind == "text")
    storage = {"accept_sparse": "csr"} if n_words else {"order": "F"}
    X = validate_data(model, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan", **storage)
    if n_words:
        X = sparse.csr_array(X)
        if not (np.abs(X.data[X.indices >= X.shape[1] - n_words]) <= 1).all():
            raise ValueError("The columns of X for a text must hold its tf-idf, as VariableEncoder gives it.")
        if reset and (np.abs(X.data) > inputs.LARGEST).any():
            raise inputs.explain_bad_values(np.nan_to_num(X.data), "X")
        return X
    if reset and (np.abs(X) > inputs.LARGEST).any():
        raise inputs.explain_bad_values(np.nan_to_num(X), "X")
    return X


def _is_table(X: Any) -> bool:
    return hasattr(X, "columns") and not on_dask(X)


def _column_name(key: Any, columns: Sequence[Any]) -> Any:
    """In a table a position counts its columns, of which some give no variable and some give several."""
    return str(columns[int(key)]) if isinstance(key, Integral) and 0 <= int(key) < len(columns) else key


def _declared_orders(table: Any, monotone: Any) -> dict[str, list[Any]] | None:
    """The levels of each monotone column that is an ordered categorical of pandas, or an enum of Polars."""
    import polars as pl

    wanted = {_column_name(key, table.columns) for key in monotone} if isinstance(monotone, Mapping) else ()
    return {
        str(name): list(dtype.categories)
        for name, dtype in zip(table.columns, table.dtypes if wanted else (), strict=False)
        if str(name) in wanted and (isinstance(dtype, pl.Enum) or getattr(dtype, "ordered", False))
    } or None


def fit_variables(model: Any, X: Any, variables: Sequence[Variable] | None) -> Array:
    """Set the model's `variables_` and its `encoder_`, which is None for an array."""
    if variables is None and _is_table(X):
        model.encoder_ = encoder = VariableEncoder(order=_declared_orders(X, model.monotone)).set_output(
            transform="default"
        )
        values = encoder.fit_transform(X)
        model.variables_ = encoder.variables()
        model.n_features_in_, model.feature_names_in_ = encoder.n_features_in_, encoder.feature_names_in_
        return values
    return fit_numbers(model, X, variables)


def fit_numbers(model: Any, X: Any, variables: Sequence[Variable] | None) -> Array:
    """`fit_variables` for columns that are all taken as they are."""
    if not texts_are_last(variables or ()):
        raise ValueError("In variables, the texts must come after all others.")
    X, model.encoder_ = _numbers(model, X, reset=True, variables=variables or ()), None
    names = getattr(model, "feature_names_in_", [f"x{k}" for k in range(X.shape[1])])
    model.variables_ = list(variables or (Variable(name, name) for name in names))
    if (width := sum(variable.width for variable in model.variables_)) != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns, but the variables take {width}.")
    return X


def texts_are_last(variables: Sequence[Variable]) -> bool:
    is_text = [variable.kind == "text" for variable in variables]
    return is_text == sorted(is_text)


def read_variables(model: Any, X: Any) -> tuple[Array, list[Remark]]:
    if model.encoder_ is None:
        return _numbers(model, X, reset=False, variables=model.variables_), []
    if not _is_table(X):
        import polars as pl

        X = pl.from_numpy(_numbers(model, X, reset=False), model.feature_names_in_.tolist(), orient="row")
    return model.encoder_.encode(X)


def range_remarks(
    X: Array, terms: Sequence[Term | KernelTerm], variables: Sequence[Variable]
) -> list[Remark]:
    """One for each variable that has values well outside its training range."""
    remarks = []
    for term in terms:
        if isinstance(term, KernelTerm) or len(term.axes) > 1 or not isinstance(axis := term.axes[0], Knots):
            continue
        variable, x = variables[term.variables[0]], values_of(X, term.variables[0])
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
    if variables[place := _position(key, variables, parameter)].kind == "text":
        raise ValueError(f"{parameter} names {key!r}, which is a text and has only a linear term of its own.")
    return place


def _position(key: Any, variables: Sequence[Variable], parameter: str) -> int:
    if isinstance(key, Integral) and 0 <= int(key) < len(variables):
        return int(key)
    for names in [variable.name for variable in variables], [variable.column for variable in variables]:
        if isinstance(key, str) and key in names:
            return names.index(key)
    known = ", ".join(repr(variable.name) for variable in variables[:12])
    raise ValueError(
        f"{parameter} names {key!r}, but the variables are {known}{', …' * (len(variables) > 12)}."
    )


def pairs(interactions: Any, variables: Sequence[Variable], columns: Sequence[str]) -> list[Pair] | None:
    """The pairs that are asked for, or None if they are to be chosen."""
    if isinstance(interactions, str) and interactions in ("none", "pairs", "all"):
        return [] if interactions == "none" else None
    listed = isinstance(interactions, list | tuple)
    if not (listed and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in interactions)):
        raise ValueError(
            f'interactions must be "none", "pairs", "all" or a list of pairs, not {interactions!r}.'
        )
    places = [
        position(_column_name(key, columns), variables, "interactions")
        for pair in interactions
        for key in pair
    ]
    found = list(zip(places[::2], places[1::2], strict=True))
    if any(first == second for first, second in found):
        raise ValueError("A pair in interactions must name two different variables.")
    return found


def _check_direction(key: Any, sign: Any, variable: Variable) -> None:
    if isinstance(sign, bool) or not (isinstance(sign, Real) and sign in (1, -1, 0)):
        raise ValueError(f"monotone gives {key!r} the direction {sign!r}. Use 1 to rise, or -1 to fall.")
    if sign and variable.n_levels:
        raise ValueError(
            f"{key!r} cannot be monotone, since its levels have no order. Give them one: "
            "as an ordered categorical, a Polars Enum, or with the option order."
        )
    if sign and variable.log:
        raise ValueError(
            f"{key!r} cannot be monotone under a logarithm, where 0 has an effect of its own. "
            "Its curve does not need the logarithm."
        )


def signs(
    monotone: Any, variables: Sequence[Variable], columns: Sequence[str], n_outputs: int
) -> dict[int, int]:
    """The direction of each monotone variable. A monotone date's cycles would break it, so they get 0.

    `columns` are those of the table that the variables come from, if there is one.
    """
    if not isinstance(monotone, Mapping | None):
        raise ValueError(f'monotone must be a dict such as {{"age": 1, "debt": -1}}, not {monotone!r}.')
    found: dict[int, int] = {}
    left_out = set(columns) - {variable.column for variable in variables}
    for given, sign in (monotone or {}).items():
        if (key := _column_name(given, columns)) in left_out:  # the score is flat in it
            continue
        place = position(key, variables, "monotone")
        variable = variables[place]
        _check_direction(key, sign, variable)
        if not sign:
            continue
        wanted = {place: int(sign)}
        if variable.kind == "date" or key == variable.column:  # the column's cycles, or its other units
            siblings = [k for k, other in enumerate(variables) if other.column == variable.column]
            wanted = {k: int(sign) * (variables[k].kind == variable.kind) for k in siblings}
        if any(found.setdefault(k, direction) != direction for k, direction in wanted.items()):
            raise ValueError(f"monotone gives the column {variable.column!r} directions that conflict.")
    if found and n_outputs > 1:
        raise ValueError(
            "monotone needs a numeric target or two classes. With more, no one score can rise or fall."
        )
    return found
