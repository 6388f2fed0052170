"""Choosing the penalty of a linear model, and the transform of its target, along a path of alphas."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg.estimators import LinearClassifierCV, LinearRegressorCV
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.transforms import HANDICAPS, Transform
from thalweg.workflow.training.criterion import Criterion
from thalweg.workflow.training.fitting import Hyperparameters
from thalweg.workflow.training.folds import Splits

_ALPHAS = 20  # steps of a factor of 3 to 5
_TOLERANCE, _TOLERANCE_WITH_A_KINK = 1e-3, 1e-2  # held-out errors are flat near their lowest
_NEGLIGIBLE = 1e-5  # relative gain; of alphas that are this alike, the strongest fits fastest
_ALL_FEATURES_ACT = 1e-3  # below this alpha; the encoder puts numbers, levels and words on one footing
# On rows with next to no noise, even the last alpha of the usual grid causes most of the error.
_NOISELESS, _FURTHER, _TOLERANCE_WITHOUT_NOISE = 1e-3, np.geomspace(0.1, 1e-4, 4), 1e-9


def search(dataset: Dataset, splits: Splits, transforms: Sequence[Transform]) -> Hyperparameters:
    """The choice that best predicts the held-out part of the splits."""
    criterion = Criterion(dataset)
    curves = {transform: _curve(dataset, criterion, splits, transform) for transform in transforms}
    transform = min(transforms, key=lambda transform: curves[transform][1].min() * HANDICAPS[transform])
    alphas, errors = curves[transform]
    best = int(np.argmax(errors <= (1 + _NEGLIGIBLE) * abs(errors.min())))
    curve = criterion.curve(alphas, errors, best, sum(len(test) for _, test in splits))
    return Hyperparameters(
        transform, float(alphas[best]), None, curve if dataset.options.alpha is None else None
    )


def _curve(
    dataset: Dataset, criterion: Criterion, splits: Splits, transform: Transform
) -> tuple[np.ndarray, np.ndarray]:
    """The alphas, falling, and their errors."""
    options, target = dataset.options, dataset.target(transform)

    def score(estimator: Any, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
        return -criterion.error(target.units, criterion.outputs(estimator, X), y, sample_weight)

    searcher = (LinearClassifierCV if criterion.classify else LinearRegressorCV)(
        str(options.loss),
        _ALPHAS if options.alpha is None else [options.alpha],
        options.l1_ratio,
        tol=_TOLERANCE_WITH_A_KINK if options.kinked else _TOLERANCE,
        cv=splits,
        scoring=score,
        verbose=options.verbose,
    )
    free_below = _ALL_FEATURES_ACT if dataset.encoding.kinds else 0.0
    alphas, scores = searcher.curve(dataset.features, target.y, target.weights, free_below=free_below)
    errors = -scores.mean(axis=1)
    if options.loss == "squared" and len(alphas) > 1 and errors[-1] <= min(errors[-2], _NOISELESS):
        further = searcher.set_params(alphas=alphas[-1] * _FURTHER, tol=_TOLERANCE_WITHOUT_NOISE)
        weaker, scores = further.curve(dataset.features, target.y, target.weights)
        return np.append(alphas, weaker), np.append(errors, -scores.mean(axis=1))
    return alphas, errors
