"""Loss, penalty and data together: values, gradients, curvature and the duality gap."""

from thalweg.objectives.origin import Origin
from thalweg.objectives.problem import Problem
from thalweg.objectives.rows import Rows

__all__ = ["Origin", "Problem", "Rows"]
