"""celer. Its logistic regression has no intercept."""

import celer
import numpy as np

from benchmarks.entrants import Centred, fitted
from benchmarks.problem import Problem, Solution
from benchmarks.storage import Data

STEPS = 1000  # it allocates per outer step, so the limit cannot be huge


def fit(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    if problem.task == "path":
        centred = Centred(data)
        options = {"alphas": np.array(problem.alphas), "tol": tol, "max_iter": STEPS, "prune": True}
        return centred.solution(
            celer.celer_path(centred.X, centred.y, "lasso", **options, **centred.offsets)[1].T
        )
    if problem.loss == "logistic":
        model = celer.LogisticRegression(C=problem.cost(len(data.y)), tol=tol, max_iter=STEPS)
        return Solution(model.fit(*data).coef_, 0.0)
    return fitted(celer.Lasso(problem.alpha, tol=tol, max_iter=STEPS), data)
