"""Adam's update in one pass over the parameters."""

import inspect

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import compiled, inlined
from thalweg.solvers.networks import adam_formula

_adam = inlined(adam_formula.adam)


def _update(
    w: Array,
    mean: Array,
    first: Array,
    second: Array,
    gradient: Array,
    rest: Array,
    penalty: Array,
    sizes: Array,
    factors: Array,
) -> None:
    """`rest` is the other part of a gradient that threads have shared; it counts `factors[0]` times."""
    counts, rate, mean_share = np.float32(factors[0]), np.float32(factors[1]), np.float32(factors[2])
    for i in range(len(w)):
        total = gradient[i] + counts * rest[i] + penalty[i] * w[i]
        w[i], mean[i], first[i], second[i] = _adam(
            w[i], mean[i], first[i], second[i], total, rate * sizes[i], mean_share
        )


update = compiled(_update, key=inspect.getsource(adam_formula).encode())
