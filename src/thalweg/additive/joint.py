"""The terms' joint posterior, which corrects their variances and gives their standard errors.

Tuned one at a time, terms that overlap each count the same degrees of freedom, and so are smoothed too much.
Here MacKay's update runs on the Hessian of the terms together, with one factor on each term's covariance.
The outputs are taken to be independent.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.threads import checkpoint, each
from thalweg.additive.priors import STRAIGHT
from thalweg.additive.smoother import Smoother
from thalweg.additive.working import WorkingModel
from thalweg.matrices.base import Matrix
from thalweg.matrices.binned import Binned
from thalweg.matrices.dense import Dense

_UPDATES = 3
_PRIOR_WEIGHT = 1.0  # degrees of freedom with which a term's variance stays what the search found


class Posterior(NamedTuple):
    mean: Array  # (features, outputs)
    covariances: list[Array]  # for each output, or one for all
    factors: Array  # for each term, on its prior covariance
    edf: Array  # for each term


class _Information(NamedTuple):
    """One output's Gram matrix, for features less their means."""

    gram: Array
    means: Array

    @classmethod
    def of(cls, X: Matrix, curvature: Array) -> "_Information":
        gram = X.gram(curvature)
        means = gram[-1, :-1] / gram[-1, -1]
        return cls(gram[:-1, :-1] - np.outer(gram[-1, :-1], means), means)

    def covariance(self, dispersion: float, precision: Array) -> Array:
        hessian = self.gram / dispersion
        np.fill_diagonal(hessian, (hessian.diagonal() + precision) * (1 + 1e-12))
        factor, _ = lapack.dpotrf(hessian.T, overwrite_a=True)
        upper, _ = lapack.dpotri(factor, overwrite_c=True)
        return upper + np.triu(upper, 1).T


def _newton_step(
    X: Matrix, u: Array, precision: Array, parts: list[tuple[_Information, Array]], model: WorkingModel
) -> Array:
    """Move the model towards the posterior mean, and return the new u."""
    prior_gradient = precision[:, None] * u
    gradient = X.transposed_times(model.residuals) / model.dispersion - prior_gradient
    totals = model.residuals.sum(axis=0) / model.dispersion
    step, shift = np.empty_like(u), np.empty_like(totals)
    for k in range(u.shape[1]):
        (_, means), covariance = parts[k % len(parts)]
        step[:, k] = covariance @ (gradient[:, k] - means * totals[k])
        shift[k] = -means @ step[:, k]
    change = X.times(step) + shift
    response = model.response(change)
    slope = np.vdot(model.residuals, change) / model.dispersion - np.vdot(prior_gradient, step)
    curvature = np.vdot(change, response) / model.dispersion + np.vdot(step, precision[:, None] * step)
    length = np.clip(slope / (curvature + TINY), 0.0, 1.0)  # softmax's outputs overshoot together
    model.move(length * change, length * response, length * shift)
    return u + length * model.accept() * step


def fit_lines(curves: Sequence[Smoother], model: WorkingModel) -> None:
    """Move the straight parts of all curves at once (the modified backfitting of Buja and others, 1989).

    One at a time they settle slowly if the columns are correlated, and the error would pass for bends.
    """
    lines = [(term, k) for term in curves for k in STRAIGHT if term.variances[k] and term.lines[k].any()]
    if not lines:
        return
    X = Dense(np.array([term.basis @ term.lines[k] for term, k in lines]).T)
    slopes = np.array([term.slopes[k] for term, k in lines])
    precision = 1 / np.array([term.variances[k] for term, k in lines])
    informations = [_Information.of(X, curvature) for curvature in model.curvature.T]
    parts = [(own, own.covariance(model.dispersion, precision)) for own in informations]
    for (term, k), step in zip(lines, _newton_step(X, slopes, precision, parts, model) - slopes, strict=True):
        term.slopes[k] += step
        term.values = term.values + np.outer(term.lines[k], step)


def joint_posterior(X: Binned, u: Array, model: WorkingModel, other_edf: float) -> Posterior:
    """From a `u` whose scores are among the model's, beside other terms with `other_edf` that stay fixed."""
    owners = np.repeat(np.arange(len(X.terms)), [term.n_features for term in X.terms])
    informations = [_Information.of(X, curvature) for curvature in model.curvature.T]
    factors = np.ones(len(X.terms))
    for _ in range(_UPDATES):
        checkpoint()
        precision = 1 / factors[owners]
        covariances = each(
            partial(_Information.covariance, dispersion=model.dispersion, precision=precision), informations
        )
        u = _newton_step(X, u, precision, list(zip(informations, covariances, strict=True)), model)
        unknown = precision * np.mean([covariance.diagonal() for covariance in covariances], axis=0)
        edf = np.bincount(owners, np.clip(1 - unknown, 0.0, 1.0)) * u.shape[1]
        model.linearise(other_edf + edf.sum())
        factors = (np.bincount(owners, (u * u).sum(axis=1)) + _PRIOR_WEIGHT) / (edf + _PRIOR_WEIGHT)
    return Posterior(u, covariances, factors, edf)
