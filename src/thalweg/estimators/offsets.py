"""Predictions of models whose scores include an offset."""

from copy import copy
from typing import Any, Self

from sklearn.utils.metaestimators import available_if

from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.base import Classifier, Model, Regressor


class TakesOffset(Model):
    """Each method binds its offset to a copy of the model, whose `_scores` then include it."""

    # With scikit-learn's metadata routing, an offset that is passed reaches every method unasked.
    __metadata_request__fit = __metadata_request__score = __metadata_request__predict = {"offset": True}  # noqa: RUF012

    _offset: Any = None

    def _with_offset(self, offset: Any) -> Self:
        """This model, for the rows that have this offset."""
        if offset is None:
            return self
        model = copy(self)
        model._offset = offset
        return model

    def _scores(self, X: Any) -> Array:
        scores = super()._scores(X)
        if self._offset is not None:
            scores += inputs.offset_for_outputs(inputs.row_offset(self._offset, scores), scores.shape[1])
        return scores


class OffsetClassifier(TakesOffset, Classifier):
    __metadata_request__decision_function = {"offset": True}  # noqa: RUF012
    __metadata_request__predict_proba = __metadata_request__predict_log_proba = {"offset": True}  # noqa: RUF012

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Each class's score with its offset; for two, a vector that is positive for `classes_[1]`."""
        return Classifier.decision_function(self._with_offset(offset), X)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The class with the highest score."""
        return Classifier.predict(self._with_offset(offset), X)

    @available_if(Classifier._has_probabilities)
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """The logarithm of `predict_proba`, accurate also where that underflows."""
        return Classifier.predict_log_proba(self._with_offset(offset), X)

    @available_if(Classifier._has_probabilities)
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Each class's probability, in the order of `classes_`. The loss must be a likelihood."""
        return Classifier.predict_proba(self._with_offset(offset), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of rows whose class is predicted."""
        return Classifier.score(self._with_offset(offset), X, y, sample_weight)


class OffsetRegressor(TakesOffset, Regressor):
    def predict(self, X: Any, offset: Any = None) -> Array:
        """The mean that the loss's link gives to the score, with the offset."""
        return Regressor.predict(self._with_offset(offset), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R², the share of the target's variance that the predictions explain."""
        return Regressor.score(self._with_offset(offset), X, y, sample_weight)
