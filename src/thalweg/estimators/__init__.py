"""The scikit-learn interface."""

from thalweg.estimators.linear import LinearClassifier, LinearRegressor

__all__ = ["LinearClassifier", "LinearRegressor"]
