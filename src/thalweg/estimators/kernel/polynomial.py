"""Polynomial kernels whose values are too large to sum in float64 are fitted on their monomials."""

from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.estimators.kernel.exact import fit_exact
from thalweg.estimators.kernel.restricted import CentreSpan, fit_span
from thalweg.estimators.kernel.task import KernelTask, Machines, OneVsOne
from thalweg.kernels import Kernel, Polynomial
from thalweg.kernels.features.monomials import MonomialBasis, Monomials, monomial_count
from thalweg.matrices import Dense
from thalweg.proofs.features import Lengths, monomial_rounding
from thalweg.solvers.automatic import kernel_tolerance


def count_monomials(kernel: Kernel, X: Any) -> int:
    """0 unless the kernel is an inner product of monomials."""
    if type(kernel) is Polynomial and kernel.definite and kernel.degree:
        return monomial_count(kernel, X.shape[1])
    return 0


def _on_all_rows(features: Array, degree: int, task: KernelTask, small_pairs: bool) -> Machines:
    """The solutions are held to the kernel model's tolerance, though the linear routes aim higher."""
    points, targets, alpha, codes, _, options = task
    found = fit_exact(task, features, small_pairs)
    coefficients = found.feature_coefficients
    duals = (
        found.coefficients if codes is None else OneVsOne(targets, alpha, codes).unpacked(found.coefficients)
    )
    roundings = monomial_rounding(features, degree, coefficients, duals, alpha)
    ends = np.cumsum([solution.w.shape[1] for solution in found.solutions])
    tol = options.tolerance(len(points), kernel_tolerance(targets.loss))
    solutions = [
        solution.with_rounding(float(own.sum()), tol)
        for solution, own in zip(found.solutions, np.split(roundings, ends[:-1]), strict=True)
    ]
    return Machines(found.coefficients, solutions, monomial_coefficients=coefficients)


def _on_centres(features: Array, centres: Array, task: KernelTask) -> Machines:
    basis, lengths = MonomialBasis(features, centres), Lengths.of(task.points, task.targets.weights)
    span = CentreSpan(Dense(features @ basis.directions), basis, lengths, len(centres))
    found = fit_span(span, task.targets, task.alpha, task.codes, task.options)
    return found._replace(monomial_coefficients=found.feature_coefficients @ basis.directions.T)


def fit_monomials(kernel: Any, X: Any, task: KernelTask, route: str, small_pairs: bool) -> Machines:
    """`X` holds the rows of the task's points. `route` is the name that the certificate records."""
    monomials = Monomials.spanning(kernel, X)
    if task.centres is None:
        found = _on_all_rows(monomials.of(X), monomials.degree, task, small_pairs)
    else:
        found = _on_centres(monomials.of(X), task.centres, task)
    solutions = [solution._replace(routes=(route, *solution.routes)) for solution in found.solutions]
    return found._replace(solutions=solutions, monomial_axes=monomials.axes)
