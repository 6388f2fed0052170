"""A proof from scores that a route already has."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.objectives.kernel import KernelProblem, Scores
from thalweg.proofs.kernel import certify_kernel
from thalweg.solvers.driver import Progress


def rounding(problem: KernelProblem, errors: Array, a: Array) -> Array:
    """How far one product Ka may be off, if the points have these `errors`."""
    return np.outer(errors * problem.lengths, problem.lengths @ np.abs(a))


def exactly(problem: KernelProblem, a: Array, f: Array) -> Scores:
    """`f` must be one product Ka in float64, and not a sum of updates."""
    return Scores(f, rounding(problem, problem.points.errors(), a))


def proven(problem: KernelProblem, w: Array, scores: Scores | None, slopes: Array | None = None) -> Progress:
    bound = certify_kernel(problem, w, None if slopes is None else [slopes], scores)
    return Progress(bound.w, bound.objective, bound.gap, bound.dual, bound=bound)
