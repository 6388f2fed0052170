"""A smooth stand-in for a loss with a kink."""

from thalweg._runtime.arrays import Array
from thalweg.losses.base import Loss

_NUDGE = 1e-5  # of the step: far above rounding, far below the width of the smoothed zone


class Envelope(Loss):
    """Moreau's envelope, min over u of loss(u) + (u − z)²/(2 step)."""

    has_flat_zones = True

    def __init__(self, loss: Loss, step: float) -> None:
        self.loss = loss
        self.step = step

    def expand(self, y: Array, z: Array) -> tuple[Array, Array, Array]:
        loss, step = self.loss, self.step
        nearest = loss.prox(y, z, step)
        slope = loss.confine(y, (z - nearest) * (1.0 / step))  # or rounding would put it just outside
        value = loss.value(y, nearest) + (0.5 * step) * slope * slope
        curvature = 0.0
        if type(loss).curvature is not Loss.curvature:
            curvature = loss.curvature(y, nearest)
            curvature = curvature / (1.0 + step * curvature)
        if not loss.smooth:
            at_kink = loss.prox(y, z + _NUDGE * step, step) == nearest  # only a kink holds the prox still
            curvature = curvature + at_kink * (1.0 / step - curvature)
        return value, slope, curvature
