"""What a kernel model's certificate rests on is checked, and its history holds no made-up gaps."""

import numpy as np
import pytest
import reference
from scipy.spatial.distance import cdist

import thalweg as tw
from thalweg.kernels import Gaussian
from thalweg.kernels.check import refute
from thalweg.kernels.points import Tabulated
from thalweg.objectives.kernel import KernelProblem
from thalweg.proofs.hinge_loops import certify_hinge
from thalweg.proofs.kernel import certify_kernel


def test_a_conjugate_that_is_too_low_gives_no_gap():
    class Flattering(tw.losses.Squared):
        def conjugate(self, y, slope):
            return super().conjugate(y, slope) - slope**2

    X, y = reference.make_data("squared", 30, 2)
    w = np.linalg.solve(Gaussian(1)(X) + np.eye(30), y)
    point, shares = np.append(w, 0)[:, None], np.full((30, 1), 1 / 30)
    sound, wrong = (
        certify_kernel(
            KernelProblem(Gaussian(1).points(X), y[:, None], shares, loss, 1 / 30, False), point
        ).gap
        for loss in (tw.losses.Squared(), Flattering())
    )
    assert sound < 1e-12
    assert wrong == np.inf


@pytest.mark.parametrize(
    ("a", "gap"),
    [([1, -1], 0), ([0.5, -0.5], 1), ([2.5, -2.5], np.inf), ([-1, 1], np.inf), ([1, -0.9], np.inf)],
)
def test_a_pair_is_proven_only_from_feasible_coefficients(a, gap):
    """Two orthonormal points with C = 1.5: the optimum is a = (1, −1), with the objective 1."""
    a, out, columns = np.array(a, float), np.empty(2), np.array([[1.5] * 2, [1.0] * 2, [1e-15] * 2])
    certify_hinge(a.copy(), columns, np.array([1.0, -1.0]), a, 0.0, out)
    assert out[0] == pytest.approx(1.5 * np.maximum(1 - a * [1, -1], 0).sum() + a @ a / 2)
    assert out[1] == pytest.approx(gap, abs=1e-12)


def test_a_kernel_that_fails_outside_the_sample_is_not_proven():
    X, y = reference.make_data("hinge", 2300, 2)
    gram = np.exp(-cdist(X, X, "sqeuclidean"))
    assert tw.SVC(kernel="precomputed").fit(gram, y).certificate_.proven
    unseen = np.random.default_rng(0).permutation(len(y))[2000:]
    gram[unseen[:, None], unseen] -= 5 * np.outer(*[2.0 * y[unseen] - 1] * 2) * (1 - np.eye(300))
    assert refute(Tabulated.square(gram)) is None
    assert not tw.SVC(kernel="precomputed").fit(gram, y).certificate_.proven


def test_a_converged_fit_under_an_invalid_kernel_is_stationary():
    X, y = reference.make_data("hinge", 200, 4)
    model = tw.SVC(kernel="sigmoid", gamma=1, coef0=-1).fit(X, y)
    assert model.certificate_.converged
    assert not model.certificate_.proven
    a = np.zeros(len(y))
    a[model.support_] = model.dual_coef_[0]
    margins = (2 * y - 1) * (np.tanh(X @ X.T - 1) @ a + model.intercept_)
    assert abs(a.sum()) < 1e-10
    assert margins[np.abs(a) < 1 - 1e-9].min() > 1 - 1e-6
    assert margins[a != 0].max() < 1 + 1e-6


@pytest.mark.parametrize("tol", [0.1, 0.03, 0.01])
def test_the_history_of_decomposition_shows_its_dual_rising(tol):
    """It goes on past the goal while its rounds are fast, and those gaps are shown as they are."""
    history = tw.KernelClassifier(tol=tol).fit(*reference.make_data("hinge", 6000, 4)).certificate_.history
    duals = (history["objective"] - history["gap"])[history["gap"] < history["objective"]]
    assert np.diff(duals).min() > -1e-5
