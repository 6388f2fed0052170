"""A kind of storage needs only the abstract methods of `Matrix`, since no other code asks for its class."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

import thalweg as tw
from thalweg.estimators import linear_model
from thalweg.matrices import Matrix
from thalweg.solvers.planning.planner import forcing

SOURCE = Path(tw.__file__).parent
LEVELS = np.linspace(-2, 3, 16)


class Coded(Matrix):
    """Each entry is stored as its position in `LEVELS`."""

    def __init__(self, codes):
        self.codes, self.shape = codes, codes.shape

    def dense(self):
        return LEVELS[self.codes]

    def times(self, w):
        return self.dense() @ w

    def transposed_times(self, r):
        return self.dense().T @ r

    def rows(self, which):
        return Coded(self.codes[which])

    def columns(self, which):
        return Coded(self.codes[:, which])

    def product_cost(self, outputs=1):
        return float(self.codes.size * outputs)


TALL, WIDE = (120, 8), (20, 90)
RIDGE, LASSO = tw.LinearRegressor(alpha=0.1), tw.LinearRegressor(alpha=0.1, l1_ratio=1)
HUBER = tw.LinearRegressor("huber", alpha=0.1)
CASES = [
    ("gram", LASSO, TALL),
    ("least_squares", tw.LinearRegressor(alpha=0), TALL),
    ("least_squares_qr", tw.LinearRegressor(alpha=0), TALL),
    ("newton", tw.LinearClassifier(), TALL),
    ("newton_qr", tw.LinearClassifier(), TALL),
    ("newton_cg", tw.LinearClassifier(), TALL),
    ("lbfgs", tw.LinearClassifier(), TALL),
    ("proximal_newton", LASSO, TALL),
    ("proximal_newton_cg", LASSO, TALL),
    ("admm", LASSO, TALL),
    ("interior_point", tw.LinearRegressor("absolute", alpha=0.1), TALL),
    ("row_space", HUBER, WIDE),
    ("row_space_qr", HUBER, WIDE),
    ("dual_cholesky", RIDGE, WIDE),
    ("dual_residuals", RIDGE, WIDE),
    ("dual_coordinate_descent", HUBER, WIDE),
    ("working_set", tw.LinearRegressor(alpha=0.5, l1_ratio=1), (40, 3000)),
]


@pytest.mark.parametrize(("route", "model", "shape"), CASES, ids=[case[0] for case in CASES])
def test_a_new_kind_of_storage_reaches_the_same_optimum(route, model, shape, monkeypatch):
    rng = np.random.default_rng(0)
    coded = Coded(rng.integers(0, len(LEVELS), shape))
    X = coded.dense()
    signal = X[:, :3] + rng.normal(size=(len(X), 3))
    y = signal.argmax(axis=1) if is_classifier(model) else signal.sum(axis=1)
    expected = clone(model).fit(X, y).certificate_

    monkeypatch.setattr(linear_model, "as_matrix", lambda X: coded)
    with forcing(route):
        found = clone(model).fit(X, y).certificate_
    assert route in found.routes
    assert found.converged
    assert_allclose(found.objective, expected.objective, rtol=1e-12, atol=found.gap + expected.gap)


def files_with(pattern):
    return {
        path.relative_to(SOURCE).as_posix()
        for path in SOURCE.rglob("*.py")
        if re.search(pattern, path.read_text(encoding="utf-8"))
    }


def test_kinds_of_storage_stay_behind_the_interfaces():
    kinds = "Dense|DeviceDense|Sparse|Strips|Held|Nystrom|LocalRows|PartitionedRows"
    assert files_with(rf"on_device\(|isinstance\([^()]*(\([^()]*)?\b({kinds})\b") == {
        "_runtime/arrays.py",  # moves plain arrays
        "linalg/factors.py",  # factors them where they are
        "estimators/inputs.py",  # checks what the user has passed
        "matrices/storage.py",
        "matrices/row_loops.py",
    }


def test_only_estimates_of_cost_read_the_cost_of_a_round():
    assert files_with(r"\.round_cost\b") == {"partitions/rows.py", "solvers/planning/costs.py"}
