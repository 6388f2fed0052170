"""The Moreau envelope of a loss, in a form that runs on arrays and, compiled, on scalars."""

from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array

_PERTURBATION = 1e-6  # of the smoothing: far above rounding, far below the smoothed zone


def smoothed(
    loss: Any, value: Any, curvature: Any, prox: Any, slope_range: Any, y: Array, z: Array, smoothing: float
) -> tuple[Array, Array, Array]:
    """The envelope's value, slope and curvature from the loss's own formulas, for arrays or scalars."""
    proximal = prox(loss, y, z, smoothing)
    lower, upper = slope_range(loss, y)
    slope = np.minimum(
        np.maximum((z - proximal) * (1.0 / smoothing), lower), upper
    )  # rounding strays outside
    second = curvature(loss, y, proximal)
    second = second / (1.0 + smoothing * second)
    # Only a kink holds the prox still. Perturb away from slope 0, near which tiny multipliers crowd.
    perturbed = z + np.copysign(_PERTURBATION * smoothing, slope)
    at_kink = (prox(loss, y, perturbed, smoothing) == proximal) & (perturbed != z)
    return (
        value(loss, y, proximal) + (0.5 * smoothing) * slope * slope,
        slope,
        second + at_kink * (1.0 / smoothing - second),
    )
