"""Lanczos's method, for the solutions and quadratic forms of A + shift · I at every shift at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import checkpoint

_EXHAUSTED = 1e-6  # of a product's length: what is left of it is rounding, if the product is in float32


class Spectra(NamedTuple):
    """For each of some vectors b: bᵀ f(A) b ≈ Σ masses · f(values), by Gauss's quadrature.

    For random signs in b, that estimates the trace of f(A) (Ubaru, Chen and Saad, 2017).
    """

    values: Array  # (vectors, steps)
    components: Array  # (vectors, steps): of b along the Ritz vectors
    ritz_vectors: Array  # (vectors, steps, size)

    @classmethod
    def of(cls, product: Callable[[Array], Array], vectors: Array, steps: int) -> "Spectra":
        """`product` applies a positive semi-definite A to columns, and may have its own A for each."""
        size, count = vectors.shape
        basis, images = np.zeros((2, count, min(steps, size), size))
        latest = vectors.T[:, :, None]
        for step in range(basis.shape[1]):
            checkpoint()
            before = np.linalg.norm(latest, axis=1)
            for _ in range(2):  # once is not enough where most of it cancels
                latest = latest - basis.swapaxes(1, 2) @ (basis @ latest)
            length = np.linalg.norm(latest, axis=1)
            basis[:, step] = latest[:, :, 0] / np.where(length > _EXHAUSTED * before, length, np.inf)
            images[:, step] = product(basis[:, step].T).T
            latest = images[:, step, :, None]
        values, rotations = np.linalg.eigh(basis @ images.swapaxes(1, 2))
        ritz_vectors = rotations.swapaxes(1, 2) @ basis
        return cls(np.maximum(values, 0.0), (ritz_vectors @ vectors.T[:, :, None])[:, :, 0], ritz_vectors)

    @property
    def masses(self) -> Array:
        return self.components**2

    def solve(self, shift: float) -> Array:
        """(A + shift · I)⁻¹ b for each b, as columns."""
        return np.einsum("vs,vsi->iv", self.components / (self.values + shift), self.ritz_vectors)
