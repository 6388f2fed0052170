"""Small problems that are hard on solvers, each made from a seed, and independent objectives for them."""

from collections import Counter
from fractions import Fraction
from itertools import combinations
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import reference
import scipy.sparse

import thalweg as tw
from hostile import polynomials


class Case(NamedTuple):
    kind: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    options: dict[str, Any]
    traits: list[str]
    strings: list[str] | None = None  # then X counts their patterns

    def fit(self):
        X = scipy.sparse.csr_array(self.X) if "sparse" in self.traits else self.X
        return reference.estimator(self.kind, **self.options).fit(self.strings or X, self.y, self.weights)

    def objective(self, model):
        return sum(share * case._objective(machine) for share, case, machine in self._parts(model))

    def rival(self, model):
        """The objective at CVXPY's solution. However poor that is, the optimum is no higher."""
        return sum(share * case._rival(machine) for share, case, machine in self._parts(model))

    def _parts(self, model):
        """The separate problems of a fit, each with its share of the objective and its part of the model."""
        if "three classes" not in self.traits:
            yield 1.0, self, model
        elif "kernel" in self.options and self.kind == "hinge":
            for k, (i, j) in enumerate(combinations(range(3), 2)):
                weights, classes = self.weights * np.isin(self.y, [i, j]), self.y[model.support_]
                a = model.dual_coef_[j - 1] * (classes == i) + model.dual_coef_[i] * (classes == j)
                share = weights.sum() / self.weights.sum()
                machine = _output(model, k, dual_coef_=a, alpha_=model.alpha_ / share)
                yield share, self._replace(y=self.y == i, weights=weights), machine
        else:
            name = "dual_coef_" if "kernel" in self.options else "coef_"
            for k, coefficients in enumerate(getattr(model, name)):
                yield 1.0, self._replace(y=self.y == k), _output(model, k, **{name: coefficients})

    def _objective(self, model):
        if "kernel" not in self.options:
            # From the first row's exact scores, since offsets of 10⁸ would blur even extended precision.
            exact, X = np.vectorize(Fraction, otypes=[object]), self.X.astype(np.longdouble)
            first = exact(np.atleast_2d(model.coef_)) @ exact(self.X[0]) + exact(model.intercept_)
            high = first.astype(float)
            first = high.astype(np.longdouble) + (first - exact(high)).astype(float)
            fit = model.coef_, first, model.alpha_, model.l1_ratio, self.weights
            return reference.objective(self.kind, X - X[0], self.y, *fit)
        if hasattr(model, "monomial_coef_"):
            features, w = polynomials.features_and_coefficients(self.X, model)
            fit = w.T, model.intercept_, model.alpha_
            return reference.objective(self.kind, features, self.y, *fit, weights=self.weights)
        a = np.zeros((len(self.y), np.size(model.intercept_)))
        a[model.support_] = np.atleast_2d(model.dual_coef_).T
        return self._kernel_objective(self._gram(model.kernel_), a, model.intercept_, model.alpha_)

    def _rival(self, model):
        shared = {"fit_intercept": model.fit_intercept, "weights": self.weights}
        if "kernel" not in self.options:
            penalty = model.alpha_, model.l1_ratio, model.constraint
            return reference.optimum(self.kind, self.X, self.y, *penalty, **shared)
        # Orthonormal functions in the rows' span. The second step takes out float64's error in the first.
        gram, rows = self._gram(model.kernel_), model.support_ if model.centers else slice(None)
        values, vectors = np.linalg.eigh(gram[rows][:, rows].astype(float))
        kept = values > 1e-9 * values.max()
        basis = vectors[:, kept] / np.sqrt(values[kept])
        columns = gram[:, rows] @ basis
        lower = np.linalg.cholesky((basis.T @ columns[rows]).astype(float))
        features = np.linalg.solve(lower, columns.astype(float).T).T
        return reference.optimum(self.kind, features, self.y, model.alpha_, **shared)

    def _gram(self, kernel):
        X = self.X.astype(np.longdouble)
        if self.strings:
            return X @ X.T
        differences = X[:, None] - X
        match kernel:
            case tw.kernels.Gaussian():
                return np.exp(-kernel.gamma * (differences**2).sum(axis=2))
            case tw.kernels.Laplacian():
                return np.exp(-kernel.gamma * np.abs(differences).sum(axis=2))
        return (kernel.gamma * X @ X.T + kernel.coef0) ** kernel.degree

    def _kernel_objective(self, gram, a, intercept, alpha):
        loss = reference.objective(self.kind, gram, self.y, a.T, intercept, 0.0, weights=self.weights)
        return loss + float(alpha / 2 * (a * (gram @ a)).sum())


def _output(model, k, **own):
    rows = {name: vars(model)[name][k] for name in vars(model).keys() & {"intercept_", "monomial_coef_"}}
    return SimpleNamespace(**vars(model) | rows | own)


def _data(kind, random, traits):
    def has(trait, chance):
        if random.random() < chance:
            traits.append(trait)
        return trait in traits

    rows, columns = random.integers(4, 60), random.integers(1, 9)
    if has("wide", 0.2):
        rows, columns = random.integers(3, 15), random.integers(15, 40)
    if has("one row per class", 0.05):
        rows = 3 if kind == "softmax" else 2
    X, y = reference.make_data(
        kind, rows, columns, random.integers(2**31), 0.4 if has("sparse", 0.2) else 1.0
    )
    classes = 3 if kind == "softmax" else 2 if kind in reference.CLASSIFICATION else 0
    if classes and has("separable", 0.25):
        X[:, 0] = y + 0.4 * random.random(rows)
    if has("duplicate rows", 0.25):
        X, y = np.vstack([X, X[: rows // 2]]), np.append(y, y[: rows // 2])
    if has("scales", 0.4):
        X = X * 10 ** random.uniform(-8, 8, columns if random.random() < 0.7 else 1)
    if has("offsets", 0.25):
        X = X + (random.random(columns) < 0.5) * np.abs(X).max(axis=0) * 10 ** random.uniform(0, 8, columns)
    if has("duplicate column", 0.25):
        X = np.column_stack([X, X[:, 0]])
    if has("constant column", 0.25):
        X = np.column_stack([X, np.full(len(X), random.choice([0, 1, 1e5]))])
    if kind in reference.REGRESSION and kind != "cosh" and has("target scale", 0.25):
        y = y * 10 ** random.uniform(-4, 6)
    weights = 10 ** random.uniform(-2, 2, len(y)) if has("weights", 0.3) else np.ones(len(y))
    if has("zero weights", 0.2):
        weights[3:] *= random.random(len(weights[3:])) < 0.7
    if kind == "poisson":
        y[0] += 1  # all zeros have no best intercept
    return X, y, weights


def make_case(seed):
    random, traits = np.random.default_rng(seed), []
    kind = random.choice(reference.KINDS + 2 * reference.KINKED).item()
    X, y, weights = _data(kind, random, traits)
    alphas = [None, None, 10 ** random.uniform(-8, 2)]
    options = {"fit_intercept": random.random() < 0.8}
    if random.random() < 0.3:
        kernels = [
            tw.kernels.Gaussian(),
            tw.kernels.Laplacian(),
            tw.kernels.Polynomial(random.integers(2, 4)),
        ]
        options |= {"kernel": kernels[random.integers(3)], "alpha": random.choice(alphas)}
    else:
        size, sets = 10 ** random.uniform(-2, 2), tw.constraints
        bounded = [
            sets.Ball(size),
            sets.L1Ball(size),
            sets.Box(-size, size),
            sets.NonNegative(),
            sets.Simplex(),
        ]
        options |= {
            "alpha": random.choice([*alphas, 0.0]),
            "l1_ratio": random.choice([0, 0, 0.5, 1]).item(),
            "constraint": bounded[random.integers(5)] if random.random() < 0.3 else None,
        }
    return Case(kind, X, y, weights, options, traits)


def _on_strings(case, random):
    """From empty strings to long runs of one letter."""
    letters, length = list("ab😀\0"[: random.integers(1, 5)]), int(random.integers(1, 5))
    sizes = random.integers(0, random.choice([3, 10, 100]), len(case.y)) + length * (random.random() < 0.7)
    strings = ["".join(letters[k] for k in random.integers(len(letters), size=size)) for size in sizes]
    gaps = int(random.integers(length))
    counts = [
        Counter(
            tuple((place, string[start + place]) for place in places)
            for start in range(len(string) - length + 1)
            for places in combinations(range(length), length - gaps)
        )
        for string in strings
    ]
    patterns = [(), *sorted(set().union(*counts))]
    X = np.array([[count[pattern] for pattern in patterns] for count in counts], float)
    kernel = tw.kernels.Gapped(length, gaps) if gaps else tw.kernels.Spectrum(length)
    return case._replace(X=X, options=case.options | {"kernel": kernel}, strings=strings)


def variants(seed):
    """The seed's case, then any that can be made from it: with three classes, with centres, on strings."""
    case, random = make_case(seed), np.random.default_rng([seed, 1])
    yield "plain", case
    if case.kind in ("hinge", "squared_hinge") and len(case.y) > 2:
        y = np.where(random.random(len(case.y)) < random.choice([0, 0.3]), 2, case.y)
        y[:3] = range(3)
        yield "three classes", case._replace(y=y, traits=[*case.traits, "three classes"])
    if "kernel" in case.options and random.random() < 0.5:
        centers = int(random.integers(1, len(case.y) + 3))
        yield "centres", case._replace(options=case.options | {"centers": centers})
    elif "kernel" in case.options:
        yield "strings", _on_strings(case, random)
