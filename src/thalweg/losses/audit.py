"""A check of a user's loss. The certificate rests on its formulas, so a slip must not pass for a proof."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses.base import Loss

_TOLERANCE = 1e-7
_STEP = 0.7  # for the prox


def audit(loss: Loss, targets: Array) -> None:
    """Test the formulas against each other, at scores around 0 and around some of the targets."""
    some = np.unique(targets[:: max(1, len(targets) // 8), 0]).astype(np.float64)[:, None, None]
    steps = np.array([-9.3, -2.71, -1.13, -0.37, -0.041, 0.053, 0.43, 1.19, 2.83, 8.9])[:, None]
    z = np.concatenate([steps + 0 * some, steps + some], axis=1)
    y = some + 0 * z
    z, y = z.reshape(-1, 1), y.reshape(-1, 1)
    values, slopes = loss.value(y, z), loss.slope(y, z)

    def expect(excess: Array, size: Array, complaint: str) -> None:
        usable = np.isfinite(values) & np.isfinite(size)
        if (wrong := usable & ~(excess <= _TOLERANCE * size)).any():
            at = int(wrong.argmax())
            raise ValueError(f"{type(loss).__name__}: {complaint} at y = {y[at, 0]:g}, z = {z[at, 0]:g}.")

    for step in (-1e-3, 1e-3, -1.0, 1.0):  # a convex function lies above its tangents
        moved = loss.value(y, z + step)
        size = np.abs(values) + np.abs(moved) + np.abs(slopes * z)
        expect(values + step * slopes - moved, 1e-4 * size, "slope is not the derivative of a convex value")
    lower, upper = loss.slope_range(y)
    expect(np.maximum(lower - slopes, slopes - upper), np.abs(slopes), "slope lies outside slope_range")
    size = 1 + np.abs(values) + np.abs(slopes * z)
    mismatch = np.abs(values + loss.conjugate(y, slopes) - slopes * z)
    expect(mismatch, size, "conjugate(y, slope) differs from slope·z − value")
    expect(-loss.conjugate(y, 0 * z) - values, size, "conjugate(y, 0) is not minus the lowest value")

    # Past the slopes that the loss really has, its conjugate is infinite and the formula proves nothing.
    for side, end in (-1.0, lower), (1.0, upper):
        near, far = (loss.slope(y, z + side * distance * (1 + np.abs(y))) for distance in (1e5, 1e6))
        levels_off = np.abs(far - near) <= 1e-3 * np.abs(far)
        beyond = np.where(levels_off, side * (end - far), 0.0)
        expect(
            beyond, 1e4 * (1e-3 + np.abs(far)), "slope_range must end where the slope levels off, as it does"
        )

    if loss.has_prox or not loss.smooth:
        nearest = loss.prox(y, z, _STEP)
        pull = (z - nearest) / _STEP
        mismatch = np.abs(loss.value(y, nearest) + loss.conjugate(y, pull) - pull * nearest)
        expect(
            np.maximum(mismatch, np.maximum(lower - pull, pull - upper)), size, "prox is not the minimiser"
        )
    elif type(loss).curvature is Loss.curvature:
        raise ValueError(f"{type(loss).__name__} must define curvature or, if it has a kink, prox.")
