"""scikit-learn-intelex."""

from sklearnex import linear_model

from benchmarks.entrants import fitted
from benchmarks.entrants.sklearn import estimator
from benchmarks.problem import Problem, Solution
from benchmarks.storage import Data


def fit(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    return fitted(estimator(linear_model, problem, len(data.y), solver, tol), data)
