"""A medium problem's fit beside its optimum. Every model, kernel or not, is restated as a linear one."""

from typing import NamedTuple

import numpy as np
import reference
import scipy.linalg
import scipy.sparse
from scipy.spatial.distance import cdist

import thalweg as tw
from hostile import polynomials
from hostile.medium import ROBUST, side_by_side
from hostile.newton import MOST_FACTORED, NoOptimumError, Program

_TAME = 1000.0  # beyond every score of an optimum


class Comparison(NamedTuple):
    error: float  # the fit's objective minus the optimum
    objective: float  # the optimum, without the loss of wild targets
    predictions: float  # the root mean square error of the scores, over the spread of the optimum's
    coefficients: float  # the length of their error, over that of the optimum's
    standard_errors: float | None  # the largest error of a coefficient in its own; None if they are unknown


def _gaussian_features(X, centres, kernel):
    gram = np.exp(-kernel.gamma * cdist(X, X[centres], "sqeuclidean"))
    values, vectors = np.linalg.eigh(gram[centres])
    kept = values > 1e-14 * values.max()
    return gram @ (vectors[:, kept] / np.sqrt(values[kept]))


def _as_linear(problem, model):
    """The ordinary columns or kernel features, and the fit's coefficients of those and of the twins."""
    X = problem.ordinary
    if "kernel" not in problem.options:
        return X, np.atleast_2d(model.coef_).T
    if isinstance(model.kernel_, tw.kernels.Polynomial):
        return polynomials.features_and_coefficients(X, model)
    X = _gaussian_features(X, model.support_ if model.centers else slice(None), model.kernel_)
    return X, X[model.support_].T @ np.atleast_2d(model.dual_coef_).T


def _conditioned(X, l1, l2):
    """Well-conditioned features that, with an intercept, span the same; and the map to X's coefficients."""
    height, width = X.shape
    if X.dtype == np.longdouble:  # powers of unscaled columns
        centred = X - X.mean(axis=0)
        stacked = np.vstack([centred.astype(float) / np.sqrt(height), np.sqrt(l2) * np.eye(width)])
        basis = scipy.linalg.solve_triangular(np.linalg.qr(stacked, mode="r"), np.eye(width))
        return (centred @ basis).astype(float), basis
    if height < min(width, MOST_FACTORED) and not l1:  # an L2 term keeps the optimum in the rows' span
        centred = (X.toarray() if scipy.sparse.issparse(X) else X) - X.mean(axis=0)
        values, vectors = np.linalg.eigh(centred @ centred.T)
        kept = values > 1e-10 * values.max()
        lengths, vectors = np.sqrt(values[kept]), vectors[:, kept]
        return vectors * lengths, centred.T @ (vectors / lengths)
    return X, scipy.sparse.eye_array(width)


def _untwinned(twins, units):
    """The first twin and the others' exact differences from it, standardised; and the map as above."""
    mixing = np.eye(len(units))
    mixing[:1, 1:] = -units[1:]
    apart = twins - twins[:, :1] * np.where(np.arange(len(units)), units, 0)
    return (apart - apart.mean(axis=0)) / apart.std(axis=0), mixing / apart.std(axis=0)


def _program(problem, X, l1, l2):
    (features, basis), (apart, mixing) = _conditioned(X, l1, l2), _untwinned(problem.twins, problem.units)
    features = side_by_side(features, apart, np.ones((len(apart), 1)))
    to_coefficients = scipy.sparse.block_diag([basis, mixing, np.empty((0, 1))], format="csr")
    if not scipy.sparse.issparse(basis):
        to_coefficients = to_coefficients.toarray()
    # A bounded slope is the same however far off the target is, so a nearer one has the same optimum.
    y = problem.y.clip(max=_TAME) if problem.kind in ROBUST else problem.y
    return Program(problem.kind, features, y, to_coefficients, l1, l2)


def _scores_as_users_get_them(problem, model):
    if hasattr(model, "decision_function"):
        return model.decision_function(problem.X).reshape(len(problem.y), -1)
    predictions = model.predict(problem.X)[:, None]
    return np.log(predictions) if problem.kind == "poisson" else predictions


def _relative(found, best):
    return float(np.linalg.norm(found - best) / np.linalg.norm(best))


def compare(problem, model):
    kind, y, l1_ratio = problem.kind, problem.y, problem.options.get("l1_ratio", 0.0)
    l1, l2 = model.alpha_ * l1_ratio, model.alpha_ * (1 - l1_ratio)
    X, w = _as_linear(problem, model)
    program = _program(problem, X, l1, l2)
    v = program.minimiser()
    best_z, best_w = program.features @ v, program.to_coefficients @ v
    if kind in ROBUST and best_z.max() > _TAME - 1:
        raise NoOptimumError("a score has reached the tamed target")

    def penalty(w):
        return l1 * np.abs(w).sum() + l2 / 2 * (w**2).sum()

    z = side_by_side(X, problem.twins).astype(np.longdouble) @ w + model.intercept_
    losses, best_losses = (reference.losses(kind, y, scores.astype(np.longdouble)) for scores in (z, best_z))
    error = (losses - best_losses).mean() + penalty(w) - penalty(best_w)
    objective = np.mean(best_losses * ~problem.wild) + penalty(best_w)

    missed = _scores_as_users_get_them(problem, model) - best_z
    if kind == "softmax":  # adding one number to all of a row's scores changes nothing
        missed, best_z = (scores - scores.mean(axis=1, keepdims=True) for scores in (missed, best_z))
    predictions = np.sqrt(np.mean(missed**2) / best_z.var(axis=0).mean())

    standard_errors = None
    if kind in reference.SMOOTH and not l1 and v.shape[1] == 1 and v.size <= MOST_FACTORED:
        T = program.to_coefficients
        variances = ((T @ program.covariance(v)) * T).sum(axis=1)
        known = variances > 0
        standard_errors = float((np.abs(w - best_w)[known, 0] / np.sqrt(variances[known])).max())
    return Comparison(
        float(error), float(objective), float(predictions), _relative(w, best_w), standard_errors
    )
