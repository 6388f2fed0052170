"""From the columns of a table to what an estimator takes: features, or sequences for a string kernel."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from thalweg.kernels.rows import dense
from thalweg.tables import LibsvmEncoder, SequenceEncoder, Table, TableEncoder, TableError, VariableEncoder
from thalweg.tables.columns.base import Variable, first_of
from thalweg.tables.columns.statistics import Sketch
from thalweg.tables.encoder import Features
from thalweg.tables.messages import Remark, listing, quote
from thalweg.tables.model import Encoder
from thalweg.tables.plan import EncodingPlan
from thalweg.tables.sequences import evident_sequences
from thalweg.workflow.preparation.extremes import real_extremes

_EXTRAPOLATION = 0.5  # of a column's range; farther out a number is more likely a slip than a trend


class Encoding(NamedTuple):
    encoder: Encoder
    features: Features  # of the rows that it was fitted to
    kinds: EncodingPlan | None = None  # how a `TableEncoder` reads each column

    def refitted(self, inputs: pl.DataFrame, y: np.ndarray | None) -> "Encoding":
        """The encoding learnt from these rows alone, so that nothing leaks from held-out rows."""
        if self.kinds is None:
            return self._replace(features=self.encoder.encode(inputs)[0])
        if isinstance(self.encoder, VariableEncoder):
            return _fit_encode(clone(self.encoder), inputs, self.kinds, None)[0]
        return _fit_encode(clone(self.encoder), inputs, self.kinds.trusting(set()), y)[0]

    def linear_features(self, inputs: pl.DataFrame) -> Features:
        """The features that a linear model would take for `inputs`, the rows that this was fitted to."""
        if not isinstance(self.encoder, VariableEncoder):
            return self.features
        return TableEncoder(self.encoder.log, self.encoder.order).fit_encode(inputs, self.kinds)[0]


def learn_variables(
    table: Table, inputs: pl.DataFrame, log: Sequence[str], order: Mapping[str, Sequence[Any]]
) -> Encoding:
    """Encode `inputs`, some columns of `table`, for an additive model. Decisions go to `table.notes`."""
    encoder = VariableEncoder(log, order)
    encoding = _encode_columns(table, inputs, encoder, None)
    _note(table, list(_outliers(encoder.variables(), encoding.features)))
    return encoding


def _outliers(variables: Sequence[Variable], values: Features) -> Iterator[Remark]:
    """A remark on each variable with values far from the rest. The curve copes, but they may be slips."""
    for place, variable in enumerate(variables):
        if variable.kind not in ("number", "date"):
            continue
        x = dense(values[:, [place]])[:, 0]
        if not len(sketch := Sketch.of(x)):
            continue
        low, high = sketch.usual_range()
        rows = np.flatnonzero((x < low) | (x > high))
        for row in rows[:1].tolist():
            far = f"is far outside the others' range, {variable.show(low)} to {variable.show(high)}"
            yield Remark(
                variable.column, row, f"{first_of(variable.show(x[row]), far, len(rows))}. It is kept."
            )


def learn_encoding(
    table: Table,
    inputs: pl.DataFrame,
    sequences: bool,
    log: Sequence[str] = (),
    order: Mapping[str, Sequence[Any]] | None = None,
    y: np.ndarray | None = None,
) -> Encoding:
    """Encode `inputs`, some columns of `table`, to predict a quantity `y`. Decisions go to `table.notes`."""
    libsvm = table.style.format == "libsvm"
    if not (libsvm or sequences):
        return _encode_columns(table, inputs, TableEncoder(log, order, extrapolation=_EXTRAPOLATION), y)
    if libsvm and sequences:
        raise TableError("a string kernel needs a column of sequences, and LIBSVM format has only numbers.")
    if log or order:
        raise TableError("--log and --order apply to a table's columns, not to sequences or LIBSVM format.")
    encoder = LibsvmEncoder.fit(inputs) if libsvm else SequenceEncoder.find(inputs)
    features, remarks = encoder.encode(inputs)
    found = [f"the sequences are in column {quote(encoder.column)}."] if sequences else []
    _note(table, [*found, *_left_out(encoder), *remarks])
    return Encoding(encoder, features)


def _encode_columns(
    table: Table, inputs: pl.DataFrame, encoder: TableEncoder, y: np.ndarray | None
) -> Encoding:
    try:
        encoding, remarks = _fit_encode(encoder, inputs, encoder.plan(inputs), y)
    except TableError as error:
        if isinstance(error.args[0], str) and (advice := _advice(inputs)):
            raise TableError(f"{error}{advice}") from None
        raise
    _note(table, [*decisions(encoder, inputs), *remarks])
    return encoding


def _fit_encode(
    encoder: TableEncoder, inputs: pl.DataFrame, kinds: EncodingPlan, y: np.ndarray | None
) -> tuple[Encoding, list[Remark]]:
    features, remarks = encoder.fit_encode(inputs, kinds)
    if y is not None and (real := real_extremes(encoder, inputs, y)):
        features, remarks = encoder.fit_encode(inputs, kinds := kinds.trusting(real))
    return Encoding(encoder, features, kinds), remarks


def decisions(encoder: Encoder, inputs: pl.DataFrame) -> list[str]:
    """Notes on the columns that are left out or reinterpreted."""
    return [*_left_out(encoder, inputs), *encoder.notes()] if isinstance(encoder, TableEncoder) else []


def _note(table: Table, notes: list[str | Remark]) -> None:
    for note in notes:
        table.note(note)


def _left_out(encoder: Encoder, advise_on: pl.DataFrame | None = None) -> Iterator[str]:
    for reason in dict.fromkeys(encoder.left_out_.values()):
        names = [name for name, why in encoder.left_out_.items() if why == reason]
        advice = "" if advise_on is None else _advice(pl.DataFrame([advise_on[name] for name in names]))
        yield f"left out {listing(names, most=12)} ({reason}).{advice}"


def _advice(unused: pl.DataFrame) -> str:
    names = evident_sequences(unused)
    return f" To use the sequences in {listing(names)}, add --kernel spectrum." if names else ""
