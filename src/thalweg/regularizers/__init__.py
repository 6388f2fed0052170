"""Penalties and constraint sets: formulas in the coefficients alone."""

from thalweg.regularizers.regularizer import Regularizer

__all__ = ["Regularizer"]
