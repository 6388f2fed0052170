"""Unpenalised median regression by statsmodels' reweighted least squares."""

from statsmodels.regression.quantile_regression import QuantReg

from benchmarks.entrants import MANY, with_ones
from benchmarks.problem import Problem, Solution
from benchmarks.storage import Data

convert = with_ones


def fit(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    weights = QuantReg(data.y, data.X).fit(q=0.5, p_tol=tol, max_iter=MANY).params
    return Solution(weights[:-1], weights[-1])
