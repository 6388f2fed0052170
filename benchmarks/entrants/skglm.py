"""skglm."""

import numpy as np
from scipy import sparse
from skglm import Lasso, SparseLogisticRegression
from skglm.datafits import LogisticGroup, QuadraticGroup
from skglm.penalties import WeightedGroupL2
from skglm.solvers import GroupBCD, GroupProxNewton

from benchmarks.entrants import MANY, fitted
from benchmarks.problem import Problem, Solution
from benchmarks.storage import Data


def _group_lasso(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    """Its solvers for groups have no path of their own, so each fit starts from the last."""
    X, y = data.X.tocsc() if sparse.issparse(data.X) else np.asfortranarray(data.X), data.y
    layout = (
        np.append(problem.group_starts, X.shape[1]).astype(np.int32),
        np.arange(X.shape[1], dtype=np.int32),
    )
    datafit = (LogisticGroup if problem.loss == "logistic" else QuadraticGroup)(*layout)
    method = (GroupProxNewton if solver == "newton" else GroupBCD)(max_iter=MANY, tol=tol, fit_intercept=True)
    points = [np.zeros(X.shape[1] + 1)]
    for alpha in problem.alphas:
        penalty, w = WeightedGroupL2(alpha, np.sqrt(problem.groups), *layout), points[-1].copy()
        points.append(method.solve(X, y, datafit, penalty, w, X @ w[:-1] + w[-1])[0])
    weights = np.array(points[1:])
    return Solution(weights[:, :-1], weights[:, -1])


def fit(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    if problem.groups:
        return _group_lasso(problem, data, solver, tol)
    estimator = SparseLogisticRegression if problem.loss == "logistic" else Lasso
    model = estimator(problem.alpha, tol=tol, max_iter=MANY)
    if problem.task == "path":
        weights = model.path(*data, np.array(problem.alphas))[1]
        return Solution(weights[:-1].T, weights[-1])
    return fitted(model, data)
