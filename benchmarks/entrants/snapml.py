"""Snap ML."""

import snapml

from benchmarks.entrants import MANY, THREADS, fitted
from benchmarks.problem import Problem, Solution
from benchmarks.storage import Data


def fit(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    estimator = {"logistic": snapml.LogisticRegression, "hinge": snapml.SupportVectorMachine}[problem.loss]
    threads = THREADS if solver == "parallel" else 1
    regularizer = problem.alpha * len(data.y)
    return fitted(
        estimator(regularizer=regularizer, fit_intercept=True, tol=tol, max_iter=MANY, n_jobs=threads), data
    )
