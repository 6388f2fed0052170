"""Cyanure."""

from cyanure.estimators import Classifier, Regression

from benchmarks.entrants import fitted
from benchmarks.problem import Problem, Solution
from benchmarks.storage import Data


def fit(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    options = {"penalty": "l1" if problem.l1 else "l2", "lambda_1": problem.alpha, "solver": solver or "auto"}
    options |= {"tol": tol, "verbose": False}
    if problem.loss == "squared":
        return fitted(Regression(**options), data)
    loss = "multiclass-logistic" if problem.loss == "softmax" else problem.loss
    coefs, intercepts, _ = fitted(Classifier(loss=loss, **options), data)
    return Solution(coefs.T, intercepts)
