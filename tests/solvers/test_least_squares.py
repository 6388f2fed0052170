"""Unpenalised least squares: the solution of least norm, with all the digits that the data allow."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from proofs import rational
from reference import make_data
from sklearn import linear_model

import thalweg as tw

# At degree 10, float64 cannot evaluate the objective to the default tol, and the fit says so.
BEYOND_PROOF = pytest.mark.filterwarnings("ignore:.*rounding stopped:sklearn.exceptions.ConvergenceWarning")
NIST_DIGITS = {"Filip": 7, "Wampler5": 6.5} | dict.fromkeys(
    ["Longley", "NoInt1", "NoInt2", "Norris", "Pontius", "Wampler1", "Wampler2", "Wampler3", "Wampler4"], 8
)


def fitted(X, y, fit_intercept=True, weights=None):
    model = tw.LinearRegressor(alpha=0, fit_intercept=fit_intercept).fit(X, y, weights)
    return np.append(model.intercept_, model.coef_)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("rows", "columns", "density"),
    [(40, 6, 1.0), (20_000, 20, 1.0), (3000, 40, 0.1), (20, 30, 1.0), (20, 200, 1.0), (300, 2000, 0.01)],
)
def test_many_solutions_give_the_one_of_least_norm(rows, columns, density, fit_intercept):
    X, y = make_data("squared", rows, columns, density=density)
    X = np.column_stack([X, 10 * X[:, 0], X[:, 1] - 2 * X[:, 2], np.zeros(rows), np.full(rows, 3.0)])
    X[1] = X[0]  # with another target, so that no fit is perfect
    weights = np.random.default_rng(0).uniform(0.5, 2, rows)
    centre, level = (np.average(each, axis=0, weights=weights) * fit_intercept for each in (X, y))
    roots = np.sqrt(weights)
    expected = np.linalg.pinv((X - centre) * roots[:, None], rtol=1e-10) @ ((y - level) * roots)
    found = fitted(X if density == 1 else scipy.sparse.csr_array(X), y, fit_intercept, weights)
    assert_allclose(found, np.append(level - centre @ expected, expected), atol=1e-9)


def exact_solution(X, y):
    """The normal equations, by elimination in rational arithmetic. The intercept comes first."""
    table = rational(np.column_stack([np.ones(len(y)), X, y]))
    system = table[:, :-1].T @ table
    for k in range(len(system)):
        pivot = system[k] / system[k, k]
        system -= np.outer(system[:, k], pivot)
        system[k] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize(
    ("low", "high", "degree", "noise", "digits"),
    [
        pytest.param(-9, -3, 10, 0.003, 7, marks=BEYOND_PROOF),
        (0, 20, 5, 0.0, 8),
        (0, 20, 5, 1e6, 8),
        (1e5, 3e6, 2, 1e-4, 8),
        (1950, 1970, 3, 1, 7),
    ],
)
def test_ill_conditioned_polynomials_keep_their_digits(low, high, degree, noise, digits):
    rng = np.random.default_rng(0)
    x = rng.uniform(low, high, 60)
    X = x[:, None] ** np.arange(1, degree + 1)
    y = np.sin(3 * x / (high - low)) + noise * rng.normal(size=len(x))
    assert_allclose(fitted(X, y), exact_solution(X, y), rtol=10.0**-digits)


def read_nist(path):
    """Features, target and certified parameters, the intercept first if there is one."""
    text = path.read_text()
    certified = dict(re.findall(r"^\s*B(\d+)\s+(\S+)\s+\S+\s*$", text, re.MULTILINE))
    data = np.loadtxt(text.splitlines()[60:])
    X = data[:, 1:] if data.shape[1] > 2 else data[:, 1:] ** np.arange(1, max(map(int, certified)) + 1)
    return X, data[:, 0], np.array(list(certified.values()), dtype=float)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[BEYOND_PROOF] * (n == "Filip")) for n in NIST_DIGITS]
)
def test_nist_certified_values(name):
    path = Path(os.environ.get("THALWEG_DATA", "")) / "nist_strd" / f"{name}.dat"
    if not path.exists():
        pytest.skip("set THALWEG_DATA to a folder that holds nist_strd/")
    X, y, certified = read_nist(path)
    found = fitted(X, y, fit_intercept=len(certified) > X.shape[1])
    assert_allclose(found[-len(certified) :], certified, rtol=10.0 ** -NIST_DIGITS[name])


@pytest.mark.parametrize("weighted", [False, True])
def test_many_rows_of_dependent_dummies_need_no_orthogonal_factors(weighted):
    random = np.random.default_rng(0)
    levels = random.integers(0, [3, 5, 20], size=(200_000, 3)) + np.array([0, 3, 8])
    X, weights = np.zeros((len(levels), 28)), 0.3 + 0.4 * weighted * (levels[:, 0] == 0)
    np.put_along_axis(X, levels, 1.0, axis=1)
    y = X @ random.normal(size=28) + random.normal(size=len(X))
    found, expected = (module.LinearRegression().fit(X, y, weights) for module in (tw, linear_model))
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-8)
    assert found.certificate_.routes == ("least_squares",)
