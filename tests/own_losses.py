"""Losses as a user would write them."""

import numpy as np

import thalweg as tw


class Expectile(tw.losses.Loss):
    """r²/2, four times as heavy below the target."""

    def value(self, y, z):
        return 0.5 * (z - y) ** 2 * (1.0 + 3.0 * (z < y))

    def slope(self, y, z):
        return (z - y) * (1.0 + 3.0 * (z < y))

    def curvature(self, y, z):
        return 1.0 + 3.0 * (z < y)

    def conjugate(self, y, slope):
        return slope * y + 0.5 * slope**2 / (1.0 + 3.0 * (slope < 0))


class LeaningTube(tw.losses.Loss):
    """Free for r from −0.1 to 0.3; then a slope of −2 below and of 1 above."""

    smooth = False

    def value(self, y, z):
        return np.maximum(z - y - 0.3, 0.0) + 2.0 * np.maximum(y - z - 0.1, 0.0)

    def slope(self, y, z):
        return 1.0 * (z - y > 0.3) - 2.0 * (z - y < -0.1)

    def conjugate(self, y, slope):
        return slope * y + np.maximum(0.3 * slope, -0.1 * slope)

    def slope_range(self, y):
        return -2.0, 1.0

    def prox(self, y, z, step):
        inside = np.minimum(np.maximum(z, y - 0.1), y + 0.3)
        return np.minimum(np.maximum(inside, z - step), z + 2.0 * step)
