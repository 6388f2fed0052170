"""The fitted kernel term: a sum of bumps around some training rows, for what curves and pairs leave."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.additive.axes import Axis
from thalweg.additive.terms import Term
from thalweg.kernels import Laplacian

KERNEL = Laplacian(gamma=1.0)  # the coordinates carry the length scales

Coordinates = Sequence[Sequence[Term]]  # each group's terms add up to some of a row's coordinates


def embed(coordinates: Coordinates, X: Array) -> Array:
    """Rows of variables as points. The tables are flat beyond their knots, so the points stay bounded."""
    return np.hstack([np.sum([term.effect(X) for term in group], axis=0) for group in coordinates])


@dataclass(frozen=True, eq=False)
class KernelTerm:
    """Σ coefficient · exp(−‖point − centre‖₁), less its mean over the training rows.

    It has no table to draw, and so no `axes`.

    Attributes
    ----------
    name : str
    coordinates : list of lists of Term
        They turn a row into a point.
    centres : (centres, coordinates)
    coefficients : (centres, outputs)
    mean : (outputs,)
    importance, edf : float
        As for a `Term`.
    """

    name: str
    coordinates: Coordinates
    centres: Array
    coefficients: Array
    mean: Array
    importance: float
    edf: float

    axes: ClassVar[tuple[Axis, ...]] = ()

    @property
    def variables(self) -> tuple[int, ...]:
        """The places in the model's `variables_` of those that it depends on."""
        return tuple(sorted({k for group in self.coordinates for term in group for k in term.variables}))

    def with_outputs(self, linear_map: Callable[[Array], Array]) -> "KernelTerm":
        """The term with other outputs, which this map forms along the last axis."""
        return replace(self, coefficients=linear_map(self.coefficients), mean=linear_map(self.mean))

    def effect(self, X: Array) -> Array:
        """(rows, outputs), for rows of all the model's variables."""
        centres = KERNEL.points(self.centres)
        return centres.alike(embed(self.coordinates, X)).times(centres, self.coefficients) - self.mean
