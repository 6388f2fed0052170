"""A proof from scores that a route already has."""

from thalweg._runtime.arrays import Array
from thalweg.objectives.kernel import KernelProblem, Scores
from thalweg.proofs.kernel import certify_kernel
from thalweg.solvers.driver import Progress


def proven(problem: KernelProblem, w: Array, scores: Scores | None, slopes: Array | None = None) -> Progress:
    """A report of `w` that carries its proof. Without `scores`, they are computed."""
    bound = certify_kernel(problem, w, None if slopes is None else [slopes], scores)
    return Progress(bound.w, bound.objective, bound.gap, bound.dual, bound=bound)
