"""Choosing gamma, the penalty and the target's scale for a kernel: coarsely on few rows, then finely."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from thalweg.kernels import Gaussian, Kernel, Laplacian
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.scales import Transform
from thalweg.workflow.training.criterion import Criterion
from thalweg.workflow.training.fitting import Choice, build_estimator
from thalweg.workflow.training.folds import Splits


class Place(NamedTuple):
    gamma: int = 0  # the default times 2 to this power
    alpha: int = 0  # 1 / rows, divided by 4 to this power
    log: int = 0  # 1 for the target's logarithm


class Stage(NamedTuple):
    rows: int  # to train on, at most; as many again give the score
    stride: int


class Sample(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    known: Any  # what the estimator takes for the rows in `train`
    held: Any


_STAGES = (Stage(1500, 2), Stage(6000, 1))
_START = Place(alpha=1)
_NARROW_STARTS = (4, 6)  # where the target has fine detail, all wide kernels are equally bad
_LOWEST, _HIGHEST = Place(-10, -5, 0), Place(8, 6, 1)  # beyond, the kernel is all but linear or diagonal
_VALLEY = (Place(-1, 1), Place(1, -1))  # a wider kernel needs a weaker penalty
_MOVES = (Place(1), Place(-1), Place(0, 1), Place(0, -1), *_VALLEY, Place(log=1), Place(log=-1))
_WORTH_A_MOVE = 0.003  # relative gain; scores are flat near their best, and weaker penalties fit slower
_TOLERANCE = 1e-2
_CENTERS = 1000  # in the search, where the model has centres
_NANOSECONDS = 4e9  # of one core, for the Gram matrix of a stage


def search(dataset: Dataset, splits: Splits, scales: Sequence[Transform]) -> Choice:
    """The choice that best predicts the held-out part of the splits."""
    assert dataset.plan is not None
    total, criterion = len(dataset.y), Criterion(dataset)
    weights = np.ones(total) if dataset.weights is None else dataset.weights
    default = dataset.plan.kernel.fitted(dataset.features, weights)
    given, strings = dataset.options.alpha, default.domain == "strings"
    targets = {scale: dataset.target(scale) for scale in scales}

    def choice_at(place: Place, rows: int) -> Choice:
        kernel = clone(default)
        if place.gamma:
            kernel.set_params(gamma=kernel.gamma * 2.0**place.gamma)
        # As with a prior, alpha × rows carries over from a sample to the whole.
        strength = 4.0**-place.alpha / rows if given is None else given * (total / rows)
        return Choice(Transform(place.log), strength, kernel)

    def error(place: Place) -> float:
        if place not in errors:
            (units, y, _), outputs = targets[Transform(place.log)], []
            for train, _, known, held in samples:
                trial = build_estimator(dataset, choice_at(place, len(train)))
                trial.tol, trial.kernel = _TOLERANCE, "precomputed" if strings else trial.kernel
                trial.centers = _CENTERS if trial.centers and len(train) > 2 * _CENTERS else None
                trial.fit(known, y[train], sample_weight=weights[train])
                outputs.append(criterion.outputs(trial, held))
            found = np.concatenate(outputs)
            errors[place] = criterion.error(units, found, y[scored], weights[scored])
        return errors[place]

    free = Place(hasattr(default, "gamma"), given is None, len(scales) > 1)
    place, covered = _START._replace(log=scales[-1]), 0
    affordable = min(math.isqrt(int(_NANOSECONDS / dataset.plan.cost)), max(len(t) for t, _ in splits))
    for stage in _STAGES[:1] if strings else _STAGES:
        if (size := min(stage.rows, affordable)) > covered:
            samples = [_sample(dataset, default, split, size) for split in splits]
            scored, covered = np.concatenate([sample.test for sample in samples]), size
            errors: dict[Place, float] = {}
        if stage is _STAGES[0] and isinstance(default, Gaussian | Laplacian):
            place = min(place, *(place._replace(gamma=gamma, alpha=0) for gamma in _NARROW_STARTS), key=error)
        place = descend(error, place, free, stage.stride)

    if given is not None:
        return choice_at(place, total)
    tried = sorted(near for near in errors if near._replace(alpha=place.alpha) == place)
    alphas = np.array([choice_at(near, total).alpha for near in tried])
    curve = criterion.curve(
        alphas, np.array([errors[near] for near in tried]), tried.index(place), len(scored)
    )
    return choice_at(place, total)._replace(search=curve)


def descend(error: Callable[[Place], float], place: Place, free: Place, stride: int) -> Place:
    """Keep stepping to the first neighbour that is clearly better, trying the last direction first."""
    moves = [move for move in _MOVES if all(may or not step for may, step in zip(free, move, strict=True))]
    while True:
        for move in moves:
            near = Place(place.gamma + stride * move.gamma, place.alpha + move.alpha, place.log + move.log)
            inside = all(low <= at <= high for low, at, high in zip(_LOWEST, near, _HIGHEST, strict=True))
            if inside and error(near) < (1 - _WORTH_A_MOVE) * error(place):
                place = near
                moves.insert(0, moves.pop(moves.index(move)))
                break
        else:
            return place


def _sample(dataset: Dataset, kernel: Kernel, split: tuple[np.ndarray, np.ndarray], size: int) -> Sample:
    train, test = (_some(dataset, rows, size) for rows in split)
    known, held = dataset.features[train], dataset.features[test]
    if kernel.domain == "strings":  # their Gram matrices cost more than the fits, and serve every alpha
        known, held = kernel(known), kernel(held, known)
    return Sample(train, test, known, held)


def _some(dataset: Dataset, rows: np.ndarray, size: int) -> np.ndarray:
    """About `size` of the rows, with each class in proportion and none missing."""
    if len(rows) <= size:
        return rows
    rows = np.random.default_rng(0).permutation(rows)
    if dataset.classes is None:
        return rows[:size]
    classes = (rows[dataset.y[rows] == label] for label in range(len(dataset.classes)))
    return np.concatenate([own[: math.ceil(len(own) * size / len(rows))] for own in classes])
