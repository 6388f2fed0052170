import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from thalweg.losses.softmax import Softmax

LOSS = Softmax()


@pytest.fixture
def sample():
    rng = np.random.default_rng(0)
    return np.eye(4, dtype=bool)[rng.integers(4, size=50)], *rng.normal(size=(2, 50, 4))


@pytest.mark.parametrize("scale", [1.0, 1e4])
def test_value_and_conjugate(sample, scale):
    y, z = sample[0], scale * sample[1]
    values, slopes, _ = LOSS.expand(y, z)
    assert_allclose(values[:, 0], logsumexp(z, axis=1) - z[y], atol=1e-14 * scale)
    assert_allclose((values + LOSS.conjugate(y, slopes))[:, 0], (slopes * z).sum(axis=1), atol=1e-14 * scale)


def test_derivatives_match_finite_differences(sample):
    y, z, change = sample
    _, slopes, curvature = LOSS.expand(y, z)
    above, below = LOSS.expand(y, z + 1e-6 * change), LOSS.expand(y, z - 1e-6 * change)
    assert_allclose((slopes * change).sum(axis=1, keepdims=True), (above[0] - below[0]) / 2e-6, atol=1e-8)
    turn = (above[1] - below[1]) / 2e-6
    assert_allclose(LOSS.hessian_times(curvature, change), turn, atol=1e-8)
    root = LOSS.hessian_root(curvature)
    assert_allclose(np.einsum("nki,nkj,nj->ni", root, root, change), turn, atol=1e-8)


def test_any_slopes_are_repaired_into_a_feasible_dual_point(sample):
    y, slopes, _ = sample
    weights = np.linspace(1, 3, len(y))[:, None] / (2 * len(y))
    slopes = LOSS.project_slopes(y, slopes)
    slopes = LOSS.balance(y, slopes, LOSS.imbalance(y, slopes, weights))
    assert (y + slopes).min() >= -1e-15
    assert_allclose(slopes.sum(axis=1), 0, atol=1e-15)
    assert_allclose(weights.T @ slopes, 0, atol=1e-15)
