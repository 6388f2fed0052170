"""Choosing the transform of an additive model's target. The estimator chooses all else itself."""

from collections.abc import Sequence

import numpy as np

from thalweg.matrices.storage import spread_rows
from thalweg.tables.messages import collecting_remarks
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.transforms import HANDICAPS, Transform
from thalweg.workflow.training.criterion import Criterion
from thalweg.workflow.training.fitting import Hyperparameters, build_estimator

_ROWS, _TOLERANCE = 5000, 1e-2  # enough to rank the transforms


def search(dataset: Dataset, transforms: Sequence[Transform]) -> Hyperparameters:
    """The transform that predicts best, judged by one quick fit of each: without pairs, on a sample."""
    choices = [Hyperparameters(transform, None, None) for transform in transforms]
    return min(choices, key=lambda choice: HANDICAPS[choice.transform] * _error(dataset, choice))


def _error(dataset: Dataset, choice: Hyperparameters) -> float:
    """By generalised cross-validation, which estimates what each row would get if it were left out.

    A row pulls the fit toward itself in proportion to its weight and to the fit's degrees of freedom.
    """
    rows = spread_rows(len(dataset.y), _ROWS)
    units, y, weights = dataset.target(choice.transform)
    X, y, weights = dataset.features[rows], y[rows], np.ones(len(rows)) if weights is None else weights[rows]
    estimator = build_estimator(dataset, choice).set_params(interactions="none", tol=_TOLERANCE)
    with collecting_remarks():
        outputs = estimator.fit(X, y, sample_weight=weights).predict(X)
    edf = 1 + sum(term.edf for term in estimator.terms_)
    pull = weights / weights.mean() * edf / max(len(y) - edf, 1.0)
    return Criterion(dataset).error(units, outputs - pull * (y - outputs), y, weights)
