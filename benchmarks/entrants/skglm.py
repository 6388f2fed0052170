"""skglm."""

import numpy as np
from skglm import Lasso, SparseLogisticRegression

from benchmarks.entrants import MANY, fitted
from benchmarks.problem import Problem, Solution
from benchmarks.storage import Data


def fit(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    estimator = SparseLogisticRegression if problem.loss == "logistic" else Lasso
    model = estimator(problem.alpha, tol=tol, max_iter=MANY)
    if problem.task == "path":
        weights = model.path(*data, np.array(problem.alphas))[1]
        return Solution(weights[:-1].T, weights[-1])
    return fitted(model, data)
