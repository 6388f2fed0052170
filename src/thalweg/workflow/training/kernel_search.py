"""Choosing gamma, the penalty and the target's transform for a kernel: coarsely on few rows, then finely."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from thalweg.kernels import Gaussian, Kernel, Laplacian
from thalweg.tables.encoder import Features
from thalweg.tables.validation import Search
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.transforms import Transform
from thalweg.workflow.training.criterion import Criterion
from thalweg.workflow.training.fitting import Hyperparameters, build_estimator
from thalweg.workflow.training.folds import Splits


class GridPoint(NamedTuple):
    """Hyperparameters as whole-numbered coordinates on the search grid."""

    gamma: int = 0  # the default times 2 to this power
    alpha: int = 0  # 1 / rows, divided by 4 to this power
    log: int = 0  # 1 for the target's logarithm


class Stage(NamedTuple):
    rows: int  # to train on, at most; as many again give the score
    stride: int  # of a step in gamma


class Subsample(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    X_train: Features  # what the estimator takes for the rows in `train`
    X_test: Features


_STAGES = (Stage(1500, 2), Stage(6000, 1))
_START = GridPoint(alpha=1)
_NARROW_STARTS = (4, 6)  # where the target has fine detail, all wide kernels are equally bad
_LOWEST, _HIGHEST = (
    GridPoint(-10, -5, 0),
    GridPoint(8, 6, 1),
)  # beyond, the kernel is all but linear or diagonal
_VALLEY = (GridPoint(-1, 1), GridPoint(1, -1))  # a wider kernel needs a weaker penalty
_MOVES = (
    GridPoint(1),
    GridPoint(-1),
    GridPoint(0, 1),
    GridPoint(0, -1),
    *_VALLEY,
    GridPoint(log=1),
    GridPoint(log=-1),
)
_WORTH_A_MOVE = 0.003  # relative gain; scores are flat near their best, and weaker penalties fit slower
_TOLERANCE = 1e-2
_CENTERS = 1000  # in the search, where the model has centres
_NANOSECONDS = 4e9  # of one core, for the Gram matrix of a stage


class _GridErrors:
    """The held-out error at each point of the grid, measured on subsamples of the splits when asked for."""

    def __init__(self, dataset: Dataset, kernel: Kernel, transforms: Sequence[Transform]) -> None:
        self.dataset, self.criterion = dataset, Criterion(dataset)
        self.weights = np.ones(len(dataset.y)) if dataset.weights is None else dataset.weights
        self.kernel = kernel.fitted(dataset.features, self.weights)  # with the default gamma
        self.targets = {transform: dataset.target(transform) for transform in transforms}
        self.size = 0  # of the subsamples

    def grow(self, splits: Splits, size: int) -> None:
        """Measure on `size` training rows of each split from now on, if that is more than before."""
        if size > self.size:
            self.size = size
            self.samples = [_subsample(self.dataset, self.kernel, split, size) for split in splits]
            self.test_rows = np.concatenate([sample.test for sample in self.samples])
            self.errors: dict[GridPoint, float] = {}

    def hyperparameters(self, point: GridPoint, n_rows: int) -> Hyperparameters:
        """Those for a fit to `n_rows` rows. As with a prior, alpha × rows is the same for any number."""
        kernel, given = clone(self.kernel), self.dataset.options.alpha
        if point.gamma:
            kernel.set_params(gamma=kernel.gamma * 2.0**point.gamma)
        alpha = 4.0**-point.alpha / n_rows if given is None else given * (len(self.dataset.y) / n_rows)
        return Hyperparameters(Transform(point.log), alpha, kernel)

    def error(self, point: GridPoint) -> float:
        if point not in self.errors:
            units, y, _ = self.targets[Transform(point.log)]
            outputs = np.concatenate([self._test_outputs(point, sample, y) for sample in self.samples])
            rows = self.test_rows
            self.errors[point] = self.criterion.error(units, outputs, y[rows], self.weights[rows])
        return self.errors[point]

    def _test_outputs(self, point: GridPoint, sample: Subsample, y: np.ndarray) -> np.ndarray:
        rows = sample.train
        estimator = build_estimator(self.dataset, self.hyperparameters(point, len(rows)))
        estimator.tol = _TOLERANCE
        estimator.centers = _CENTERS if estimator.centers and len(rows) > 2 * _CENTERS else None
        if self.kernel.domain == "strings":
            estimator.kernel = "precomputed"
        estimator.fit(sample.X_train, y[rows], sample_weight=self.weights[rows])
        return self.criterion.outputs(estimator, sample.X_test)

    def curve(self, best: GridPoint) -> Search:
        """The validation curve through the points tried that differ from `best` only in alpha."""
        tried = sorted(point for point in self.errors if point._replace(alpha=best.alpha) == best)
        alphas = np.array([self.hyperparameters(point, len(self.dataset.y)).alpha for point in tried])
        errors = np.array([self.errors[point] for point in tried])
        return self.criterion.curve(alphas, errors, tried.index(best), len(self.test_rows))


def search(dataset: Dataset, splits: Splits, transforms: Sequence[Transform]) -> Hyperparameters:
    """The hyperparameters that best predict the held-out part of the splits, by a local search on a grid."""
    assert dataset.kernel_plan is not None
    grid = _GridErrors(dataset, dataset.kernel_plan.kernel, transforms)
    free = GridPoint(hasattr(grid.kernel, "gamma"), dataset.options.alpha is None, len(transforms) > 1)
    affordable = math.isqrt(int(_NANOSECONDS / dataset.kernel_plan.cost))
    available = max(len(train) for train, _ in splits)

    best = _START._replace(log=transforms[-1])
    for stage in _STAGES[:1] if grid.kernel.domain == "strings" else _STAGES:
        grid.grow(splits, min(stage.rows, affordable, available))
        if stage is _STAGES[0] and isinstance(grid.kernel, Gaussian | Laplacian):
            narrow = [best._replace(gamma=gamma, alpha=0) for gamma in _NARROW_STARTS]
            best = min(best, *narrow, key=grid.error)
        best = descend(grid.error, best, free, stage.stride)

    choice = grid.hyperparameters(best, len(dataset.y))
    return choice._replace(search=grid.curve(best)) if free.alpha else choice


def descend(error: Callable[[GridPoint], float], point: GridPoint, free: GridPoint, stride: int) -> GridPoint:
    """Keep stepping to the first neighbour that is clearly better, trying the last direction first."""
    moves = [move for move in _MOVES if all(may or not step for may, step in zip(free, move, strict=True))]
    while True:
        for move in moves:
            neighbour = GridPoint(
                point.gamma + stride * move.gamma, point.alpha + move.alpha, point.log + move.log
            )
            inside = all(
                low <= at <= high for low, at, high in zip(_LOWEST, neighbour, _HIGHEST, strict=True)
            )
            if inside and error(neighbour) < (1 - _WORTH_A_MOVE) * error(point):
                point = neighbour
                moves.insert(0, moves.pop(moves.index(move)))
                break
        else:
            return point


def _subsample(
    dataset: Dataset, kernel: Kernel, split: tuple[np.ndarray, np.ndarray], size: int
) -> Subsample:
    train, test = (_stratified_rows(dataset, rows, size) for rows in split)
    X_train, X_test = dataset.features[train], dataset.features[test]
    if kernel.domain == "strings":  # their Gram matrices cost more than the fits, and serve every alpha
        X_train, X_test = kernel(X_train), kernel(X_test, X_train)
    return Subsample(train, test, X_train, X_test)


def _stratified_rows(dataset: Dataset, rows: np.ndarray, size: int) -> np.ndarray:
    """About `size` of the rows, with each class in proportion and none missing."""
    if len(rows) <= size:
        return rows
    rows = np.random.default_rng(0).permutation(rows)
    if dataset.classes is None:
        return rows[:size]
    classes = (rows[dataset.y[rows] == label] for label in range(len(dataset.classes)))
    return np.concatenate([own[: math.ceil(len(own) * size / len(rows))] for own in classes])
