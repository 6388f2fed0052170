"""A whole path of penalised least squares from the Gram matrix, many points at a time.

A face fixes which coefficients are 0, and the signs of the others. One factorisation gives its minimisers at
all penalties, and they are the path's until a sign is wrong or another coefficient wants to leave 0.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import OutOfTime, checkpoint
from thalweg.linalg.factors import JITTER, factored
from thalweg.linalg.submatrices import times_mostly_zero
from thalweg.objectives import Problem
from thalweg.objectives.squares import Squares
from thalweg.proofs.gram import Residuals, certify_path
from thalweg.regularizers import Regularizer
from thalweg.solvers.direct.from_gram import minimiser

_AHEAD = 1000  # entries of minimisers whose arithmetic costs no more than the calls around it
_GUESSES = 5  # faces that may fail at one point before the active-set method takes over
_CHANGES = 24  # it also takes over from a face that is wrong in more places than this
_SMALL_FACE = 64  # on larger ones, eigenvectors pay only if they serve many points
_MANY_POINTS = 15  # eigenvectors cost about this many Cholesky factors
_LARGEST_SPECTRUM = 2500  # two seconds, in which the time limit is not seen


def _spectral(squares: Squares, free: Array, l2: Array, force: Array) -> Array:
    """Solves the Hessian's system on the free coordinates, with another `l2` for each column of `force`."""
    which = np.flatnonzero(free[:-1])
    which = which[np.argsort(-squares.norms[which])]  # this order keeps the small eigenvalues accurate
    means = squares.gram[which, -1] / squares.curvature
    centred = squares.gram[which[:, None], which] - squares.curvature * means[:, None] * means
    values, vectors = factored(np.linalg.eigh, centred)
    b, inverses = force[which] - means[:, None] * force[-1], 1 / (np.maximum(values, 0.0)[:, None] + l2)
    x = vectors @ (inverses * (vectors.T @ b))
    x += vectors @ (inverses * (vectors.T @ (b - centred @ x - l2 * x)))
    w = np.zeros(force.shape)
    w[which], w[-1] = x, force[-1] / squares.curvature - means @ x
    return w


def _noise(squares: Squares, w: Array) -> Array:
    """What a stable solve leaves of each coordinate's gradient, for each column of `w`."""
    norms = squares.norms
    return norms[:, None] * (10 * JITTER * (norms @ np.abs(w) + np.sqrt(2 * squares.constant)))


def _rates(squares: Squares, w: Array, l2: Array, linear_term: Array) -> Array:
    """How fast the loss and the L2 term fall as each coordinate rises."""
    rates = linear_term - times_mostly_zero(squares.gram, w)
    rates[:-1] -= l2 * w[:-1]
    return rates


def _ridge_path(squares: Squares, l2: Array, path: Array) -> None:
    (side, points, outputs), unsolved = path.shape, np.ones(len(l2), bool)
    if side <= (_LARGEST_SPECTRUM if points >= _MANY_POINTS else _SMALL_FACE):
        linear_term, each_l2 = np.tile(squares.linear_term, points), l2.repeat(outputs)
        w = _spectral(squares, np.ones(side, bool), each_l2, linear_term)
        exact = np.abs(_rates(squares, w, each_l2, linear_term)) <= _noise(squares, w)
        path[:], unsolved[:] = w.reshape(path.shape), ~exact.reshape(path.shape).all(axis=(0, 2))
    for point in np.flatnonzero(unsolved):
        checkpoint()
        path[:, point] = minimiser(squares, Regularizer(l2[point]), path[:, point])


def _on_face(squares: Squares, signs: Array, l1: Array, l2: Array, last: Array) -> tuple[Array, Array]:
    """The minimisers, a column for each penalty, and their `_rates`."""
    free = signs[:, 0] != 0
    free[-1] = True
    if l2[0]:
        w = _spectral(squares, free, l2, squares.linear_term - signs * l1)
        return w, _rates(squares, w, l2, squares.linear_term)
    solve = squares.quadratic(Regularizer()).solver(free, None, np.abs(last) * squares.norms)
    line = solve(np.concatenate([squares.linear_term, signs], axis=1))
    gradients = times_mostly_zero(squares.gram, line)
    return line[:, :1] - line[:, 1:] * l1, squares.linear_term - gradients[:, :1] + gradients[:, 1:] * l1


def _sparse_path(squares: Squares, l1: Array, l2: Array, last: Array, path: Array) -> None:
    """Each wrong face suggests the next: fix the coefficients of the wrong sign, and free those that gain."""
    signs, done, guesses, changes = np.sign(last)[:, None], 0, 0, 0
    while done < len(l1):
        checkpoint()
        signs[-1] = 0.0
        if guesses >= _GUESSES or changes > _CHANGES or (l2[done] and np.count_nonzero(signs) > _SMALL_FACE):
            regularizer = Regularizer.elastic_net(l1[done], l2[done])
            w = minimiser(squares, regularizer, last[:, None])
            residuals = Residuals.at(squares, w[:, None])
            if not residuals.accurate(residuals.mean_loss + regularizer.value(w[:-1])):
                return  # weaker penalties fit more closely still, so the sums would prove none of them
            right, signs, changes = 1, np.sign(w), 0
        else:
            ahead = slice(done, done + max(2, _AHEAD // len(last)))
            w, rates = _on_face(squares, signs, l1[ahead], l2[ahead], last)
            excess = np.abs(rates - signs * l1[ahead]) - (signs == 0) * l1[ahead]
            wrong = (w * signs < 0) | (excess > _noise(squares, w))
            right = int(np.append(wrong.any(axis=0), True).argmax())
            which = np.flatnonzero(wrong[:, right : right + 1])
            if changes := len(which):
                signs[which, 0] = (signs[which, 0] == 0) * np.sign(rates[which, right])
        guesses = 0 if right else guesses + 1
        if right:
            path[:, done : done + right], last = w[:, :right], w[:, right - 1]
            done += right


class PathSolutions(NamedTuple):
    w: Array  # (features + 1, points, outputs), in the user's coordinates
    objectives: Array
    gaps: Array
    proven: Array


def gram_path(
    problem: Problem, squares: Squares, regularizers: Sequence[Regularizer], start: Array, tol: float
) -> PathSolutions:
    """`squares` may sum only some of the problem's rows."""
    l1, l2 = np.array([(regularizer.l1, regularizer.l2) for regularizer in regularizers]).T
    w = np.zeros((len(start), len(l1), start.shape[1]))
    with suppress(OutOfTime):  # the points so far are still good
        if l1[0]:
            _sparse_path(squares, l1, l2, start[:, 0], w[:, :, 0])
        else:
            _ridge_path(squares, l2, w)
    w = problem.origin.outward(w)
    objectives, gaps = certify_path(squares, problem.origin.inward(w), l1, l2)
    # Without a penalty, only the routes for least squares give the solution of least norm.
    return PathSolutions(w, objectives, gaps, (gaps < tol * objectives) & (l1 + l2 > 0))
