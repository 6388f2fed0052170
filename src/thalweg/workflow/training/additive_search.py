"""Choosing the transform of an additive model's target. The estimator chooses all else itself."""

from collections.abc import Sequence

import numpy as np

from thalweg.matrices.storage import spread_rows
from thalweg.tables.messages import collecting_remarks
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.transforms import HANDICAPS, Transform
from thalweg.workflow.training.criterion import Criterion
from thalweg.workflow.training.fitting import Hyperparameters, build_estimator
from thalweg.workflow.training.folds import Splits

_ROWS, _TOLERANCE = 20_000, 1e-2  # enough to rank the transforms
_COLUMNS_IN_ALL_SPLITS = 12  # the time of a fit goes by its columns, however few its rows


def search(dataset: Dataset, splits: Splits, transforms: Sequence[Transform]) -> Hyperparameters:
    """The transform that best predicts the held-out part of the splits, by quick fits without pairs."""
    affordable = splits[: max(1, _COLUMNS_IN_ALL_SPLITS // dataset.inputs.width)]
    samples = [[rows[spread_rows(len(rows), _ROWS)] for rows in split] for split in affordable]

    def error(choice: Hyperparameters) -> float:
        return HANDICAPS[choice.transform] * sum(_error(dataset, choice, *sample) for sample in samples)

    return min((Hyperparameters(transform, None, None) for transform in transforms), key=error)


def _error(dataset: Dataset, choice: Hyperparameters, train: np.ndarray, test: np.ndarray) -> float:
    units, y, weights = dataset.target(choice.transform)
    X, weights = dataset.features, np.ones(len(y)) if weights is None else weights
    estimator = build_estimator(dataset, choice).set_params(interactions="none", tol=_TOLERANCE)
    estimator.fit(X[train], y[train], sample_weight=weights[train])
    with collecting_remarks():
        outputs = estimator.predict(X[test])
    return Criterion(dataset).error(units, outputs, y[test], weights[test])
