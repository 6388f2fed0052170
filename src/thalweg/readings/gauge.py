"""A change of score, told in the target's terms."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from thalweg._runtime.arrays import Array
from thalweg.losses import LOG_LINK
from thalweg.readings.wording import factor, percent, quantity
from thalweg.tables import TableModel

_LARGEST_EXPONENT = 50.0
_AS_A_FACTOR = 2.0  # from +200%, "×3" is easier
_STANDARD_ERRORS = 1.96  # on each side of a 95% interval


@dataclass(frozen=True)
class Gauge:
    """How a change of score is told: as an "amount", a "ratio", "odds", a "chance", or the bare "score".

    A reading of odds is the logarithm of their factor, so that halving and doubling are drawn alike.
    """

    kind: str
    scale: float = 1.0
    usual: Array | float = 0.0  # the logarithm of each class's share

    @classmethod
    def of(cls, model: TableModel) -> Self:
        if model.classes_ is None:
            multiplies = model.units.log or has_log_link(model.estimator)
            return cls("ratio" if multiplies else "amount", model.units.scale)
        if model.temperature is None:
            return cls.bare(model.classes_)
        if len(model.classes_) == 2 and hasattr(model.estimator, "terms_"):
            return cls("odds", 2 / model.temperature)
        if model.validation is None or model.validation.confusion is None:
            return cls("chance", 1 / model.temperature)
        rows = model.validation.confusion.sum(axis=1)
        return cls("chance", 1 / model.temperature, np.log(np.maximum(rows, rows[rows > 0].min() / 2)))

    @classmethod
    def bare(cls, classes: Array | None) -> Self:
        """The score as the estimator gives it, of which the contrast between two classes is half."""
        return cls("score", 2.0 if classes is not None and len(classes) == 2 else 1.0)

    def read(self, changes: Array) -> Array:
        scaled = self.scale * changes
        if self.kind == "chance":
            return softmax(self.usual + scaled, axis=-1)
        return np.expm1(np.minimum(scaled, _LARGEST_EXPONENT)) if self.kind == "ratio" else scaled

    def interval(self, changes: Array, errors: Array, output: int) -> Array:
        """(2, values): the 95% interval of one output's readings, with the other outputs held still."""
        reach = _STANDARD_ERRORS * errors * (np.arange(errors.shape[-1]) == output)
        return self.read(np.array([changes - reach, changes + reach]))[..., output]

    def text(self, reading: float, span: float = 0.0) -> str:
        if self.kind == "odds":
            return factor(reading)
        if self.kind == "ratio":
            return percent(reading, "+") if reading < _AS_A_FACTOR else f"×{quantity(1 + reading)}"
        return percent(reading) if self.kind == "chance" else quantity(reading, span, "+", span > 0)

    def move(self, start: Array, end: Array, output: int) -> str:
        """The text for going from one value of a column to another, given the change of scores at each."""
        if self.kind == "chance":
            return " → ".join(self.text(self.read(changes)[output]) for changes in (start, end))
        return self.text(self.read(end - start)[output])


def has_log_link(estimator: Any) -> bool:
    """Whether the loss predicts the exponential of the score, so that effects multiply."""
    return estimator._settings().loss.link == LOG_LINK


def contrasts(scores: Array, classes: Array | None) -> Array:
    """A score for each class on the last axis, less their mean, since what all gain alike changes nothing."""
    if classes is None:
        return scores
    if scores.shape[-1] == 1:
        scores = np.concatenate([np.zeros_like(scores), scores], axis=-1)
    return scores - scores.mean(axis=-1, keepdims=True)


def moving_outputs(readings: Array, shares: Array) -> list[int]:
    """The outputs by how much their readings vary over the rows, most first. Of two classes, the second."""
    if readings.shape[1] <= 2:
        return [readings.shape[1] - 1]
    movement = shares @ (readings - np.average(readings, axis=0, weights=shares)) ** 2
    return np.argsort(-movement, kind="stable").tolist()
