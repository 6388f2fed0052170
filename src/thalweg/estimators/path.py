"""Fits along a falling sequence of alphas, each started from the last."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import Array
from thalweg.estimators.training import Training
from thalweg.objectives.smooth import Smooth
from thalweg.solvers.certificate import Certificate


@dataclass(frozen=True, eq=False)
class Path:
    """A regularisation path.

    Attributes
    ----------
    alphas : (points,), falling
    coefs : (points, features), or (points, outputs, features) for several classes or targets
    sparse_coefs : the same as a SciPy array with one row for each point and output
    intercepts : (points,) or (points, outputs)
    certificates : one Certificate for each point
    """

    alphas: Array
    sparse_coefs: scipy.sparse.csr_array = field(repr=False)
    intercepts: Array = field(repr=False)
    certificates: Sequence[Certificate] = field(repr=False)

    @cached_property
    def coefs(self) -> Array:
        return self.sparse_coefs.toarray().reshape(*self.intercepts.shape, -1)


class PathBuilder:
    """Keeps only the non-zeros: a dense path on text features would be larger than the data."""

    def __init__(self) -> None:
        self.values: list[Array] = []
        self.columns: list[Array] = []
        self.intercepts: list[Array] = []
        self.certificates: list[Certificate] = []

    def add(self, w: Array, certificate: Certificate) -> None:
        for output in w[:-1].T:
            self.columns.append(np.flatnonzero(output != 0))
            self.values.append(output[self.columns[-1]])
        self.width = len(w) - 1
        self.intercepts.append(w[-1].copy())
        self.certificates.append(certificate)

    def finish(self, alphas: Array) -> Path:
        ends = np.cumsum([0, *map(len, self.values)])
        parts = np.concatenate(self.values), np.concatenate(self.columns), ends
        coefs, intercepts = (
            scipy.sparse.csr_array(parts, shape=(len(ends) - 1, self.width)),
            np.array(self.intercepts),
        )
        return Path(
            alphas, coefs, intercepts[:, 0] if intercepts.shape[1] == 1 else intercepts, self.certificates
        )


class Grid(NamedTuple):
    alphas: Array
    middle: float = 0.0  # the alpha below which a typical column is free to act


def alpha_grid(alphas: Any, training: Training, l1_ratio: float) -> Grid:
    """The given alphas, falling; or that many, from a flat model down to next to no penalty."""
    if not isinstance(alphas, numbers.Integral):
        given = np.asarray(alphas, dtype=np.float64)
        if given.ndim != 1 or not given.size or not (np.isfinite(given) & (given >= 0)).all():
            raise ValueError(f"alphas must be a count, or a list of numbers of 0 or more; not {alphas!r}.")
        return Grid(np.unique(given)[::-1].copy())
    if int(alphas) < 1:
        raise ValueError(f"alphas must be at least 1, not {alphas}.")

    problems, weight = training.problems, training.total_weight
    deviations, (mean, square) = problems[0].deviations, problems[0].rows.moments
    varying = deviations[square - problems[0].fit_intercept * mean * mean > 1e-9 * square]
    small, typical = np.quantile(varying, [0.05, 0.5]) if len(varying) else (1.0, 1.0)
    reach = float(np.mean([problem.baseline.reach for problem in problems]))
    # An L2 term matters where it is comparable to the loss's curvature along a column.
    top, middle, bottom = (
        np.array([(varying**2).sum() * 10 or 1.0, typical**2, 0.01 * small**2 / weight]) / reach
    )
    if l1_ratio:
        # An L1 term holds a coefficient at 0 until it falls below that column's gradient.
        gradients = [Smooth.of(problem).at(problem.start()).gradient for problem in problems]
        steepest = max(np.abs(g[:-1] - np.outer(mean, g[-1])).max() for g in gradients)
        slope = np.sqrt(max(problem.baseline.excess for problem in problems) / reach)
        if 0 < steepest < np.inf:
            noise = slope / np.sqrt(weight)  # the gradient of a unit column that has no effect
            top = steepest / l1_ratio * (1 + 1e-12)
            middle, bottom = typical * slope / l1_ratio, min(1e-2 * top, 0.03 * small * noise / l1_ratio)
    return Grid(np.geomspace(top, min(bottom, 1e-2 * top), int(alphas)), middle)
