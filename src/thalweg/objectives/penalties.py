"""Smooth penalties, as Newton's method sees them."""

from typing import NamedTuple, Protocol

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.regularizers import Regularizer


class Expansion(NamedTuple):
    """Value, gradient and Hessian: for each output, `diagonal` plus the outer square of `normals`."""

    value: float
    gradient: Array
    diagonal: Array
    normals: Array | None = None

    def curve(self, direction: Array) -> Array:
        curved = self.diagonal * direction
        if self.normals is not None:
            curved += self.normals * (self.normals * direction).sum(axis=0)
        return curved


class Penalty(Protocol):
    def expand(self, w: Array) -> Expansion: ...


class SquaredNorm(NamedTuple):
    l2: float

    def expand(self, w: Array) -> Expansion:
        return Expansion(0.5 * self.l2 * np.vdot(w, w), self.l2 * w, self.l2)


class Augmented(NamedTuple):
    """The L2 term, and the rest as min over p of R(p) + multipliers·(w − p) + ½ Σ metric (w − p)²."""

    regularizer: Regularizer
    metric: Array
    multipliers: Array

    def split(self, w: Array) -> tuple[Array, Array, list]:
        """The minimising p, the next multipliers, and the faces on which p lies."""
        metric = self.metric[:, None]
        faces = self.regularizer.faces(w + self.multipliers / metric, self.metric)
        nearest = np.column_stack([face.point for face in faces])
        return nearest, self.multipliers + metric * (w - nearest), faces

    def expand(self, w: Array) -> Expansion:
        metric, (l1, l2) = self.metric, (self.regularizer.l1, self.regularizer.l2)
        nearest, pull, faces = self.split(w)
        value = l1 * np.abs(nearest).sum() + 0.5 * (
            np.vdot(self.multipliers + pull, w - nearest) + l2 * np.vdot(w, w)
        )
        diagonal, normals = np.empty_like(w), np.zeros_like(w)
        for k, face in enumerate(faces):
            give = face.free / (metric + face.curvature)
            diagonal[:, k] = np.where(face.free, metric * face.curvature * give, metric)
            if face.normal is not None:
                normals[:, k] = metric * give * face.normal / np.sqrt(give @ face.normal**2)
        return Expansion(value, pull + l2 * w, diagonal + l2, normals if normals.any() else None)
