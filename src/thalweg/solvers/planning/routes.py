"""The table of routes: every way that `solver="auto"` has of solving a problem.

A problem takes the routes whose needs it meets (`traits.py`), the cheapest first (`costs.py` and
`kernel_costs.py`). When one ends without a proof, the next goes on from its point. Newton's routes meet a
kink by the method of multipliers.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

from thalweg._runtime.arrays import Array
from thalweg.objectives import Problem
from thalweg.objectives.kernel import KernelFit, KernelProblem
from thalweg.solvers.direct.from_gram import from_gram
from thalweg.solvers.direct.gram_path import gram_path
from thalweg.solvers.direct.interior import interior_point
from thalweg.solvers.direct.least_squares import by_normal_equations, by_orthogonal_factors, by_products
from thalweg.solvers.driver import Progress
from thalweg.solvers.dual.dual_descent import dual_descent
from thalweg.solvers.dual.dual_residuals import dual_residuals
from thalweg.solvers.goals import AnyProblem, Goal
from thalweg.solvers.kernel import newton as kernel_newton
from thalweg.solvers.kernel.features import on_factor, on_features
from thalweg.solvers.kernel.ridge import ridge
from thalweg.solvers.kernel.smo import smo
from thalweg.solvers.newton.descent import CurvatureModel, smooth_descent
from thalweg.solvers.newton.exact import ExactModel, by_qr
from thalweg.solvers.newton.lbfgs import quasi_newton
from thalweg.solvers.newton.multipliers import method_of_multipliers
from thalweg.solvers.newton.sampled import sampled_newton, sampled_newton_in_float32
from thalweg.solvers.newton.truncated import TruncatedModel
from thalweg.solvers.planning import planner
from thalweg.solvers.planning.costs import NEWTON_STEPS, Costs
from thalweg.solvers.planning.kernel_costs import KernelCosts, ShortcutCosts
from thalweg.solvers.planning.planner import MOST_PRODUCTS, Option, Route
from thalweg.solvers.planning.traits import Trait as T
from thalweg.solvers.planning.traits import kernel_traits, traits_of, whole_fit_traits
from thalweg.solvers.proximal.group_lasso import GroupModel, group_from_gram
from thalweg.solvers.proximal.models import ExactProximalModel, StableProximalModel, TruncatedProximalModel
from thalweg.solvers.proximal.sparse_softmax import SparseSoftmaxModel
from thalweg.solvers.reductions.from_partitions import from_partitions
from thalweg.solvers.reductions.from_sample import from_sample
from thalweg.solvers.reductions.row_space import in_row_space
from thalweg.solvers.reductions.working_set import working_set


def routes_for(problem: AnyProblem, cold: bool = False, forcible: bool = False) -> list[Route]:
    """The plan for a problem. Only a whole fit is `forcible`, and not the parts that routes cut from it."""
    if isinstance(problem, KernelProblem):
        table, traits = _KERNEL, kernel_traits(problem)
    else:
        table, traits = _LINEAR, traits_of(problem, cold)
    if forcible and (names := [name for name in planner.forced_names() if name not in _SHORTCUT_NAMES]):
        routes = planner.forced(table, traits, names)
        return [route.with_budget(math.inf) if route.budget else route for route in routes]
    costs = KernelCosts(problem) if isinstance(problem, KernelProblem) else Costs(problem, traits)
    return planner.plan(table, traits, costs)


def shortcuts_for(fit: KernelFit) -> list[Option]:
    """The shortcuts that a whole kernel fit takes."""
    traits, names = whole_fit_traits(fit), planner.forced_names()
    if names:
        return planner.forced(SHORTCUTS, traits, [name for name in names if name in _SHORTCUT_NAMES])
    return planner.ranked(SHORTCUTS, traits, ShortcutCosts(fit))


def factoring_routes(problem: Problem) -> list[Route]:
    """Those that factor the exact Hessian, whatever it costs. There are none if it does not fit in memory."""
    return _plan(_FACTORING, problem)


def newton_routes(problem: Problem) -> list[Route]:
    """Those that use the whole Hessian: factored if it fits, and else by its products."""
    traits = traits_of(problem, cold=False)
    by_products = next(route for route in _TO_THE_END if traits.issuperset(route.needs))
    return factoring_routes(problem) or [by_products]


def _plan(table: Collection[Route], problem: Problem) -> list[Route]:
    traits = traits_of(problem, cold=False)
    return planner.plan(table, traits, Costs(problem, traits))


def _on_all_columns(problem: Problem) -> list[Route]:
    return _plan(_SOLVING, problem)


def _in_row_space(problem: Problem) -> list[Route]:
    """The problem there is square, which is where an interior-point method is best for a kink."""
    return _plan([planner.named(_ITERATIVE, "interior_point"), *_FACTORING], problem)


def _newton(model: Callable[..., CurvatureModel], **options: object) -> Callable[..., Iterator[Progress]]:
    """Descent with this model of the curvature."""

    def run(problem: Problem, w: Array, goal: Goal, **budget: float) -> Iterator[Progress]:
        loop = method_of_multipliers if problem.has_kink else smooth_descent
        return loop(problem, w, goal, partial(model, **options, **budget))

    return run


def _smo(problem: KernelProblem, w: Array, goal: Goal) -> Iterator[Progress]:
    """SMO is slowest for a large C on a kernel of low rank, which is where a factor is fastest."""
    patience, max_rank = KernelCosts(problem).smo_patience()
    for count, progress in enumerate(smo(problem, w, goal)):
        yield progress
        if count == patience:
            factor = planner.named(_KERNEL, "kernel_factor")
            yield from replace(factor, run=partial(factor.run, max_rank=max_rank))(problem, w, goal)
            if problem.warm.factored:
                return


# fmt: off
# These shrink the problem or find a start, and then follow a plan of their own.
_SHRINKING = [
    Route("from_sample", [T.COLD_START, T.DENSE, T.ON_HOST, T.UNCONSTRAINED],
          Costs.from_sample, partial(from_sample, routes_for=routes_for)),
    Route("from_partitions", [T.COLD_START, T.PARTITIONED, T.SMOOTH_LOSS, T.SMOOTH_PENALTY],
          Costs.from_partitions, partial(from_partitions, routes_for=factoring_routes)),
    Route("sparse_softmax", [T.SOFTMAX, T.UNIFORM_PENALTY, T.SPARSE_SOLUTION, T.UNCONSTRAINED,
                             T.DENSE, T.ON_HOST],
          Costs.sparse_softmax, _newton(SparseSoftmaxModel)),
    Route("working_set", [T.SPARSE_SOLUTION, T.STORED],
          Costs.working_set, partial(working_set, routes_for=_on_all_columns)),
]

# These factor a matrix: by Cholesky, or by QR where that is too ill-conditioned.
_FACTORING = [
    Route("gram", [T.SQUARED_LOSS, T.KNOWN_TERMS, T.PENALISED],
          Costs.cholesky, from_gram, path=gram_path),
    Route("least_squares", [T.SQUARED_LOSS, T.NO_PENALTY],
          Costs.cholesky, by_normal_equations),
    Route("least_squares_qr", [T.SQUARED_LOSS, T.NO_PENALTY],
          Costs.least_squares_qr, by_orthogonal_factors),
    Route("newton", [T.SMOOTH_PENALTY],
          Costs.newton, _newton(ExactModel)),
    Route("newton_qr", [T.SMOOTH_PENALTY],
          Costs.newton_qr, _newton(ExactModel, factorise=by_qr)),
    Route("proximal_newton", [T.NONSMOOTH_PENALTY, T.KNOWN_TERMS],
          Costs.newton, _newton(ExactProximalModel)),
    Route("proximal_newton_qr", [T.NONSMOOTH_PENALTY, T.KNOWN_TERMS],
          Costs.proximal_newton_qr, _newton(StableProximalModel)),
    Route("dual_cholesky", [T.SQUARED_LOSS, T.RIDGE_OR_NONE, T.PENALISED, T.ON_HOST, T.STORED],
          Costs.dual_cholesky, partial(dual_residuals, budget=NEWTON_STEPS, factored=True)),
    Route("row_space", [T.RIDGE_OR_NONE, T.IN_MEMORY, T.STORED],
          Costs.row_space, partial(in_row_space, stable=False, routes_for=_in_row_space)),
    Route("row_space_qr", [T.RIDGE_OR_NONE, T.IN_MEMORY, T.STORED],
          Costs.row_space_qr, partial(in_row_space, stable=True, routes_for=factoring_routes)),
    Route("group_gram", [T.GROUP_LASSO, T.SQUARED_LOSS, T.ONE_OUTPUT],
          Costs.group_newton, group_from_gram),
    Route("group_newton", [T.GROUP_LASSO, T.SMOOTH_LOSS],
          Costs.group_newton, _newton(GroupModel, formed=True)),
    Route("admm", [],
          Costs.admm, _newton(ExactProximalModel, general=True)),
]

# These are fast where they work, and give way once they have spent their budget.
_ITERATIVE = [
    Route("interior_point", [T.KINKED_LOSS, T.ONE_OUTPUT, T.UNIFORM_PENALTY, T.UNCONSTRAINED,
                             T.ON_HOST, T.STORED],
          Costs.interior_point, interior_point),
    Route("dual_coordinate_descent", [T.ONE_OUTPUT, T.RIDGE_OR_NONE, T.PENALISED, T.ON_HOST, T.STORED],
          Costs.dual_coordinate_descent, dual_descent, Costs.dual_coordinate_descent_budget),
    Route("dual_residuals", [T.SQUARED_LOSS, T.RIDGE_OR_NONE, T.IN_MEMORY, T.STORED],
          Costs.dual_residuals, dual_residuals, Costs.dual_residuals_budget),
    Route("lbfgs", [T.SMOOTH_LOSS, T.RIDGE_OR_NONE, T.IN_MEMORY, T.STORED],
          Costs.lbfgs, quasi_newton, Costs.cg_budget),
    Route("newton_cg", [T.SMOOTH_PENALTY, T.STORED],
          Costs.newton_cg, _newton(TruncatedModel), Costs.cg_budget),
    Route("proximal_newton_cg", [T.NONSMOOTH_PENALTY, T.KNOWN_TERMS],
          Costs.proximal_newton_cg, _newton(TruncatedProximalModel), Costs.cg_budget),
    Route("group_descent", [T.GROUP_LASSO, T.SMOOTH_LOSS, T.ONE_OUTPUT, T.ON_HOST, T.STORED],
          Costs.group_descent, _newton(GroupModel, formed=False), Costs.group_descent_budget),
    Route("least_squares_cg", [T.SQUARED_LOSS, T.NO_PENALTY, T.STORED],
          Costs.least_squares_cg, by_products, Costs.cg_budget),
    Route("sampled_newton_float32", [T.RECOMPUTED, T.RIDGE_OR_NONE],
          Costs.sampled_float32, sampled_newton_in_float32),
    Route("sampled_newton", [T.RECOMPUTED, T.RIDGE_OR_NONE],
          Costs.sampled_newton, sampled_newton),
]

# The last resorts, by conjugate gradients without a budget. The last of all takes any problem.
_TO_THE_END = [
    Route("newton_cg_to_the_end", [T.SMOOTH_PENALTY],
          Costs.products_to_the_end, _newton(TruncatedModel, budget=MOST_PRODUCTS)),
    Route("proximal_newton_cg_to_the_end", [T.NONSMOOTH_PENALTY, T.KNOWN_TERMS],
          Costs.products_to_the_end, _newton(TruncatedProximalModel, budget=MOST_PRODUCTS)),
    Route("admm_cg", [],
          Costs.admm_cg, _newton(TruncatedProximalModel, budget=MOST_PRODUCTS, general=True)),
]

# These solve for the expansion coefficients of a kernel machine. Two of them do so by the linear routes.
_KERNEL = [
    Route("kernel_features", [T.KERNEL_FEATURES],
          KernelCosts.features, partial(on_features, routes_for=routes_for)),
    Route("smo", [T.QUADRATIC_DUAL],
          KernelCosts.smo, _smo),
    Route("kernel_ridge", [T.SQUARED_LOSS],
          KernelCosts.ridge, ridge),
    Route("kernel_newton", [T.SMOOTH_LOSS],
          KernelCosts.newton, kernel_newton.newton),
    Route("kernel_factor", [],
          KernelCosts.factor, partial(on_factor, routes_for=routes_for)),
    Route("kernel_multipliers", [T.KINKED_LOSS],
          KernelCosts.multipliers, kernel_newton.multipliers),
]

# These take a whole kernel fit before it is split into problems, so `estimators/kernel` carries them out.
# The second fits monomials only once rounding has stopped the fit on the kernel's values.
SHORTCUTS = [
    Option("monomials", [T.POLYNOMIAL, T.PENALISED],
          ShortcutCosts.monomials),
    Option("monomials_if_rounded", [T.POLYNOMIAL, T.PENALISED],
          ShortcutCosts.monomials_if_rounded),
    Option("small_pairs", [T.HINGE_PAIRS, T.PENALISED, T.UNRESTRICTED, T.UNTIMED],
          ShortcutCosts.small_pairs),
]
# fmt: on

_SOLVING = [*_FACTORING, *_ITERATIVE, *_TO_THE_END]
_LINEAR = [*_SHRINKING, *_SOLVING]
_SHORTCUT_NAMES = {shortcut.name for shortcut in SHORTCUTS}
ROUTES = [*_LINEAR, *_KERNEL]
