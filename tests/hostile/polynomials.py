"""A polynomial kernel model as a linear one, in extended precision."""

from fractions import Fraction
from itertools import combinations_with_replacement
from math import factorial, prod

import numpy as np


def monomials(X, axes, degree):
    """The terms of the multinomial theorem in the variables [x, 1] @ `axes`."""
    exact = np.vectorize(lambda number: Fraction(*number.as_integer_ratio()), otypes=[object])
    sums = exact(np.column_stack([X, np.ones(len(X))])) @ exact(axes)  # they cancel on the minor axes
    high = sums.astype(float)
    variables = high.astype(np.longdouble) + (sums - exact(high)).astype(float)
    columns = []
    for term in combinations_with_replacement(range(variables.shape[1]), degree):
        count = factorial(degree) // prod(map(factorial, np.bincount(term)))
        columns.append(np.sqrt(np.longdouble(count)) * variables[:, term].prod(axis=1))
    return np.column_stack(columns)


def features_and_coefficients(X, model):
    """The features' inner products are the kernel with the support. There is a column for each output."""
    kernel = model.kernel_
    axes = np.diag(np.sqrt(np.longdouble([kernel.gamma] * X.shape[1] + [kernel.coef0])))
    if not hasattr(model, "monomial_coef_"):
        features = monomials(X, axes, kernel.degree)
        return features, features[model.support_].T @ np.atleast_2d(model.dual_coef_).T
    own, plain = (monomials(X, either, 1) for either in (model.monomial_axes_, axes))
    rows, lengths = model.support_, np.linalg.norm(plain, axis=1)
    errors = np.abs(own @ own[rows].T - plain @ plain[rows].T)
    assert (errors <= 1e-12 * np.outer(lengths, lengths[rows])).all(), "the axes do not give the kernel"
    return monomials(X, model.monomial_axes_, kernel.degree), np.atleast_2d(model.monomial_coef_).T
