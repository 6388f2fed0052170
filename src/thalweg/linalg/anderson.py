"""Anderson acceleration of a fixed-point iteration (Anderson, 1965), in its type-II form."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from thalweg._runtime.arrays import Array

Extra = TypeVar("Extra")

_MEMORY = 20  # earlier steps that are mixed
_RIDGE = 1e-12  # keeps the mixture finite where those steps are dependent


def mixture(images: Array, residuals: Array) -> Array:
    """The affine combination of the images whose residuals combine to the least norm. Both are rows."""
    changes = residuals[1:] - residuals[:-1]
    products = changes @ changes.T
    np.fill_diagonal(products, products.diagonal() * (1 + _RIDGE) + (products.diagonal() == 0))
    shares = np.linalg.solve(products, changes @ residuals[-1])
    return images[-1] - shares @ (images[1:] - images[:-1])


def fixed_point_steps(
    step: Callable[[Array], tuple[Array, Extra]], x: Array
) -> Iterator[tuple[Array, float, Extra]]:
    """Approach x = T(x) for a vector x and a non-expansive T, where `step(x)` is T(x) and anything else.

    It yields each x, the norm of T(x) − x, and the other result. That norm never rises: a mixture that would
    raise it gives way to a plain step.
    """
    steps: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY + 1)
    size = np.inf
    while True:
        image, extra = step(x)
        if len(steps) > 1 and not np.linalg.norm(image - x) <= size:
            x = steps[-1][0]
            steps.clear()
            image, extra = step(x)
        size = float(np.linalg.norm(image - x))
        yield x, size, extra
        steps.append((image, image - x))
        images, residuals = map(np.array, zip(*steps, strict=True))
        x = mixture(images, residuals) if len(steps) > 1 and np.isfinite(size) else image
