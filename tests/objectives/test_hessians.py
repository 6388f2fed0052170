"""The exact Hessian and its root."""

import tracemalloc

import numpy as np
from numpy.testing import assert_allclose

from thalweg.losses.softmax import Softmax
from thalweg.matrices import Dense
from thalweg.objectives import LocalRows
from thalweg.objectives.hessians import hessian, hessian_root
from thalweg.objectives.smooth import Smooth
from thalweg.regularizers import Regularizer


def test_the_root_for_many_classes_takes_little_memory():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(2000, 4)), np.eye(30, dtype=bool)[generator.integers(30, size=2000)]
    rows = LocalRows(Dense(X), y, np.full((2000, 1), 1 / 2000), [slice(None)])
    objective = Smooth(rows, Softmax(), Regularizer(0.1), fit_intercept=True)
    point = objective.at(generator.normal(size=(5, 30)))
    tracemalloc.start()
    root = hessian_root(objective, point).upper
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2e7  # all rows at once take 72 MB, twice
    assert_allclose(root.T @ root, hessian(objective, point), atol=1e-12)
