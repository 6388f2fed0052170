"""ReHLine. Its intercept is a penalised column of ones, added outside the timing."""

from rehline import plqERM_Ridge

from benchmarks.entrants import MANY, with_ones
from benchmarks.problem import Problem, Solution
from benchmarks.storage import Data

convert = with_ones


def fit(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    loss = {"name": "svm"} if problem.loss == "hinge" else {"name": "QR", "qt": 0.5}
    cost = problem.cost(len(data.y)) * (2 if problem.loss == "absolute" else 1)
    model = plqERM_Ridge(loss, C=cost, tol=tol, max_iter=MANY)
    model.fit(*data)
    return Solution(model.coef_[:-1], model.coef_[-1])
