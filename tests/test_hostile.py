"""A slice of the sweep. For all of it: `HOSTILE_PROBLEMS=5000 pytest -n0 -s tests/test_hostile.py`.

The variable counts the seeds of small problems. Medium ones get a seed of every kind for each 1,000 of those.
"""

import os
import warnings
from contextlib import suppress
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
import reference
from hostile.comparison import compare
from hostile.medium import FAMILIES, ROBUST, make_problem
from hostile.small import make_case, variants
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from thalweg.constraints import Simplex

PROBLEMS = int(os.environ.get("HOSTILE_PROBLEMS", "300"))
PARTS = 3  # of the small problems, for xdist to spread
MEDIUM_SEEDS = PROBLEMS // 1000

# The slice has every twist of the other families, but only these of the costly ones.
SLICED = {
    "coordinates_svc": ["plain", "copies"],
    "dual_descent_hinge": ["plain"],
    "dual_descent_svr": ["wild"],
    "dual_residuals_sparse": ["plain", "copies"],
    "newton_cg_softmax": ["plain", "milliseconds"],
    "quasi_newton_logistic": ["plain", "seconds"],
    "quasi_newton_poisson": ["rare"],
    "sparse_softmax": ["plain", "milliseconds"],
    "unpenalised_squared": ["plain", "wild"],
    "working_set_lasso": ["plain"],
}


def excess_error(case, model):
    """How far the error is known to exceed the gap, beyond the reference's rounding. NaN if CVXPY fails."""
    rival, gap = np.nan, model.certificate_.gap
    with np.errstate(all="ignore"):
        with suppress(cp.SolverError, TypeError, ValueError, AttributeError):  # CVXPY found no point
            rival = case.rival(model)
        objective = case.objective(model)
    if not np.isfinite(rival):
        return np.nan
    assert np.isfinite(objective)
    return objective - rival - 1.01 * gap - 1e-9 * abs(objective) - 1e-13


def must_overflow(case):
    """Whether a simplex keeps some residual so large, at any point, that its cosh is beyond float64."""
    simplex, intercept = case.options.get("constraint"), case.options["fit_intercept"]
    if case.kind != "cosh" or not isinstance(simplex, Simplex):
        return False
    return (
        2 * reference.optimum("squared", case.X, case.y, 0.0, 0.0, simplex, intercept, case.weights) > 750**2
    )


@pytest.mark.parametrize("part", range(PARTS))
def test_small_gaps_hold_and_nearly_all_fits_converge(part):
    understated, unchecked, short, claims, solvable = [], [], [], 0, 0
    seeds = range(part, PROBLEMS, PARTS)
    for name, case in ((f"{seed} {how}", case) for seed in seeds for how, case in variants(seed)):
        with warnings.catch_warnings(record=True, action="always", category=ConvergenceWarning) as caught:
            if must_overflow(case):
                with pytest.raises(ValueError, match="overflows"):
                    case.fit()
                continue
            model = case.fit()
        proof, said = model.certificate_, " ".join(str(warning.message) for warning in caught)
        assert proof.converged == (not said), f"{name}: {said}"
        assert proof.proven or not proof.converged, f"{name}: converged without a proof"
        if proof.proven:
            claims += 1
            excess = excess_error(case, model)
            understated += [name] if excess > 0 else []
            unchecked += [name] if np.isnan(excess) else []
        if "no minimiser" not in said:
            solvable += 1
            short += [] if proof.converged else [name]
    print(f"\n{len(short)} of {solvable} problems with a minimiser stopped short: seeds {short}")
    print(f"{len(unchecked)} of {claims} gaps went unchecked, since CVXPY failed: seeds {unchecked}")
    assert not understated
    assert len(short) <= 0.01 * solvable
    assert len(unchecked) <= 0.03 * claims


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(64, id="offsets with no intercept, smooth loss"),
        pytest.param(1429, id="offsets with no intercept, kink and box"),
        pytest.param(1761, id="offsets with no intercept, kink and L1"),
        pytest.param(2569, id="offsets with no intercept, kink and L2"),
        pytest.param(1677, id="the intercept alone is perfect"),
        pytest.param(608, id="a simplex forces huge Poisson scores"),
    ],
)
def test_hard_kinds_converge_in_few_steps(seed):
    case = make_case(seed)
    model = case.fit()
    assert model.certificate_.converged
    assert model.n_iter_ < 100
    assert excess_error(case, model) <= 0


def medium_problems():
    for name, family in FAMILIES.items():
        twists = family.twists if MEDIUM_SEEDS else SLICED.get(name, family.twists)
        yield from product([name], twists, range(MEDIUM_SEEDS or 1))


@pytest.mark.parametrize(("name", "twist", "seed"), list(medium_problems()))
def test_medium_fits_converge_to_the_optimum(name, twist, seed):
    """No case goes unchecked: where the reference fails, so does the test."""
    family, problem = FAMILIES[name], make_problem(name, twist, seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = problem.fit()
    reached = family.route in model.certificate_.routes
    assert reached or twist != "plain", f"this size no longer reaches its route: {model.certificate_.routes}"
    with threadpool_limits(1):  # or the BLAS threads of parallel test workers would fight for the cores
        proof, found = model.certificate_, compare(problem, model)
    assert found.error <= 1.01 * proof.gap + 1e-9 * abs(found.objective), f"gap understated: {proof}, {found}"
    assert proof.converged, f"stopped short: {proof}, {found}"
    assert proof.proven, f"converged without a proof: {proof}, {found}"

    # At a kink the optimum may be a whole face, as when any value between two middle targets is a median.
    # With continuous noise a face is narrow, except in a rare level's few rows, so rows are judged together.
    kinked = family.kind in reference.KINKED
    assert found.predictions <= (0.05 if kinked else 0.01), f"predictions are off: {found}"
    if twist == "wild" and family.kind in ROBUST:
        tol = 1e-6 if not kinked else 1e-3 if "kernel" in family.options else 1e-4
        assert found.error <= 2 * tol * found.objective, f"the wild target loosened tol: {found}"
    if twist == "tiny" and family.kind == "squared":  # a perfect fit has no standard errors
        assert found.coefficients <= 1e-6, f"coefficients are off: {found}"
    elif found.standard_errors is not None:
        assert found.standard_errors <= (0.01 if family.factored else 0.25), f"coefficients are off: {found}"
