"""One method a file. `driver` runs them, and `routes` chooses among them."""

from thalweg.solvers.certificate import Certificate

__all__ = ["Certificate"]
