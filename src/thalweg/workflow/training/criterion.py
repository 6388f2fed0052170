"""The error that every search minimises. It is in the target's own terms, whatever its transform."""

from typing import Any

import numpy as np

from thalweg import losses
from thalweg.estimators.calibration import fit_temperature
from thalweg.tables.encoder import Features
from thalweg.tables.model import Units, class_scores
from thalweg.tables.validation import Search
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.transforms import Transform, bias_corrected
from thalweg.workflow.training.metrics import log_loss


class Criterion:
    """The held-out error: log loss, which is steadier than accuracy, or a regression's excess loss."""

    def __init__(self, dataset: Dataset) -> None:
        self.options, self.classify = dataset.options, dataset.classes is not None
        self.plain = dataset.target(Transform.PLAIN).units

    def outputs(self, estimator: Any, X: Features) -> np.ndarray:
        return class_scores(estimator, X) if self.classify else estimator.predict(X)

    def error(self, units: Units, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> float:
        """`outputs`, `y` and `weights` are as the estimator sees them in `units`."""
        if self.classify:
            temperature = 1.0 if self.options.loss == "logistic" else fit_temperature(outputs, y, weights)
            return log_loss(y, outputs / temperature, weights)
        y = units.restore(y)
        if units.weighted and weights is not None:
            weights = weights / y
        if units.log and self.options.predicts_mean:
            units = bias_corrected(units, outputs, y, weights)
        y, predictions = self.plain.standardise(y), self.plain.standardise(units.restore(outputs))
        loss = losses.REGRESSION[str(self.options.loss)]()
        with np.errstate(all="ignore"):
            excess = loss.value(y, loss.link.score(predictions)) + loss.conjugate(y, np.zeros(len(y)))
        excess[np.isnan(excess)] = np.inf
        if len(y) > 1:  # the worst row counts as the next worst, so that no single slip decides
            excess[excess.argmax()] = np.partition(excess, -2)[-2]
        return float(np.average(excess, weights=weights))

    def curve(self, alphas: np.ndarray, errors: np.ndarray, best: int, rows: int) -> Search:
        if self.classify:
            return Search(alphas, errors, "log loss", best, rows)
        if self.options.loss == "squared":
            return Search(alphas, self.plain.scale * np.sqrt(2 * errors), "RMSE", best, rows)
        return Search(alphas, errors, f"{self.options.loss} loss".replace("_", " "), best, rows)
