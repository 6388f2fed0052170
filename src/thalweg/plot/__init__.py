"""Pictures of fits. Each draws on the Matplotlib axes `ax`, or on a new figure, and returns the axes."""

from thalweg.plot.boundaries import boundary
from thalweg.plot.curves import convergence, losses, path
from thalweg.plot.terms import term
from thalweg.plot.trajectories import iterates

__all__ = ["boundary", "convergence", "iterates", "losses", "path", "term"]
