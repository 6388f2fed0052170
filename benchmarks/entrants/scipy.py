"""Non-negative least squares by SciPy's active-set method, which has no tolerance."""

from scipy.optimize import nnls

from benchmarks.entrants import Centred
from benchmarks.problem import Problem, Solution
from benchmarks.storage import Data


def fit(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    centred = Centred(data)
    return centred.solution(nnls(centred.X, centred.y)[0])
