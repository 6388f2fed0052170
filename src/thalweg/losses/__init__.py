"""The losses, by class and by name. Subclass `Loss` to add your own."""

from thalweg.losses.base import Loss
from thalweg.losses.classification import Exponential, Hinge, Logistic, SquaredHinge, SquaredMargin
from thalweg.losses.regression import (
    Absolute,
    Cosh,
    EpsilonInsensitive,
    Huber,
    Poisson,
    Quantile,
    Quartic,
    Squared,
    SquaredEpsilonInsensitive,
)

__all__ = [
    "Absolute",
    "Cosh",
    "EpsilonInsensitive",
    "Exponential",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "Poisson",
    "Quantile",
    "Quartic",
    "Squared",
    "SquaredEpsilonInsensitive",
    "SquaredHinge",
    "SquaredMargin",
]

CLASSIFICATION: dict[str, type[Loss]] = {
    "logistic": Logistic,
    "hinge": Hinge,
    "squared_hinge": SquaredHinge,
    "exponential": Exponential,
    "squared": SquaredMargin,
}
REGRESSION: dict[str, type[Loss]] = {
    "squared": Squared,
    "absolute": Absolute,
    "quantile": Quantile,
    "huber": Huber,
    "epsilon_insensitive": EpsilonInsensitive,
    "squared_epsilon_insensitive": SquaredEpsilonInsensitive,
    "quartic": Quartic,
    "cosh": Cosh,
    "poisson": Poisson,
}
