import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from reference import make_data
from scipy.optimize import minimize
from scipy.special import xlogy

import thalweg as tw


class LogCosh(tw.losses.Loss):
    def value(self, y, z):
        return np.logaddexp(z - y, y - z) - np.log(2)

    def slope(self, y, z):
        return np.tanh(z - y)

    def curvature(self, y, z):
        return 1 - np.tanh(z - y) ** 2

    def conjugate(self, y, slope):
        return slope * y + (xlogy(1 + slope, 1 + slope) + xlogy(1 - slope, 1 - slope)) / 2

    def slope_range(self, y):
        return -1.0, 1.0


def test_a_small_class_gets_the_solvers_and_the_certificate():
    X, y = make_data("squared", 60, 4)
    model = tw.LinearRegressor(LogCosh(), alpha=0.1).fit(X, y)
    best = minimize(lambda w: np.log(np.cosh(X @ w[:-1] + w[-1] - y)).mean() + w[:-1] @ w[:-1] / 20, [0] * 5)
    assert model.certificate_.proven
    assert model.certificate_.objective == pytest.approx(best.fun, rel=1e-8)
    assert_allclose(model.coef_, best.x[:-1], atol=1e-4)


@pytest.mark.parametrize(
    ("method", "slip", "complaint"),
    [
        ("slope", lambda self, y, z: np.tanh(y - z), "slope is not the derivative"),
        ("conjugate", lambda self, y, slope: slope * y, "conjugate"),
        ("slope_range", tw.losses.Loss.slope_range, "slope_range must end"),
        ("slope_range", lambda self, y: (-0.5, 0.5), "outside slope_range"),
        ("curvature", tw.losses.Loss.curvature, "must define curvature"),
        ("prox", lambda self, y, z, step: z, "prox is not the minimiser"),
    ],
)
def test_a_slip_in_a_formula_cannot_pass_for_a_proof(method, slip, complaint):
    wrong = type("Wrong", (LogCosh,), {method: slip, "__module__": __name__})
    with pytest.raises(ValueError, match=f"Wrong.*{complaint}"):
        tw.LinearRegressor(wrong()).fit(*make_data("squared", 30, 2))


def test_a_loss_that_cannot_be_compiled_still_fits_wide_sparse_data():
    class Plain(tw.losses.Squared):
        quadratic = False

        def slope(self, y, z):
            return super().slope(y, z)

    X, y = make_data("squared", 1500, 3000, density=0.005)
    X = scipy.sparse.csr_array(X)
    own, built_in = (tw.LinearRegressor(loss).fit(X, y).certificate_ for loss in (Plain(), "squared"))
    assert own.objective == pytest.approx(built_in.objective, rel=1e-6)
