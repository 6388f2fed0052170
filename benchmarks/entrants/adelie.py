"""adelie."""

import adelie
import numpy as np
from scipy import sparse

from benchmarks.entrants import THREADS
from benchmarks.problem import Problem, Solution
from benchmarks.storage import Data


def fit(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    X, y = data
    threads = THREADS if solver == "parallel" else 1
    if sparse.issparse(X):
        matrix = adelie.matrix.sparse(X, n_threads=threads)
    else:
        matrix = adelie.matrix.dense(np.asfortranarray(X), n_threads=threads)
    state = adelie.grpnet(
        matrix,
        adelie.glm.binomial((y + 1) / 2) if problem.loss == "logistic" else adelie.glm.gaussian(y),
        groups=problem.group_starts if problem.groups else None,  # weighted by √size
        lmda_path=np.array(problem.alphas),
        tol=tol,
        irls_tol=tol,
        early_exit=False,
        n_threads=threads,
        progress_bar=False,
    )
    return Solution(state.betas, state.intercepts)
