"""A quick estimate of what a surface for each pair of variables would add to the marginal likelihood.

Each row goes to its nearest knots, so a pair's gradient is a histogram of the residuals (Lou and others,
2013). In the eigenvectors of the two axes' priors, its Gram matrix is taken to be diagonal.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.threads import checkpoint
from thalweg.additive.axes import Axis, Knots
from thalweg.additive.priors import margin_shapes
from thalweg.additive.working import WorkingModel

_STRENGTHS = np.geomspace(0.3, 1e4, 8)[:, None]  # prior variances, over the noise in the best known direction


class Margin(NamedTuple):
    """One variable, as screening sees it."""

    size: int
    entries: Array  # each row's nearest
    root: Array | None  # of the prior covariance; None for levels, whose prior is the identity

    @classmethod
    def of(cls, axis: Axis, x: Array, weights: Array) -> "Margin":
        entries, shares = axis.locate(x)
        nearest = np.where(shares[:, 0] >= 0.5, entries[:, 0], entries[:, -1]).astype(np.intp)
        if not isinstance(axis, Knots):
            return cls(axis.size, nearest, None)
        shapes = margin_shapes(axis, np.bincount(nearest, weights, axis.size) / weights.sum())
        values, vectors = np.linalg.eigh(np.tensordot(shapes.variances, shapes.matrices, 1))
        return cls(axis.size, nearest, vectors * np.sqrt(np.maximum(values, 0.0)))


def _histograms(first: Margin, second: Margin, cells: Array, values: Array, power: int) -> Array:
    """The sums of each column of `values` over the cells, taken to the priors' eigenvectors."""
    sums = np.array([np.bincount(cells, column, first.size * second.size) for column in values.T])
    sums = sums.reshape(-1, first.size, second.size)
    sums = sums if first.root is None else (first.root**power).T @ sums
    return sums if second.root is None else sums @ second.root**power


def expected_gains(
    pairs: Iterable[tuple[int, int]], margins: dict[int, Margin], model: WorkingModel
) -> dict[tuple[int, int], float]:
    residuals, curvature = (np.asfortranarray(part) for part in (model.residuals, model.curvature))
    gains = {}
    for pair in pairs:
        checkpoint()
        first, second = margins[pair[0]], margins[pair[1]]
        cells = first.entries * second.size + second.entries
        gradient = _histograms(first, second, cells, residuals, 1) / model.dispersion
        diagonal = _histograms(first, second, cells, curvature, 2) / model.dispersion
        diagonal = np.broadcast_to(diagonal, gradient.shape).ravel()
        variances = _STRENGTHS / (diagonal.max() + TINY)
        signal = variances * diagonal
        evidence = gradient.ravel() ** 2 * variances / (1 + signal) - np.log1p(signal)
        gains[pair] = 0.5 * float(evidence.sum(axis=1).max())
    return gains
