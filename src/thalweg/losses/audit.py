"""A check of a user's loss. The certificate rests on its formulas, so a slip must not pass for a proof."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses.base import Loss
from thalweg.losses.links import Link

_TOLERANCE = 1e-7  # of a value
_ROUNDING = 1e-13  # of the terms that may cancel in it
_RESIDUALS = np.array([-9.3, -2.71, -1.13, -0.37, -0.041, 0.053, 0.43, 1.19, 2.83, 8.9])
_STEP = 0.7  # for the prox


def audit(loss: Loss, targets: Array) -> None:
    """Test the formulas against each other, at scores around 0 and around some of the targets."""
    loss.check(targets)
    if loss.smooth and type(loss).curvature is Loss.curvature:
        raise ValueError(
            f"{type(loss).__name__} must define curvature or, if it has a kink, prox and smooth = False."
        )
    with np.errstate(all="ignore"):
        _check_link(loss, targets)
        probe = _Probe(loss, targets)
        probe.slopes_are_tangents()
        probe.range_holds_the_slopes()
        probe.conjugate_is_tight()
        probe.flags_hold()
        if loss.has_prox or not loss.smooth:
            probe.prox_is_the_minimiser()


def _check_link(loss: Loss, targets: Array) -> None:
    name, mean = type(loss).__name__, targets.mean(axis=0)
    if not isinstance(loss.link, Link):
        raise ValueError(f"{name}.link must be a Link, such as thalweg.losses.LOG_LINK; not {loss.link!r}.")
    if not np.isfinite(score := loss.constant_score(mean)).all():
        raise ValueError(f"{name}: its link has no score for the mean of y, {mean.min():g}.")
    if not np.allclose(loss.link.score(loss.link.mean(score)), score, _TOLERANCE, _TOLERANCE):
        raise ValueError(f"{name}: the functions `score` and `mean` of its link must undo each other.")


class _Probe:
    """Targets and scores at which to test a loss. Each method tests one property, and raises if it fails."""

    def __init__(self, loss: Loss, targets: Array) -> None:
        some = np.unique(np.quantile(targets.astype(np.float64), np.linspace(0, 1, 7), method="nearest"))
        residuals = np.concatenate([_RESIDUALS, 0.2 * np.ptp(some) * _RESIDUALS])
        scores = np.hstack([residuals + 0 * some[:, None], residuals + some[:, None]])
        self.loss, self.y, self.z = loss, some.repeat(scores.shape[1])[:, None], scores.reshape(-1, 1)
        self.values, self.slopes = loss.value(self.y, self.z), loss.slope(self.y, self.z)
        self.lower, self.upper = loss.slope_range(self.y)
        self.magnitude = 1 + np.abs(self.y) + np.abs(self.z)
        terms = (1 + np.abs(self.slopes)) * self.magnitude
        self.tolerance = _TOLERANCE * np.abs(self.values) + _ROUNDING * terms  # in a value

    def expect(self, excess: Array, allowed: Array, complaint: str) -> None:
        """Points at which the loss overflows are passed over."""
        usable = np.isfinite(self.tolerance) & np.isfinite(allowed)
        if (wrong := usable & ~(excess <= allowed)).any():
            y, z = self.y[wrong.argmax(), 0], self.z[wrong.argmax(), 0]
            raise ValueError(f"{type(self.loss).__name__}: {complaint} at y = {y:g}, z = {z:g}.")

    def slopes_are_tangents(self) -> None:
        for step in -1e-3, 1e-3, -1.0, 1.0:
            z = self.z + step * (1e-3 + np.minimum(np.abs(self.z), np.abs(self.z - self.y)))
            moved = self.loss.value(self.y, z)
            above = self.values + (z - self.z) * self.slopes - moved
            allowed = self.tolerance + _ROUNDING * np.abs(moved)
            self.expect(above, allowed, "slope is not the derivative of a convex value")

    def range_holds_the_slopes(self) -> None:
        """Past the slopes that the loss has, the conjugate is infinite and a formula proves nothing."""
        for side, end in (-1.0, self.lower), (1.0, self.upper):
            outside = side * (self.slopes - end)
            self.expect(outside, _TOLERANCE * np.abs(self.slopes), "slope lies outside slope_range")
            near, far = (
                self.loss.slope(self.y, side * distance * self.magnitude) for distance in (1e12, 1e13)
            )
            rise = np.abs(far - near)
            beyond = np.where(rise <= 1e-3 * np.abs(far), side * (end - far), 0.0)
            allowed = 10 * rise + _TOLERANCE * np.abs(far) + _ROUNDING
            self.expect(beyond, allowed, "slope_range must end where the slope levels off, as it does")

    def fenchel_young(self, z: Array, slopes: Array) -> Array:
        """The Fenchel-Young gap. It is never negative, and 0 where the slope is the loss's own."""
        return self.loss.value(self.y, z) + self.loss.conjugate(self.y, slopes) - slopes * z

    def conjugate_is_tight(self) -> None:
        for end in 0.0, self.lower, self.upper:
            slopes = np.where(np.isfinite(end), end, 0.0) + np.zeros_like(self.z)
            self.expect(
                -self.fenchel_young(self.z, slopes),
                self.tolerance + 100 * _ROUNDING * np.abs(slopes) * self.magnitude,
                "conjugate must be at least slope·z − value, and not NaN, for a slope of 0 and at the ends "
                "of slope_range; it is not",
            )
        mismatch = np.abs(self.fenchel_young(self.z, self.loss.project_slopes(self.y, self.slopes)))
        self.expect(mismatch, self.tolerance, "conjugate(y, slope) differs from slope·z − value")

    def flags_hold(self) -> None:
        """A subclass inherits its parent's flags and shortcuts, which its own formulas may no longer earn."""
        loss, y, z = self.loss, self.y, self.z
        values, slopes, curvature = loss.expand(y, z)
        mismatch = np.abs(values - self.values) + np.abs(slopes - self.slopes)
        self.expect(mismatch, self.tolerance, "expand differs from value and slope")
        if loss.of_residual:
            mismatch = np.abs(loss.value(0 * y, z - y) - self.values)
            self.expect(mismatch, self.tolerance, "of_residual is True, but value depends on more than z − y")
        if loss.quadratic:
            constant = np.ravel(curvature)[0]
            mismatch = np.abs(self.slopes - loss.slope(y, 0 * z) - constant * z)
            allowed = _TOLERANCE * constant * self.magnitude
            self.expect(mismatch, allowed, "quadratic is True, but the slope does not follow one curvature")

    def prox_is_the_minimiser(self) -> None:
        proximal = self.loss.prox(self.y, self.z, _STEP)
        raw_slopes = (self.z - proximal) / _STEP  # blurred by the rounding of z
        slopes = self.loss.project_slopes(self.y, raw_slopes)
        mismatch = np.abs(self.fenchel_young(proximal, slopes)) + np.abs(raw_slopes - slopes)
        allowed = self.tolerance + _ROUNDING * self.magnitude * np.abs(self.z - self.y)
        self.expect(mismatch, allowed, "prox is not the minimiser")
