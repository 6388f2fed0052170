"""Ways of reading fewer rows must not change what is computed."""

import numpy as np
import pytest
import reference
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import OneHotEncoder

import thalweg as tw
from thalweg._runtime.threads import OutOfTime
from thalweg.matrices import Sparse
from thalweg.objectives import hessians
from thalweg.objectives.smooth import Smooth
from thalweg.solvers.planning.planner import forcing


@pytest.mark.parametrize("alpha", [0.0, 1e-3])
@pytest.mark.parametrize("kind", ["squared_hinge", "hinge", "huber", "absolute"])
def test_an_updated_hessian_equals_a_fresh_one(kind, alpha, monkeypatch):
    updated, change, changes = hessians._updated_gram, hessians._gram_change, []

    def compared(objective, point):
        found, (fresh,) = updated(objective, point), objective.rows.total(hessians.grams, point.state)
        sizes = np.sqrt(fresh.diagonal() + np.append(np.ravel(objective.ridge) * np.ones(6), 0.0))
        assert (np.abs(found - fresh) <= 1e-9 * np.outer(sizes, sizes)).all()
        return found

    monkeypatch.setattr(hessians, "_WORTH_UPDATING", 0)
    monkeypatch.setattr(hessians, "_updated_gram", compared)
    monkeypatch.setattr(hessians, "_gram_change", lambda *given: changes.append(1) or change(*given))
    X, y = reference.make_data(kind, 400, 6)
    X[:, 0] = 1e3 * (np.arange(len(X)) < 6)  # all of whose rows may leave their pieces
    with forcing("newton", "newton_qr"):
        model = reference.estimator(kind, alpha=alpha).fit(X, y)
    assert changes
    assert reference.objective_of(model, kind, X, y) <= reference.optimum(kind, X, y, alpha) + 1e-7


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 1e-3])
def test_symbols_with_many_levels_are_fitted_from_a_sparse_gram_matrix(alpha, fit_intercept, monkeypatch):
    monkeypatch.setattr(Smooth, "hessian_product", None)
    random = np.random.default_rng(0)
    X = OneHotEncoder().fit_transform(random.geometric([0.5, 0.1, 0.2], size=(4000, 3)))
    y, weights = X @ random.normal(size=(X.shape[1], 2)) + random.normal(size=(4000, 2)), random.random(4000)
    with forcing("newton_cg" if alpha else "least_squares_cg"):
        model = tw.LinearRegressor(alpha=alpha, fit_intercept=fit_intercept).fit(X, y, weights)
    shares = weights / weights.sum()
    A, b = ((part - fit_intercept * (shares @ part)) * np.sqrt(shares)[:, None] for part in (X.toarray(), y))
    best = np.linalg.pinv(A.T @ A + alpha * np.eye(X.shape[1]), 1e-11) @ A.T @ b
    assert_allclose(model.coef_.T, best, atol=1e-4)


def test_a_gram_matrix_with_more_entries_than_the_rows_is_given_up():
    X = scipy.sparse.random_array((30_000, 2000), density=0.004, format="csr", rng=0)
    assert Sparse.from_scipy(X).sparse_gram(np.ones(30_000)) is None


@pytest.mark.parametrize("alpha", [0.0, 1e-3])
def test_tall_sparse_rows_without_any_entry(alpha):
    y = np.random.default_rng(0).normal(size=70_000)
    model = tw.LinearRegressor(alpha=alpha).fit(scipy.sparse.csr_array((len(y), 5200)), y)
    assert not model.coef_.any()
    assert_allclose(model.intercept_, y.mean())


@pytest.mark.parametrize("seed", [10, 22, 27])
def test_a_sampled_hessian_of_hardly_any_curved_rows(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(60, 30)), np.arange(60) % 2
    X[:, 0] = y + 0.4 * random.random(60)
    X[:3] *= 10 ** random.uniform(1, 6)
    with forcing("lbfgs", "newton", "newton_qr"):
        assert tw.LinearClassifier("squared_hinge", alpha=1e-9).fit(1e7 * X, y).score(1e7 * X, y) == 1


def test_the_time_limit_keeps_the_gain_of_unfinished_conjugate_gradients(monkeypatch):
    curve, line, left = Smooth.hessian_product, Smooth.line, iter(range(4))

    def timed(method):
        def call(*given):
            if next(left, None) is None:
                raise OutOfTime
            return method(*given)

        return call

    monkeypatch.setattr(Smooth, "hessian_product", timed(curve))
    monkeypatch.setattr(Smooth, "line", timed(line))
    X, y = reference.make_data("squared", 300, 40)
    with pytest.warns(ConvergenceWarning, match="max_time"), forcing("least_squares_cg"):
        model = tw.LinearRegressor(alpha=0).fit(X, y)
    assert model.score(X, y) > 0.5 * np.corrcoef(y, X @ np.linalg.lstsq(X, y)[0])[0, 1] ** 2


@pytest.mark.parametrize("spread", [1.0, 1e3, 1e7])
def test_a_few_dependent_columns_among_many_get_the_least_norm(spread):
    X, y = reference.make_data("squared", 3000, 150)
    X = np.column_stack([X, spread * X[:, 0], X[:, 1] - X[:, 2]])
    found = tw.LinearRegression().fit(X, y).coef_
    plain = np.linalg.lstsq(X[:, :150] - X[:, :150].mean(axis=0), y)[0]
    shared = (plain[1] - plain[2]) / 3
    best = np.append(plain, [plain[0] * spread / (1 + spread**2), shared])
    best[:3] = plain[0] / (1 + spread**2), plain[1] - shared, plain[2] + shared
    assert_allclose(found, best, rtol=1e-7, atol=1e-12)
