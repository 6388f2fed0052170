"""What a problem is, in the terms that routes state their needs in."""

from enum import StrEnum

import numpy as np

from thalweg.losses import Hinge
from thalweg.objectives import Problem
from thalweg.objectives.kernel import KernelFit, KernelProblem


class Trait(StrEnum):
    SQUARED_LOSS = "a quadratic loss"
    SMOOTH_LOSS = "a loss without a kink"
    KINKED_LOSS = "a loss with a kink, or nearly one"
    SOFTMAX = "the softmax loss"
    ONE_OUTPUT = "a single output"

    KNOWN_TERMS = "a penalty of L1 and quadratic terms, and no constraint but a built-in one"
    UNIFORM_PENALTY = "the same elastic-net penalty on every feature"
    GROUP_LASSO = "a group lasso without an L1 term, and no constraint"
    SMOOTH_PENALTY = "a quadratic penalty or none, and no constraint"
    NONSMOOTH_PENALTY = "a penalty with a kink, or a constraint"
    RIDGE_OR_NONE = "the same L2 penalty on every feature or none, and no constraint"
    NO_PENALTY = "no penalty and no constraint"
    PENALISED = "a penalty or a constraint"
    UNCONSTRAINED = "no constraint"
    SPARSE_SOLUTION = "an L1 term, a group lasso or a constraint that holds coefficients at 0"

    IN_MEMORY = "rows in this process"
    PARTITIONED = "rows in Dask partitions"
    STORED = "features that are stored"
    RECOMPUTED = "kernel features that are recomputed in each pass"
    DENSE = "dense rows"
    SPARSE = "sparse rows"
    ON_HOST = "rows that are in memory and not on a GPU"
    COLD_START = "no earlier solution to start from"

    QUADRATIC_DUAL = "a piecewise quadratic loss of a single output"
    KERNEL_FEATURES = "a kernel that offers its features"
    POLYNOMIAL = "a polynomial kernel that is positive semi-definite"
    HINGE_PAIRS = "the hinge loss with an intercept, between pairs of classes"
    UNRESTRICTED = "no centres"
    UNTIMED = "no time limit"


def traits_of(problem: Problem, cold: bool) -> set[Trait]:
    rows, loss, regularizer = problem.rows, problem.loss, problem.regularizer
    in_memory, recomputed = rows.in_memory, rows.X.in_strips
    ridge_or_none = regularizer.smooth and regularizer.uniform
    holds = {
        Trait.SQUARED_LOSS: loss.quadratic,
        Trait.KINKED_LOSS if problem.has_kink else Trait.SMOOTH_LOSS: True,
        Trait.SOFTMAX: loss.coupled,
        Trait.ONE_OUTPUT: rows.n_outputs == 1,
        Trait.KNOWN_TERMS: not regularizer.opaque,
        Trait.UNIFORM_PENALTY: regularizer.uniform,
        Trait.SMOOTH_PENALTY if regularizer.smooth else Trait.NONSMOOTH_PENALTY: True,
        Trait.GROUP_LASSO: regularizer.groups is not None and not regularizer.group_l1_ratio,
        Trait.RIDGE_OR_NONE: ridge_or_none,
        Trait.NO_PENALTY if ridge_or_none and not regularizer.l2 else Trait.PENALISED: True,
        Trait.UNCONSTRAINED: regularizer.constraint is None,
        Trait.SPARSE_SOLUTION: regularizer.favours_zeros,
        Trait.IN_MEMORY if in_memory else Trait.PARTITIONED: True,
        Trait.RECOMPUTED if recomputed else Trait.STORED: True,
        Trait.DENSE: rows.X.is_dense,
        Trait.SPARSE: rows.X.is_sparse,
        Trait.ON_HOST: in_memory and rows.X.on_host,
        Trait.COLD_START: cold,
    }
    return _true(holds)


def kernel_traits(problem: KernelProblem) -> set[Trait]:
    loss = problem.loss
    holds = {
        Trait.SQUARED_LOSS: loss.quadratic,
        Trait.SMOOTH_LOSS if loss.smooth else Trait.KINKED_LOSS: True,
        Trait.QUADRATIC_DUAL: problem.quadratic_dual is not None,
        Trait.KERNEL_FEATURES: problem.features is not None,
    }
    return _true(holds)


def whole_fit_traits(fit: KernelFit) -> set[Trait]:
    hinge = type(fit.loss) is Hinge and bool(fit.loss.margin)
    holds = {
        Trait.POLYNOMIAL: fit.n_monomials > 0,
        Trait.PENALISED: bool(np.all(fit.alpha)),
        Trait.HINGE_PAIRS: hinge and fit.fit_intercept and fit.codes is not None,
        Trait.UNRESTRICTED: not fit.restricted,
        Trait.UNTIMED: not fit.timed,
    }
    return _true(holds)


def _true(holds: dict[Trait, bool]) -> set[Trait]:
    return {trait for trait, true in holds.items() if true}
