"""A penalty and a constraint as a user would write them. `symbolic` is their form for the reference."""

import cvxpy as cp
import numpy as np

import thalweg as tw


class Length(tw.penalties.Penalty):
    """The Euclidean norm of all coefficients."""

    def value(self, w):
        return np.linalg.norm(w)

    def prox(self, v, step):
        return v * max(0.0, 1 - step / (np.linalg.norm(v) or 1.0))

    def conjugate(self, u):
        return 0.0 if np.linalg.norm(u) <= 1 else np.inf

    def symbolic(self, w):
        return cp.norm(w, "fro")


class SumZero(tw.constraints.Constraint):
    def prox(self, v, metric, l1):
        return v - v.sum() / (1 / metric).sum() / metric

    def symbolic(self, w):
        return [cp.sum(w) == 0]
