"""A piecewise linear loss on few features, by a primal-dual interior-point method (Mehrotra, 1992).

The loss and an L1 penalty are sums of terms max θ (a·w − t) over low ≤ θ ≤ high. Ten or so Newton steps show
which terms end at their kinks, and the equations of that face then give the exact solution.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrs

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import checkpoint
from thalweg.linalg.factors import small_cholesky
from thalweg.losses.pieces import pieces_of
from thalweg.objectives import Problem
from thalweg.solvers.driver import Progress
from thalweg.solvers.goals import Goal

_FEW_ROWS, _FEW_ENTRIES = 3000, 1e5
_MOST_WORK, _MOST_WORK_WITH_L2 = 4e10, 1e9  # products in one Hessian; an L2 term helps the other routes
_SQUARE = 8  # rows for each column, up to which many of them end at their kinks
_SPARE_COLUMNS = 300  # beyond the rows; with more, a working set is smaller
_MOST_STEPS = 50
_TO_THE_EDGE = 0.995  # of the way that a step may go
_NEAR, _NEAREST = 1e-5, 1e-13  # relative gaps between which faces are tried
_STIFF = 1e7  # how much more firmly a face's equations are held than the loss holds a score
_REFINEMENTS = 4
_SLIGHT = 1e-10  # relative; an error in the optimality conditions that is put down to rounding


class _KinkedTerms(NamedTuple):
    """The first rows of `A` are the data's, once or twice; the last ones pick a coefficient each."""

    A: Array
    kinks: Array
    low: Array
    span: Array  # high − low
    ridge: Array  # the L2 penalty on each parameter
    copies: int


def pays(problem: Problem) -> bool:
    """Whether a whole Hessian in each step is worth it.

    It beats the method of multipliers where that spends its steps in Python, or needs hundreds of them
    because so many rows end at their kinks.
    """
    rows, regularizer = problem.rows, problem.regularizer
    n_samples, n_features = rows.n_samples, rows.n_features
    if problem.loss.smooth or n_features > (n_samples + _SPARE_COLUMNS if regularizer.l1 else n_samples):
        return False
    if n_samples * n_features**2 > (_MOST_WORK_WITH_L2 if regularizer.l2 else _MOST_WORK):
        return False
    if rows.X.is_sparse:  # whose Hessians are cheap, and with an L2 term not even needed
        return n_samples * n_features <= _FEW_ENTRIES or (
            not regularizer.l2 and n_samples <= _SQUARE * n_features
        )
    return n_samples <= _FEW_ROWS + (_SQUARE if regularizer.smooth else 4 * _SQUARE) * n_features


def _terms(problem: Problem) -> _KinkedTerms | None:
    """None unless the loss is piecewise linear."""
    rows, regularizer = problem.rows.local, problem.regularizer
    pieces = pieces_of(problem.loss, rows.y[:, 0])
    if pieces is None or pieces.curvature.any() or not np.isfinite(pieces).all():
        return None
    low, high = pieces.low * rows.weights[:, 0], pieces.high * rows.weights[:, 0]
    below, above = pieces.left_kink, pieces.right_kink
    if rows.offset is not None:
        below, above = below - rows.offset[:, 0], above - rows.offset[:, 0]
    X = np.ones((rows.n_samples, rows.n_features + problem.fit_intercept), order="F")
    X[:, : rows.n_features] = rows.X.dense()
    one_kink = (below == above).all()
    parts = [(X, below, low, high - low)] if one_kink else [(X, below, low, -low), (X, above, 0 * low, high)]
    if regularizer.l1:  # in units of the scores, as the others are
        picks, slopes = np.eye(rows.n_features, X.shape[1]), regularizer.l1 / problem.deviations
        parts.append((picks * problem.deviations[:, None], 0 * slopes, -slopes, 2 * slopes))
    A, kinks, low, span = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    ridge = regularizer.l2 * (np.arange(X.shape[1]) < rows.n_features)
    return _KinkedTerms(A, kinks, low, span, ridge, 1 if one_kink else 2)


def _factor(A: Array, stiffness: Array, diagonal: Array) -> Array:
    """The Cholesky factor of Aᵀ·diag(stiffness)·A + diag(diagonal), or NaN."""
    scaled = A * np.sqrt(stiffness)[:, None]
    hessian = scaled.T @ scaled
    hessian.flat[:: len(hessian) + 1] += diagonal
    factor = small_cholesky(hessian)
    return np.full_like(hessian, np.nan) if factor is None else factor


def _face(terms: _KinkedTerms, x: Array, unit: float) -> tuple[Array, Array]:
    """Which terms `x` puts at their kinks, and which of the others above them. `unit` is a typical score."""
    at_kink = np.minimum(x[0], x[1]) * unit > np.maximum(x[2], x[3]) * terms.span
    return at_kink, (x[3] > x[2]) & ~at_kink


def _on_face(terms: _KinkedTerms, w: Array, x: Array, unit: float) -> tuple[Array, Array] | None:
    """The parameters and slopes that solve the face's equations, if they are optimal."""
    (A, kinks, low, span, ridge, _), (at_kink, rises) = terms, _face(terms, x, unit)
    slopes = low + rises * span
    face, targets, multipliers = A[at_kink], kinks[at_kink], x[0, at_kink]
    stiffness, gradient = span[at_kink] * (_STIFF / unit), slopes @ A
    factor = _factor(face, stiffness, ridge + (span @ A**2) / (unit * _STIFF))
    for _ in range(_REFINEMENTS):  # of the method of multipliers
        multipliers += stiffness * (face @ w - targets)
        step = dpotrs(factor, ridge * w + gradient + multipliers @ face)[0]
        w = w - step
        multipliers -= stiffness * (face @ step)
    beyond = A @ w - kinks
    errors = np.where(at_kink, np.abs(beyond), np.where(rises, -beyond, beyond)).max() / unit
    outside = np.abs(multipliers / span[at_kink] - 0.5).max(initial=0) - 0.5
    slopes[at_kink] += multipliers
    return (w, slopes) if max(errors, outside, np.abs(A @ step).max() / unit) <= _SLIGHT else None


def interior_point(problem: Problem, start: Array, goal: Goal) -> Iterator[Progress]:
    """Follow the central path until a face is optimal. It has a start of its own."""
    if (terms := _terms(problem)) is None:
        return
    A, kinks, low, span, ridge, copies = terms
    rows, baseline = problem.rows.local, problem.baseline
    w, shares, unit = problem.start()[: A.shape[1], 0], span / span.sum(), baseline.inverse_curvature

    def progress(w: Array, slopes: Array, gap: float) -> Progress:
        parameters = np.zeros_like(start)
        parameters[: len(w), 0] = w
        scores = A[: rows.n_samples] @ w
        losses = problem.loss.value(
            rows.y[:, 0], scores if rows.offset is None else scores + rows.offset[:, 0]
        )
        objective = float(losses @ rows.weights[:, 0] + problem.regularizer.value(w[: rows.n_features]))
        own = slopes[: copies * rows.n_samples].reshape(copies, -1)
        return Progress(parameters, objective, gap, lambda: rows.scatter(own.sum(0)[:, None] / rows.weights))

    # The rows of x: each slope's distance from low and from high, and the score's below and above its kink.
    beyond = A @ w - kinks
    x = np.array([span / 2, span / 2, unit + np.maximum(-beyond, 0), unit + np.maximum(beyond, 0)])

    def direction(targets: Array | float) -> tuple[Array, Array]:
        """The step towards these products of x[:2] and x[2:], each divided by x[:2]."""
        wanted = targets - x[2:]
        forces = stiffness * (wanted[1] - wanted[0])
        step = dpotrs(factor, forces @ A - residual)[0]
        change = np.empty_like(x)
        change[0] = stiffness * (A @ step) - forces
        change[1] = -change[0]
        change[2:] = wanted - ratios * change[:2]
        return step, change

    for _ in range(_MOST_STEPS):
        checkpoint()
        gap, ratios = float(np.vdot(x[:2], x[2:])), x[2:] / x[:2]
        stiffness, residual = 1 / (ratios[0] + ratios[1]), ridge * w + (low + x[0]) @ A
        current = progress(w, low + x[0], gap)
        scale = baseline.scale(current.objective)
        found = _on_face(terms, w, x, unit) if gap <= _NEAR * scale else None
        if found or not gap > _NEAREST * scale:
            break
        yield current._replace(ready=False)  # the exact solve on the face is still to come

        factor = _factor(A, stiffness, ridge)
        _, guess = direction(0.0)
        ahead = x + guess / max(1.0, -(guess / x).min())
        centring = (np.vdot(ahead[:2], ahead[2:]) / gap) ** 3
        step, change = direction((0.5 * centring * gap * shares - guess[:2] * guess[2:]) / x[:2])
        length = _TO_THE_EDGE / max(_TO_THE_EDGE, -(change / x).min())
        w, x = w + length * step, x + length * change

    at_kink, rises = _face(terms, x, unit)
    w, slopes = found or (w, low + np.where(at_kink, x[0], rises * span))
    w[np.flatnonzero(at_kink[copies * rows.n_samples :])] = 0.0
    if np.isfinite(w).all():
        yield progress(w, slopes, 0.0)
