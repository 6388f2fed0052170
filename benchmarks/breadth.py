"""Quick races against scikit-learn on other shapes of data, to show whether speed carries over.

They are held back: nothing should be tuned on them. Their tolerances and optima are found afresh in each run.
"""

from benchmarks.entrants import Entrant
from benchmarks.problem import Problem
from benchmarks.race import Race, below_maximum


def _race(loss: str, data: str, *solvers: str, target: float = 2) -> Race:
    peers = [Entrant("sklearn", solver) for solver in solvers]
    return Race(f"{loss}-{data}", data, Problem(loss), peers, target=target)


def _lasso(data: str, *solvers: str) -> Race:
    peers = [Entrant("sklearn", solver) for solver in solvers]
    return Race(f"lasso-{data}", data, Problem("squared", l1=True), peers, alphas=below_maximum(20))


BREADTH = [
    # Where scikit-learn takes under 50 ms, the target is only to be no slower.
    _race("logistic", "cancer", "newton-cholesky", target=1),
    _race("squared", "diabetes", "cholesky", target=1),
    _race("softmax", "digits", "newton-cholesky", "newton-cg"),
    _race("logistic", "tall", "newton-cholesky", "lbfgs"),
    _race("logistic", "tall-float32", "newton-cholesky", "lbfgs"),
    _race("logistic", "wide", "newton-cg", "lbfgs"),
    _race("logistic", "sparse", "newton-cg", "lbfgs", "liblinear"),
    _race("squared", "tall-regression", "cholesky", "lsqr"),
    _race("squared", "wide-regression", "cholesky", "lsqr"),
    _race("squared", "sparse-regression", "sparse_cg", "lsqr"),
    _lasso("tall-regression", "gram", ""),
    _lasso("wide-regression", ""),
]
