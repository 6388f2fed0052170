"""Adam's update of one weight, which NumPy and the compiled loop share."""

import numpy as np

from thalweg._runtime.arrays import Array

FIRST_SHARE, SECOND_SHARE = np.float32(0.1), np.float32(0.01)  # of the newest gradient, in each moment
_SMALLEST = np.float32(1e-8)  # a gradient below this is noise, as the loss starts near 1
_NORMAL = np.float32(1e-15)  # keeps an idle weight's moments from subnormal numbers, which are slow


def adam(
    w: Array,
    mean: Array,
    first: Array,
    second: Array,
    gradient: Array,
    rate: Array,
    mean_share: float | np.float32,
) -> tuple[Array, Array, Array, Array]:
    """The next weights, running mean and moments. It runs on arrays and, compiled, on scalars."""
    gradient = gradient + _NORMAL
    first = first + FIRST_SHARE * (gradient - first)
    second = second + SECOND_SHARE * (gradient * gradient - second)
    w = w - rate * first / (np.sqrt(second) + _SMALLEST)
    return w, mean + mean_share * (w - mean), first, second
