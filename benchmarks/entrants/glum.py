"""glum."""

import numpy as np
from glum import GeneralizedLinearRegressor

from benchmarks.entrants import fitted
from benchmarks.problem import Problem, Solution
from benchmarks.storage import Data


def fit(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    X, y = data
    model = GeneralizedLinearRegressor(
        family={"logistic": "binomial", "squared": "normal", "poisson": "poisson"}[problem.loss],
        alpha=problem.alpha,
        l1_ratio=float(problem.l1),
        lower_bounds=np.zeros(X.shape[1]) if problem.non_negative else None,
        gradient_tol=tol,
    )
    return fitted(model, Data(X, (y + 1) / 2 if problem.loss == "logistic" else y))
