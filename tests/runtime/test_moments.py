import numpy as np
import pytest
from numpy.testing import assert_allclose

from thalweg._runtime.moments import Moments


@pytest.mark.parametrize("size", [1.0, 1e300])
def test_merged_moments_are_those_of_all_rows(size):
    random = np.random.default_rng(0)
    X, weights = np.sort(random.normal(size=(50, 3)), axis=0), random.uniform(size=50)

    def moments(rows):
        mean = np.average(X[rows], axis=0, weights=weights[rows])
        variance = np.average((X[rows] - mean) ** 2, axis=0, weights=weights[rows])
        return Moments(weights[rows].sum(), size * mean, size * np.sqrt(variance))

    merged = Moments(0.0, np.zeros(3), np.zeros(3)) + moments(slice(7)) + moments(slice(7, None))
    whole = moments(slice(None))
    assert_allclose(merged.total, whole.total)
    assert_allclose([merged.mean, merged.std], [whole.mean, whole.std], rtol=1e-12)
