"""Penalties on the coefficients, for the estimators' `penalty`. Subclass `Penalty` to add your own."""

from thalweg.regularizers.penalties import L1, L2, ElasticNet, GroupLasso, Penalty, Quadratic

__all__ = ["L1", "L2", "ElasticNet", "GroupLasso", "Penalty", "Quadratic"]
