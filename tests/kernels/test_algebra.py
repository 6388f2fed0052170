"""Kernels made of kernels, against the same arithmetic on their Gram matrices."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

from thalweg.kernels import Gaussian, Linear, Polynomial, Precomputed, Sigmoid, Spectrum, as_kernel

X = np.random.default_rng(0).normal(size=(400, 3)) * (np.arange(400) > 0)[:, None]
G, L = Gaussian(0.5)(X), X @ X.T
ROOTS = np.sqrt(np.where(L.diagonal() > 0, L.diagonal(), np.inf))
CASES = {
    "sum": (Gaussian(0.5) + Linear(), G + L),
    "builtin sum": (sum([Gaussian(0.5), Linear()]), G + L),
    "product": (Gaussian(0.5) * Linear(), G * L),
    "multiple": (np.float64(2) * Linear() * 3, 6 * L),
    "huge multiple": (1e100 * Gaussian(0.5), 1e100 * G),
    "power": (Linear() ** 3, L**3),
    "normalized": (Linear().normalized(), L / np.outer(ROOTS, ROOTS)),
    "function": ((lambda A, B: A @ B.T) + Gaussian(0.5), G + L),
    "nested": ((2 * Linear().normalized() + Gaussian(0.5)) ** 2, (2 * L / np.outer(ROOTS, ROOTS) + G) ** 2),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_products_are_within_their_errors(name):
    kernel, truth = CASES[name]
    exact = kernel.fitted(X, np.ones(len(X))).points(X)
    assert np.allclose(exact.diagonal(), truth.diagonal())
    assert np.allclose(kernel(X[:7], X), truth[:7])
    roots, a = np.sqrt(truth.diagonal()), np.random.default_rng(1).normal(size=(len(X), 2))
    for own in (exact, exact.float32()):
        bound = np.outer(own.errors() * roots, roots)
        assert (np.abs(own.gram(own) - truth) <= bound).all()
        assert (np.abs(own.times(own, a) - truth @ a) <= bound @ np.abs(a)).all()
        assert (np.abs(own.take(np.array([9, 2])).tile(own) - truth[[9, 2]]) <= bound[[9, 2]]).all()


@pytest.mark.parametrize("rows", [X, scipy.sparse.random_array((300, 200), rng=0)], ids=["dense", "sparse"])
def test_multiples_and_normalisation_keep_explicit_features(rows):
    kernel = 3 * Linear().normalized()
    features = kernel.points(rows).features().dense()
    assert np.allclose(features @ features.T, kernel(rows))
    assert (2 * Gaussian(1)).points(X).features() is None


def test_nested_parameters_are_set_on_a_clone_alone_and_fitting_changes_none():
    kernel = Polynomial() + 2 * Gaussian()
    changed = clone(kernel).set_params(second__kernel__gamma=3, first__gamma=1, first=Gaussian())
    assert changed == Gaussian(1) + 2 * Gaussian(3)
    assert kernel.fitted(X, np.ones(len(X))).second.kernel.gamma == pytest.approx(1 / (3 * X.var()))
    assert kernel.get_params()["second__kernel__gamma"] == "scale"
    with pytest.raises(ValueError, match="gamma"):
        kernel.set_params(gamma=1)


def test_definiteness_and_domain_come_from_the_operands():
    assert (Linear() + Gaussian() ** 2).definite
    assert not (Linear() * Sigmoid()).definite
    assert not (Linear() + min).definite
    assert (min * Spectrum()).domain == "strings"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: -1 * Linear(), "factor"),
        (lambda: Linear() * 0, "factor"),
        (lambda: (2 * Linear()).set_params(factor=np.nan)(X), "factor"),
        (lambda: Linear() ** 0.5, "exponent"),
        (lambda: Linear() ** 0, "exponent"),
        (lambda: (Linear() ** 400)(100 * X), "overflows"),
        (lambda: (1e300 * Linear())(1e10 * X), "overflows"),
        (lambda: (Linear() + Spectrum())(X), "mixes"),
        (lambda: 2 * Precomputed(), "precomputed"),
        (lambda: Polynomial(coef0=-1).normalized()(X), "below 0"),
        (lambda: as_kernel("gauss"), "'gaussian'"),
    ],
)
def test_what_is_no_kernel_is_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_names():
    names = [None, "rbf", "poly", "linear", "precomputed", "spectrum"]
    assert list(map(as_kernel, names)) == [
        Gaussian(),
        Gaussian(),
        Polynomial(),
        Linear(),
        Precomputed(),
        Spectrum(),
    ]
