"""Moving the intercept between the user's coordinates and the solvers'."""

import time

import numpy as np
from proofs import rational

from thalweg.objectives import Origin


def test_the_intercept_is_rounded_only_once():
    generator = np.random.default_rng(0)
    columns, w = 1e9 * generator.normal(size=200), generator.normal(size=(201, 3))
    w[-1] += columns @ w[:-1]  # so that nearly all digits cancel
    origin = Origin(columns, generator.normal(size=3))
    offsets = rational(origin.targets) - rational(columns) @ rational(w[:-1])
    assert origin.outward(w)[-1].tolist() == list(map(float, rational(w[-1]) + offsets))
    assert origin.inward(w)[-1].tolist() == list(map(float, rational(w[-1]) - offsets))


def test_many_shifted_columns_cost_little():
    generator = np.random.default_rng(0)
    origin, w = Origin(1000 + generator.normal(size=10**6)), generator.normal(size=(10**6 + 1, 1))
    began = time.process_time()
    origin.outward(w)
    assert time.process_time() - began < 1.5  # rational arithmetic takes several seconds
