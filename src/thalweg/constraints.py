"""Sets that coefficients can be confined to, for the estimators' `constraint`."""

from thalweg.regularizers.constraints import Ball, Box, Constraint, L1Ball, NonNegative, Simplex

__all__ = ["Ball", "Box", "Constraint", "L1Ball", "NonNegative", "Simplex"]
