"""A fitted model that takes tables and answers in the user's units."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from scipy.special import softmax
from sklearn import config_context

from thalweg.tables.encoder import Features, TableEncoder
from thalweg.tables.explanations import explanation
from thalweg.tables.intervals import Interval, Noise
from thalweg.tables.libsvm import LibsvmEncoder
from thalweg.tables.messages import TableWarning
from thalweg.tables.quantities import Notation
from thalweg.tables.reading import Style
from thalweg.tables.sequences import SequenceEncoder
from thalweg.tables.validation import Scores, Search, Validation

Encoder = TableEncoder | SequenceEncoder | LibsvmEncoder


@dataclass(frozen=True, kw_only=True)
class Units:
    """The transform between a target's own units and the numbers that the estimator sees."""

    log: bool = False
    weighted: bool = False  # whether the fit to the logarithm weighted each row by its target
    offset: float = 0.0
    scale: float = 1.0
    factor: float = 1.0  # the exponential of a mean logarithm falls short of the mean
    low: float = -math.inf  # the limits of a prediction
    high: float = math.inf

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return ((np.log(y) if self.log else y) - self.offset) / self.scale

    def restore(self, outputs: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            y = self.offset + self.scale * outputs
            return np.clip(self.factor * np.exp(y) if self.log else y, self.low, self.high)


@dataclass(eq=False)
class TableModel:
    """What `thalweg fit` saves: an encoder, an estimator and the way back to the target's own terms."""

    encoder: Encoder
    estimator: Any
    target: str | None = None
    weight: str | None = None  # the column of sample weights
    classes_: np.ndarray | None = None  # the label for each of the estimator's classes; None in regression
    temperature: float | None = None  # probabilities are softmax(scores / temperature)
    notation: Notation | None = None  # how the target's numbers are written
    units: Units = field(default_factory=Units)
    rows: int | None = None  # in training
    source: str | None = None  # the name of the training file
    style: Style | None = None  # how that file was written
    notes: list[str] = field(default_factory=list)  # on what was skipped, reinterpreted or decided
    alpha_source: str | None = None  # "cross-validation", "given" or "default"
    search: Search | None = None
    validation: Validation | None = None  # None if there were too few rows to hold any out
    noise: Noise | None = None  # of the held-out errors, in regression

    def __repr__(self) -> str:
        return f"<TableModel of {self.target!r}: {self.estimator!r}, held-out scores {self.scores}>"

    @property
    def scores(self) -> Scores:
        """On held-out rows: `accuracy`, `log_loss` and `auc`, or `r2`, `rmse` and `mae`."""
        return self.validation.scores if self.validation else {}

    def predict(self, X: Any) -> np.ndarray:
        """A label or a number for each row of a pandas or Polars table.

        A value outside the training range gives a `TableWarning`, as does a prediction held at its limit.
        """
        outputs = self.outputs(self._features(X))
        for row, text in self.first_held(outputs):
            warnings.warn(f"row {row}: {text}", TableWarning, stacklevel=2)
        return self.predictions(outputs)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, of shape (rows, classes)."""
        return self.probabilities(self.outputs(self._features(X)))

    def predict_interval(self, X: Any, level: float = 0.9) -> Interval:
        """The arrays `lower` and `upper`, between which about this share of the true values will lie."""
        noise, features = self.noise_at(level), self._features(X)
        return noise.interval(features, self.outputs(features), level)

    def explain(self, X: Any) -> pl.DataFrame:
        """A row of reasons for each row: `intercept` and a column for each term, after their sum.

        The sum's name says what scale they are on: `total`, in the target's units; `log_prediction`; or
        `log_odds`, of the class in the column `for` against that in `against`. A linear model's terms are the
        table's columns.
        """
        features = self._features(X)
        return explanation(self, features, self.outputs(features))

    def noise_at(self, level: float) -> Noise:
        """`noise`, if it can give intervals at this level."""
        if self.classes_ is not None:
            raise ValueError("this model predicts a class, so it has no intervals. Use its probabilities.")
        if self.noise is None:
            raise ValueError(
                "this model holds no held-out errors to make intervals from: it was saved by an earlier "
                "version, or had too few rows, or is not from `thalweg fit`. Fit it again."
            )
        self.noise.check(level)
        return self.noise

    def _features(self, X: Any) -> Features:
        with config_context(transform_output="default"):  # the estimator was fitted to an array
            return self.encoder.transform(X)

    def outputs(self, features: Features) -> np.ndarray:
        """Predictions in the target's units; in classification, a score for each class."""
        if self.classes_ is None:
            return self.units.restore(self.estimator.predict(features))
        return class_scores(self.estimator, features)

    def first_held(self, outputs: np.ndarray) -> list[tuple[int, str]]:
        """The first row whose prediction is held at a limit, if there is one, and a sentence that says so."""
        if self.classes_ is not None:
            return []
        held = np.flatnonzero(np.isin(outputs, [self.units.low, self.units.high]))[:1].tolist()
        return [(row, f"the prediction is held at its limit, {outputs[row]:.6g}.") for row in held]

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        return outputs if self.classes_ is None else self.classes_[outputs.argmax(axis=1)]

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        if self.classes_ is None:
            raise ValueError("this model predicts a number, so it has no probabilities.")
        if self.temperature is None:
            raise ValueError(
                "this model has no probabilities: its loss is not logistic and it is not calibrated."
            )
        return softmax(outputs / self.temperature, axis=1)


def class_scores(classifier: Any, features: Features) -> np.ndarray:
    """One score for each class, also when there are only two."""
    scores = classifier.decision_function(features)
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores
