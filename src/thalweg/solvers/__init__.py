"""The classical methods, to be passed as `solver=` or `method=`.

Inside, one method a file: `driver` runs them, and `planning` chooses among them.
"""

from thalweg.solvers.certificate import Certificate
from thalweg.solvers.classical.gradient_descent import GradientDescent
from thalweg.solvers.classical.newton import Newton
from thalweg.solvers.classical.steps import Diverged, Inverse, InverseSqrt
from thalweg.solvers.stochastic.sgd import SGD

__all__ = ["SGD", "Certificate", "Diverged", "GradientDescent", "Inverse", "InverseSqrt", "Newton"]
