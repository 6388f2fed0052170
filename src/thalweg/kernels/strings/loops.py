"""The compiled loop that all string kernels share."""

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import compiled

TILE = 32  # the side of a square that is transposed in cache


@compiled
def mirror(gram: Array) -> None:
    """Copy the lower triangle to the upper."""
    for top in range(0, len(gram), TILE):
        for left in range(0, top + 1, TILE):
            for j in range(left, min(left + TILE, len(gram))):
                for i in range(max(top, j + 1), min(top + TILE, len(gram))):
                    gram[j, i] = gram[i, j]
