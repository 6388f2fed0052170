"""What a kernel model's proof must add when it was fitted as a linear model on computed features."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg.kernels.features.monomials import MonomialBasis
from thalweg.kernels.features.nystrom import NystromBasis
from thalweg.kernels.points import Points
from thalweg.losses import Loss
from thalweg.objectives import Problem
from thalweg.objectives.rows import Block
from thalweg.proofs.fenchel_young import steepest_slopes

Basis = NystromBasis | MonomialBasis


class Lengths(NamedTuple):
    """Upper bounds on the rows' √k(x, x), with which the rounding in their scores grows."""

    root_mean_square: float  # by weight
    longest: float

    @classmethod
    def of(cls, points: Points, weights: Array) -> "Lengths":
        squares = np.abs(points.diagonal())
        return cls(np.sqrt(np.average(squares, weights=weights)), np.sqrt(squares.max()))

    def of_share(self, share: float) -> "Lengths":
        """For any rows that have this share of the weight."""
        return Lengths(min(self.root_mean_square / np.sqrt(share), self.longest), self.longest)


def _slope_square(block: Block, loss: Loss, w: Array, errors: Array) -> tuple[None, tuple[Array]]:
    slopes = steepest_slopes(loss, block.y, block.scores(w), block.X.here(errors))
    return None, (block.mean(slopes**2),)


def expansion_rounding(
    basis: Basis, lengths: Lengths, problem: Problem, w: Array, objective: float, alpha: float
) -> float:
    """How far the objective of the centres' expansion may be from that of `w` on the features."""
    loss, (errors, norm_error) = problem.loss, basis.rounding(w[:-1])
    score_error = lengths.root_mean_square * np.linalg.norm(errors)
    if loss.quadratic:  # the objective bounds the slopes, which saves a pass
        curvature = np.max(loss.expand(np.ones((1, 1)), np.zeros((1, 1)))[2])
        excess = abs(objective - problem.baseline.saturated)
        slope = np.sqrt(2 * curvature * excess) + curvature * score_error
    else:
        w, errors = problem.origin.inward(w), lengths.longest * errors
        slope = np.sqrt(problem.rows.total(_slope_square, loss=loss, w=w, errors=errors)[0])
    return float(slope * score_error + 0.5 * alpha * norm_error)


def monomial_rounding(
    monomials: Array, degree: int, coefficients: Array, duals: Iterable[Array], alpha: Array | float
) -> Array:
    """For each output, how far the rounding of the monomials moves its objective, to first order.

    That is Σ |slope| × weight × the error of the score, and slope × weight is −alpha × the row's entry in
    `duals`. `coefficients` are those of the monomials, as (outputs, monomials).
    """
    sizes, relative_error = np.abs(monomials), (degree + 1) * EPSILON
    sums = [np.abs(a) @ (sizes @ np.abs(w)) for a, w in zip(duals, coefficients, strict=True)]
    return relative_error * alpha * np.array(sums)
