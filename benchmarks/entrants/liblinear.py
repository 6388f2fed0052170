"""Multi-core LIBLINEAR. The solver is its options; the copy into its own format is not timed."""

import numpy as np
from liblinear import liblinearutil
from scipy import sparse

from benchmarks.entrants import THREADS
from benchmarks.problem import Problem, Solution
from benchmarks.storage import Data


def convert(data: Data) -> liblinearutil.problem:
    return liblinearutil.problem(data.y, sparse.csr_matrix(data.X))


def fit(problem: Problem, data: liblinearutil.problem, solver: str, tol: float) -> Solution:
    cost = problem.cost(data.l) / (2 if problem.loss == "quantile" else 1)
    options = solver.replace("-m", f"-m {THREADS}")
    model = liblinearutil.train(data, f"{options} -c {cost} -e {tol} -q")
    sign = 1 if model.is_regression_model() else model.label[0]
    weights = sign * np.ctypeslib.as_array(model.w, (model.nr_feature + 1,))
    return Solution(weights[:-1], weights[-1] * model.bias)
