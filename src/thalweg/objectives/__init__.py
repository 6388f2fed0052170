"""Loss, penalty and data together: values, gradients and curvature."""

from thalweg.objectives.origin import Origin
from thalweg.objectives.problem import Problem
from thalweg.objectives.rows import LocalRows, Rows

__all__ = ["LocalRows", "Origin", "Problem", "Rows"]
