"""Independent statements of the objective: in NumPy to evaluate a model, and in CVXPY to find the optimum."""

import warnings

import cvxpy as cp
import numpy as np
import scipy.sparse
from scipy.special import logsumexp

import thalweg as tw

# name: (formula for arrays, formula for CVXPY), in the residual or the margin
REGRESSION = {
    "squared": (lambda r: r**2 / 2, lambda r: cp.square(r) / 2),
    "absolute": (np.abs, cp.abs),
    "quantile": (lambda r: np.abs(r) / 2, lambda r: cp.abs(r) / 2),
    "huber": (lambda r: np.where(np.abs(r) <= 1, r**2 / 2, np.abs(r) - 0.5), lambda r: cp.huber(r, 1) / 2),
    "epsilon_insensitive": (lambda r: np.maximum(np.abs(r) - 0.1, 0), lambda r: cp.pos(cp.abs(r) - 0.1)),
    "squared_epsilon_insensitive": (
        lambda r: np.maximum(np.abs(r) - 0.1, 0) ** 2,
        lambda r: cp.square(cp.pos(cp.abs(r) - 0.1)),
    ),
    "quartic": (lambda r: r**4, lambda r: cp.power(r, 4)),
    "cosh": (lambda r: np.exp(r) + np.exp(-r), lambda r: cp.exp(r) + cp.exp(-r)),
}
CLASSIFICATION = {
    "logistic": (lambda m: np.logaddexp(0, -m), lambda m: cp.logistic(-m)),
    "hinge": (lambda m: np.maximum(1 - m, 0), lambda m: cp.pos(1 - m)),
    "squared_hinge": (lambda m: np.maximum(1 - m, 0) ** 2, lambda m: cp.square(cp.pos(1 - m))),
    "exponential": (lambda m: np.exp(-m), lambda m: cp.exp(-m)),
    "squared_margin": (lambda m: (1 - m) ** 2, lambda m: cp.square(1 - m)),
}
KINDS = [*REGRESSION, "poisson", *CLASSIFICATION, "softmax"]
KINKED = ["absolute", "quantile", "epsilon_insensitive", "hinge"]
SMOOTH = [kind for kind in KINDS if kind not in KINKED]


def estimator(kind, **params):
    if kind in REGRESSION or kind == "poisson":
        return (tw.KernelRegressor if "kernel" in params else tw.LinearRegressor)(kind, **params)
    loss = {"softmax": "logistic", "squared_margin": "squared"}.get(kind, kind)
    return (tw.KernelClassifier if "kernel" in params else tw.LinearClassifier)(loss, **params)


def make_data(kind, rows, columns, seed=0, density=1.0):
    """Noisy enough that tall problems have a minimiser even without a penalty."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)
    signal = X @ rng.normal(size=(columns, 3)) / np.sqrt(columns * density)
    if kind in REGRESSION:
        return X, 0.5 + signal[:, 0] + 0.5 * rng.normal(size=rows)
    if kind == "poisson":
        return X, rng.poisson(np.exp(0.5 + 0.5 * signal[:, 0])).astype(float)
    classes = 3 if kind == "softmax" else 2
    y = (signal + rng.gumbel(size=signal.shape))[:, :classes].argmax(axis=1)
    y[:classes] = np.arange(classes)
    return X, y


def losses(kind, y, z, symbolic=False):
    if kind == "softmax":
        members = np.eye(z.shape[1])[y]
        if symbolic:
            return cp.log_sum_exp(z, axis=1) - cp.sum(cp.multiply(members, z), axis=1)
        return logsumexp(z.astype(float), axis=1) - (members * z).sum(axis=1)
    z, multiply = z[:, 0], cp.multiply if symbolic else np.multiply
    if kind == "poisson":
        return (cp.exp if symbolic else np.exp)(z) - multiply(y, z)
    if kind in REGRESSION:
        return REGRESSION[kind][symbolic](z - y)
    return CLASSIFICATION[kind][symbolic](multiply(2.0 * y - 1, z))


def symbolic_penalty(penalty, w):
    """For CVXPY coefficients of shape (features, outputs)."""
    match penalty:
        case tw.penalties.ElasticNet():
            v = np.ones(w.shape[0]) if penalty.weights is None else np.asarray(penalty.weights)
            terms = (penalty.l1_ratio, cp.abs(w)), ((1 - penalty.l1_ratio) / 2, cp.square(w))
            return sum(share * cp.sum(v[v > 0] @ term[v > 0]) for share, term in terms if share)
        case tw.penalties.Quadratic():
            values, vectors = np.linalg.eigh(scipy.sparse.csr_array(penalty.P).toarray())
            kept = values > 1e-12 * values.max()
            return cp.sum_squares((vectors[:, kept] * np.sqrt(values[kept])).T @ w) / 2
        case tw.penalties.GroupLasso():
            groups = [
                np.flatnonzero(np.asarray(penalty.groups) == label) for label in sorted(set(penalty.groups))
            ]
            total = (1 - penalty.l1_ratio) * sum(np.sqrt(len(g)) * cp.norm(w[g], "fro") for g in groups)
            return total + penalty.l1_ratio * cp.sum(cp.abs(w)) if penalty.l1_ratio else total
    return penalty.symbolic(w)


def objective(kind, X, y, w, b, alpha, l1_ratio=0.0, weights=None, offset=0.0, penalty=None):
    """In extended precision where the platform has it, so that large offsets do not blur the comparison."""
    X = X.toarray() if scipy.sparse.issparse(X) else X
    w = np.atleast_2d(w).T
    z = X.astype(np.longdouble) @ w + b + offset
    size = l1_ratio * np.abs(w).sum() + (1 - l1_ratio) / 2 * (w**2).sum()
    if penalty is not None:
        size = symbolic_penalty(penalty, cp.Constant(w)).value
    return float(np.average(losses(kind, y, z), weights=weights) + alpha * size)


def objective_of(model, kind, X, y, weights=None):
    return objective(kind, X, y, model.coef_, model.intercept_, model.alpha_, model.l1_ratio, weights)


def _inside(constraint, w):
    """The constraint on one output's coefficients, for CVXPY."""
    match constraint:
        case tw.constraints.Ball():
            return [cp.norm2(w) <= constraint.radius]
        case tw.constraints.L1Ball():
            return [cp.norm1(w) <= constraint.radius]
        case tw.constraints.Simplex():
            return [w >= 0, cp.sum(w) == 1]
        case tw.constraints.Box():
            lower, upper = (np.broadcast_to(bound, w.shape) for bound in (constraint.lower, constraint.upper))
            sides = (1, lower, np.isfinite(lower)), (-1, upper, np.isfinite(upper))
            return [sign * (w[used] - bound[used]) >= 0 for sign, bound, used in sides if used.any()]
    return [] if constraint is None else constraint.symbolic(w)


def _pulled_inside(constraint, w):
    """CVXPY strays just outside the set, where the objective may be below the optimum."""
    match constraint:
        case tw.constraints.Ball():
            return w / max(np.linalg.norm(w) / constraint.radius, 1)
        case tw.constraints.L1Ball():
            return w / max(np.abs(w).sum() / constraint.radius, 1)
        case tw.constraints.Simplex():
            return np.maximum(w, 0) / np.maximum(w, 0).sum()
        case tw.constraints.Box():
            return np.clip(w, constraint.lower, constraint.upper)
    return w if constraint is None else constraint.prox(w, np.ones(len(w)), 0.0)


def violation(constraint, coefficients):
    worst = [
        np.max(c.violation())
        for row in np.atleast_2d(coefficients)
        for c in _inside(constraint, cp.Constant(row))
    ]
    return max(worst, default=0.0)


def optimum(*problem, **options):
    return solution(*problem, **options)[1]


def solution(
    kind,
    X,
    y,
    alpha,
    l1_ratio=0.0,
    constraint=None,
    fit_intercept=True,
    weights=None,
    offset=0.0,
    penalty=None,
):
    """CVXPY's coefficients and their objective. It is given standardised columns, without which it fails."""
    X = X.toarray() if scipy.sparse.issparse(X) else X
    weights = np.ones(len(y)) if weights is None else weights
    centre = X.mean(axis=0) * fit_intercept * ((X != 0).mean(axis=0) > 0.5)  # sparse columns stay sparse
    scale = np.sqrt(((X - centre) ** 2).mean(axis=0) + alpha)
    scale[scale == 0] = 1.0
    outputs = y.max() + 1 if kind == "softmax" else 1
    scaled, intercept = cp.Variable((X.shape[1], outputs)), cp.Variable((1, outputs))
    w = cp.multiply(scaled, np.tile(1 / scale[:, None], outputs))
    standard = scipy.sparse.csc_array((X - centre) / scale)
    z = standard @ scaled + np.full((len(y), 1), float(fit_intercept)) @ intercept + offset
    total = weights / weights.sum() @ losses(kind, y, z, symbolic=True)
    if penalty is None:
        total += alpha * l1_ratio * cp.sum(cp.abs(w)) if alpha * l1_ratio else 0
        total += alpha * (1 - l1_ratio) / 2 * cp.sum_squares(w) if alpha * (1 - l1_ratio) else 0
    else:
        total += alpha * symbolic_penalty(penalty, w)
    problem = cp.Problem(
        cp.Minimize(total), [c for k in range(outputs) for c in _inside(constraint, w[:, k])]
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # "may be inaccurate", for tolerances this tight
        try:
            problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
        except cp.SolverError:
            problem.solve(cp.CLARABEL, max_step_fraction=0.8)
    b = intercept.value[0] * fit_intercept
    coefficients = np.array([_pulled_inside(constraint, row) for row in w.value.T])
    return coefficients, objective(
        kind, X - centre, y, coefficients, b, alpha, l1_ratio, weights, offset, penalty
    )
