"""Choosing the transform of an additive model's target. The estimator chooses all else itself."""

from collections.abc import Sequence

import numpy as np

from thalweg.matrices.storage import spread_rows
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.transforms import Transform
from thalweg.workflow.training.criterion import Criterion
from thalweg.workflow.training.fitting import Hyperparameters, build_estimator

_ROWS = 5000
_TOLERANCE = 1e-2


def search(dataset: Dataset, transforms: Sequence[Transform]) -> Hyperparameters:
    choices = [Hyperparameters(transform, None, None) for transform in transforms]
    return min(choices, key=lambda choice: _error(dataset, choice))


def _error(dataset: Dataset, choice: Hyperparameters) -> float:
    """By generalised cross-validation: the error on the fitted rows, raised for the degrees of freedom."""
    rows = spread_rows(len(dataset.y), _ROWS)
    units, y, weights = dataset.target(choice.transform)
    X, y, weights = dataset.features[rows], y[rows], None if weights is None else weights[rows]
    estimator = build_estimator(dataset, choice).set_params(interactions="none", tol=_TOLERANCE)
    estimator.fit(X, y, sample_weight=weights)
    used = sum(term.edf for term in estimator.terms_) / len(y)
    return Criterion(dataset).error(units, estimator.predict(X), y, weights) / np.square(1 - used)
