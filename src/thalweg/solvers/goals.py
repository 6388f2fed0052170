"""How small a gap a fit aims for."""

import math
from collections.abc import Callable

from thalweg.losses import IDENTITY_LINK
from thalweg.objectives import Problem
from thalweg.objectives.kernel import KernelProblem

_STANDARD_ERRORS = 0.003  # that a refined fit aims for; a third of 1%, since it may reuse an old Hessian
_SHARE_OF_A_ROW = 0.1  # of a typical row's loss; at a kink the gap is linear in the error, not quadratic

Goal = Callable[[float], float]  # the gap that is wanted at an objective
AnyProblem = Problem | KernelProblem


def wanted_gap(problem: AnyProblem, aim: float, objective: float) -> float:
    """The absolute gap that a relative gap of `aim` stands for, at this objective."""
    if problem.loss.steep:  # the intercept-only model is so bad that a share of it means nothing
        return aim * max(objective - problem.baseline.saturated, 0.0)
    return aim * problem.baseline.scale(objective)


def unit_goal(problem: AnyProblem, goal: Goal) -> float:
    """The relative gap that is wanted."""
    objective = problem.baseline.saturated + 1.0  # a goal is proportional to the scale, so any will do
    return goal(objective) / problem.baseline.scale(objective)


def refined_gap(problem: Problem, objective: float) -> float:
    """The gap at which no coefficient is off by a noticeable share of its standard error.

    With n rows and dispersion φ, each is within √(2 gap n / φ) standard errors of the optimum.
    """
    loss, excess = problem.loss, problem.baseline.excess_of(objective)
    if not problem.refine or not (problem.rows.in_memory or loss.smooth):  # that would take many rounds
        return math.inf
    if not loss.smooth:
        return _SHARE_OF_A_ROW * excess / problem.rows.n_samples
    # Scores such as log rates and log odds have a dispersion of 1, however badly one row is fitted.
    dispersion = 2 * excess if loss.link == IDENTITY_LINK else min(2 * excess, 1.0)
    return _STANDARD_ERRORS**2 * dispersion / (2 * problem.rows.n_samples)
