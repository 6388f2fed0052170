"""Each row's reasons: its score, in the target's terms, as a sum with one part for each term."""

from collections.abc import Container
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from thalweg.tables.encoder import Features, TableEncoder
from thalweg.tables.messages import collecting_remarks

if TYPE_CHECKING:
    from thalweg.tables.model import TableModel

_MEANINGS = {
    "total": "in the target's units",
    "log_prediction": "the natural logarithm of the prediction, so a part p multiplies it by exp(p)",
    "log_odds": "the natural logarithm of the odds of `for` against `against`",
    "score": "the model's own score",
}


def total_name(model: "TableModel") -> str:
    """The name of the column that the parts add up to, which says what scale they are on."""
    if not hasattr(model.estimator, "terms_") and hasattr(model.estimator, "kernel_"):
        raise ValueError("a kernel model is no sum over columns, so it cannot be explained in this way.")
    if not isinstance(model.encoder, TableEncoder):
        raise ValueError("only a model of a table with named columns can be explained.")
    if model.classes_ is not None:
        return "score" if model.temperature is None else "log_odds"
    inverse_link = model.estimator._loss().link.mean
    if model.units.log or inverse_link is np.exp:
        return "log_prediction"
    return "total" if model.estimator._loss().link.mean_range == (-np.inf, np.inf) else "score"


def meaning(model: "TableModel") -> str:
    """A sentence on how to read the columns."""
    name = total_name(model)
    return f"`intercept` and the columns after it add up to `{name}`, which is {_MEANINGS[name]}."


def explanation(model: "TableModel", features: Features, outputs: np.ndarray) -> pl.DataFrame:
    """The frame that `TableModel.explain` describes, given the model's outputs for these features."""
    total, parts = total_name(model), _parts(model, features)
    columns: dict[str, Any] = {}
    if model.classes_ is None:
        units = model.units
        sums = {name: units.scale * part[:, 0] for name, part in parts.items()}
        sums["intercept"] += units.offset + np.log(units.factor)
    else:
        rows, (first, second) = np.arange(len(outputs)), _compared_classes(outputs)
        columns = {"for": model.classes_[first].tolist(), "against": model.classes_[second].tolist()}
        sums = {
            name: (part[:, 0] if part.shape[1] == 1 else part[rows, first] - part[rows, second])
            / (model.temperature or 1.0)
            for name, part in parts.items()
        }
    columns[total] = sum(sums.values())
    for name, values in sums.items():
        columns[distinct(name, columns)] = values
    return pl.DataFrame(columns)


def distinct(name: str, taken: Container[str]) -> str:
    """A term's name, marked as such if another column has it."""
    while name in taken:
        name += " (term)"
    return name


def _compared_classes(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of two classes, the second and the first. Of more, each row's winner and its runner-up."""
    if scores.shape[1] == 2:
        return np.ones(len(scores), np.intp), np.zeros(len(scores), np.intp)
    order = np.argsort(-scores, axis=1, kind="stable")
    return order[:, 0], order[:, 1]


def _parts(model: "TableModel", features: Features) -> dict[str, np.ndarray]:
    """The intercept and each term, of shape (rows, outputs), on the estimator's own scale."""
    estimator, shape = model.estimator, (features.shape[0], np.size(model.estimator.intercept_))
    if hasattr(estimator, "terms_"):
        with collecting_remarks():  # the prediction has made them
            frame = estimator.explain(features)
        return {part.name: part.to_numpy().reshape(shape) for part in frame.get_columns()[shape[1] > 1 :]}
    assert isinstance(model.encoder, TableEncoder)
    parts, coefficients = (
        {"intercept": np.zeros(shape) + estimator.intercept_},
        np.atleast_2d(estimator.coef_),
    )
    for name, own in model.encoder.slices().items():
        parts[distinct(name, parts)] = features[:, own] @ coefficients[:, own].T
    return parts
