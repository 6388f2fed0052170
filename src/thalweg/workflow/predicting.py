"""Using a saved model on a table, a batch of rows at a time."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from thalweg.storage import load
from thalweg.tables import Table, TableEncoder, TableError, TableModel
from thalweg.tables.encoder import Features
from thalweg.tables.explanations import explanation, meaning
from thalweg.tables.intervals import Interval
from thalweg.tables.messages import Remark, collecting_remarks, quote
from thalweg.tables.names import match_names
from thalweg.tables.quantities import Notation
from thalweg.tables.reading import Files
from thalweg.workflow.notes import OnNote, kind_of
from thalweg.workflow.preparation import targets
from thalweg.workflow.preparation.totals import skip_totals
from thalweg.workflow.training.metrics import classification_scores, regression_scores

_ROWS_AT_ONCE, _VALUES_AT_ONCE = 100_000, 8_000_000  # the values are dense features or probabilities


class Answers(NamedTuple):
    """For a batch of rows. What was not asked for is None."""

    predictions: np.ndarray
    probabilities: np.ndarray | None
    interval: Interval | None
    explanation: pl.DataFrame | None


def load_model(path: str | os.PathLike[str]) -> TableModel:
    """The model of `thalweg fit`, or a saved Pipeline of a `TableEncoder` and an estimator in that form."""
    match model := load(path):
        case TableModel():
            return model
        case Pipeline(steps=[(_, TableEncoder() as encoder), (_, estimator)]) if (
            hasattr(encoder, "columns_")
            and hasattr(estimator, "certificate_")
            and hasattr(estimator, "alpha_")
        ):
            if np.size(estimator.intercept_) > 1 and not hasattr(estimator, "classes_"):
                raise ValueError(f"{os.fspath(path)} predicts several targets. Use it from Python.")
            return TableModel(
                encoder,
                estimator,
                classes_=getattr(estimator, "classes_", None),
                temperature=1.0 if hasattr(estimator, "predict_proba") else None,
            )
    raise ValueError(
        f"{os.fspath(path)} holds a {type(model).__name__}, which cannot predict from a table. Use a file "
        "from `thalweg fit`, or save a fitted Pipeline of a TableEncoder and an estimator."
    )


def batches_for(
    model: TableModel,
    files: Files,
    sheet: str | None = None,
    also: Iterable[str | None] = (),
    explain: bool = False,
) -> Iterator[Table]:
    """The columns that the model uses, and `also` those, read as in training and in bounded memory."""
    encoder, widest = model.encoder, 1 if model.classes_ is None else len(model.classes_)
    if isinstance(encoder, TableEncoder):
        names = [column.name for column in encoder.columns_]
        widest = max(widest, 0 if encoder.sparse_output_ else model.estimator.n_features_in_)
        if explain:  # a part for each term and class, which takes several times its room as text
            widest = max(
                widest,
                4 * len(getattr(model.estimator, "terms_", names)) * np.size(model.estimator.intercept_),
            )
    else:
        names = [encoder.column]
    rows = max(1, min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // widest))
    return files.in_turn(rows, columns=[*names, *filter(None, also)], like=model.style, sheet=sheet)


def predict(
    model: TableModel,
    batches: Iterable[Table],
    notify: OnNote,
    proba: bool = False,
    level: float | None = None,
    explain: bool = False,
) -> Iterator[Answers]:
    """For each batch, a prediction for each row, and what else is asked for. `level` is the intervals'."""
    noise = None if level is None else model.noise_at(level)
    if explain:
        notify(meaning(model))
    encode, told = _BatchEncoder(model, notify), False
    for table in batches:
        outputs = encode.outputs(table, features := encode(table))
        for row, text in [] if told else model.first_held(outputs):
            told = True
            notify(f"{table.source}, {table.place(row)}: {text}")
        yield Answers(
            model.predictions(outputs),
            model.probabilities(outputs) if proba else None,
            noise.interval(features, outputs, level) if noise and level else None,
            explanation(model, features, outputs) if explain else None,
        )


def evaluate(
    model: TableModel, batches: Iterable[Table], notify: OnNote, target: str | None = None
) -> dict[str, Any]:
    """The number of `rows` that have a target, and the scores on them, weighted as in training.

    Only the targets, weights and outputs of the rows are held, since AUC needs them all at once.
    """
    if (target := target or model.target) is None:
        raise ValueError("this model does not record the name of its target. Give it with --target.")
    encode, parts, unscored = _BatchEncoder(model, notify), [], list[str]()
    for number, table in enumerate(batches):
        weight = _weight_column(model, table, announce=number == 0)
        with table.locating_errors():
            name = table.column(target).name
            targets.skip_missing_targets(table, name, model.classes_)
            skip_totals(table, name)
            notation = None if model.classes_ is not None else model.notation or Notation()
            weights = targets.usable_weights(table, name, notation, weight)
            y = targets.read_target(table.frame[name], model.classes_, notation)
        if len(y):
            parts.append(
                (y, encode.outputs(table, encode(table)), np.ones(len(y)) if weights is None else weights)
            )
        else:
            unscored += table.notes
    if not parts:
        raise ValueError(f"there is no row to score: each lacks {quote(target)} or has weight 0.")
    encode.pass_on(unscored)
    y, outputs, weights = map(np.concatenate, zip(*parts, strict=True))
    if model.classes_ is None:
        return {"rows": len(y), **regression_scores(y, outputs, weights)}
    scores = classification_scores(y, outputs / (model.temperature or 1.0), weights)
    return {"rows": len(y), **scores} | ({} if model.temperature else {"log_loss": None})


def _weight_column(model: TableModel, table: Table, announce: bool) -> str | None:
    if model.weight is None:
        return None
    try:
        name = table.column(model.weight).name
    except TableError:
        name = None
    if announce:
        table.note(f"the scores are {'' if name else 'not '}weighted by column {quote(model.weight)}.")
    return name


@dataclass
class _BatchEncoder:
    """Encodes batch after batch, and passes on at most two remarks of each kind on a column."""

    model: TableModel
    notify: OnNote
    seen: Counter[tuple[str, str]] = field(default_factory=Counter)

    def __call__(self, table: Table) -> Features:
        with table.locating_errors():
            features, remarks = self.model.encoder.encode(table.frame)
        self._note(table, [*remarks, *self._on_empty_columns(table)])
        return features

    def outputs(self, table: Table, features: Features) -> np.ndarray:
        """The model's outputs for the table's features, with notes on those outside the training range."""
        with collecting_remarks() as remarks:
            outputs = self.model.outputs(features)
        self._note(table, remarks)
        return outputs

    def _note(self, table: Table, remarks: Iterable[Remark]) -> None:
        for remark in remarks:
            kind = remark.column, kind_of(remark.text)
            self.seen[kind] += 1
            if self.seen[kind] <= 2:
                more = " Further such cells are not listed." * (self.seen[kind] == 2)
                table.note(replace(remark, text=remark.text + more))
        self.pass_on(table.notes)
        table.notes.clear()

    def _on_empty_columns(self, table: Table) -> Iterator[Remark]:
        """A remark on each wholly empty column, which is more often a failed export than a fact."""
        frame = table.frame
        if not (empty := {values.name for values in frame if values.null_count() == frame.height}):
            return
        used = [column.name for column in getattr(self.model.encoder, "columns_", ())]
        rows = f" ({frame.height:,} rows on end)" * (frame.height > 1)
        for name in match_names(used, frame.columns):
            if name in empty:
                yield Remark(name, 0, f"the cell is empty{rows} and counts as missing.")

    def pass_on(self, notes: list[str]) -> None:
        for note in notes:
            self.notify(note)
