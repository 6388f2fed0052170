"""The bound R²/γ² on the perceptron's mistakes (Novikoff, 1962), from a nearly widest separator."""

import math
from typing import Any

import numpy as np

from thalweg import kernels
from thalweg._runtime.arrays import Array, to_host
from thalweg.estimators import inputs
from thalweg.estimators.kernel.objects import read_objects
from thalweg.estimators.perceptrons.kernel import KernelPerceptron
from thalweg.estimators.perceptrons.linear import class_codes
from thalweg.estimators.perceptrons.margin import FEW, FeatureSpace, InputSpace

_BATCH = 400  # contrasts to begin with, and to add; most data that is not separable shows it on so few
_LEAP = 4  # times its size, by which the working set grows while more rows are wrong than it holds
_ROUNDED_UP = 1 + 1e-9  # orthogonal rows meet the bound exactly, so rounding must not lower it
_HARD = 0.999  # a lead that is as good as 1
_IDLE = 1.5  # a lead from which a contrast leaves the working set
_GROWTH = 1.01  # of ‖w‖², without which none leaves: so the search cannot go in circles


def _signs(codes: Array, rivals: Array, classes: int) -> Array:
    """(contrasts, outputs). Two classes share one output."""
    return (np.eye(classes)[codes] - np.eye(classes)[rivals])[:, 1 if classes == 2 else 0 :]


def _leads(scores: Array, codes: Array) -> Array:
    """(rows, classes): by how much each row's own class is ahead of each other one."""
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    leads = np.take_along_axis(scores, codes[:, None], axis=1) - scores
    np.put_along_axis(leads, codes[:, None], np.inf, axis=1)
    return leads


def _inverse_squared_margin(space: InputSpace | FeatureSpace, codes: Array, classes: int) -> float:
    """Separate a working set of rows and rivals, and add those that the separator fails, while any do."""
    random, highest = np.random.default_rng(0), 0.0
    rows = random.permutation(len(codes))[:_BATCH]
    rivals = (codes[rows] + random.integers(1, classes, len(rows))) % classes
    while True:
        separator = None
        for separator in space.separators(rows, _signs(codes[rows], rivals, classes)):
            if separator.leads.min() >= _HARD:
                break
        if separator is None:
            return math.inf
        leads = _leads(separator.scores(), codes)
        least = float(leads.min())
        leads[rows, rivals] = np.inf
        nearest = leads.min(axis=1)
        if not separator.leads.min() >= _HARD > nearest.min():
            return separator.squared_norm / least**2 if least > 0 else math.inf
        if np.count_nonzero(nearest <= 0) > len(rows):  # likely not separable, which many rows show soonest
            room = _LEAP * len(rows)
        else:
            if separator.squared_norm > _GROWTH * highest:
                busy, highest = separator.leads[:, 0] < _IDLE, separator.squared_norm
                rows, rivals = rows[busy], rivals[busy]
            room = max(_BATCH, len(rows))
        if isinstance(space, FeatureSpace) and len(rows) + _BATCH <= FEW:
            room = min(room, FEW - len(rows))
        # Near misses come in too, or they would take a round of their own.
        count = min(room, np.count_nonzero(nearest < _IDLE))
        new = np.argsort(nearest, kind="stable")[:count]
        rows, rivals = np.append(rows, new), np.append(rivals, leads[new].argmin(axis=1))


def mistake_bound(
    X: Any, y: Any, kernel: Any = None, fit_intercept: bool = True, margin: float = 0.0
) -> float:
    """The most mistakes that the perceptron can make on this data, in any order and any number of passes.

    It is (R² + 2 margin)/γ². R is the longest row in feature space, with a constant feature 1 if there is an
    intercept. γ is the margin of an actual separator, within about 0.1% of the widest. With three or more
    classes it is (2 R² + 2 margin)/γ², where γ is the least lead of a row's class over another, for weight
    vectors whose squared lengths sum to 1.

    It is infinity if the classes are not separable, or only by a margin that float64 cannot resolve.

    Parameters
    ----------
    kernel : Kernel, callable or str, optional
        As for `KernelPerceptron`, except that None means the rows themselves, as for `Perceptron`.
    fit_intercept, margin
        As for the perceptron.

    Examples
    --------
    >>> corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> round(mistake_bound(corners, [0, 0, 0, 1])), mistake_bound(corners, [0, 1, 1, 0])
    (51, inf)
    """
    kernel = kernels.Linear() if kernel is None else kernels.as_kernel(kernel)
    model = KernelPerceptron(kernel, margin, fit_intercept=fit_intercept)
    with model._fitting() as (settings, _):
        X = to_host(read_objects(model, kernel, X, reset=True))
        weights = inputs.row_weights(None, X)
        codes, _, margin, bias = model._rule(class_codes(model._targets(y, weights, settings)), weights)
        linear, classes = type(kernel) is kernels.Linear, len(model.classes_)
        space = InputSpace(X, bias) if linear else FeatureSpace(kernel.fitted(X, weights), X, bias)
        if not space.squared_radius > 0:
            return math.inf
        growth = (1 if classes == 2 else 2) * space.squared_radius + 2 * margin
        return _ROUNDED_UP * growth * _inverse_squared_margin(space, codes, classes)
