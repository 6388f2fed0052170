"""A matrix product whose sums may cancel without losing digits."""

import numpy as np

from thalweg._runtime.arrays import Array


def _leading_bits(matrix: Array, bits: int, axis: int) -> list[Array]:
    """Three matrices that add up to this one exactly.

    Along `axis`, the entries of each of the first two are whole multiples of one power of 2, of so many bits.
    """
    exponents = np.frexp(np.abs(matrix).max(axis=axis, keepdims=True))[1]
    first = np.ldexp(np.rint(np.ldexp(matrix, bits - exponents)), exponents - bits)
    rest = matrix - first
    second = np.ldexp(np.rint(np.ldexp(rest, 2 * bits - exponents)), exponents - 2 * bits)
    return [first, second, rest - second]


def accurate_product(A: Array, B: Array) -> Array:
    """A @ B as if computed in nearly twice the precision and then rounded, so that its sums may cancel.

    The factors are cut into slices with so few bits that BLAS multiplies the leading ones without rounding
    (Ozaki, Ogita, Oishi and Rump, 2012).
    """
    exponents = np.frexp(np.abs(B).max(axis=1))[1]
    A, B = np.ldexp(A, exponents), np.ldexp(B, -exponents[:, None])
    bits = (53 - len(B).bit_length()) // 2
    A1, A2, A3 = _leading_bits(A, bits, axis=1)
    B1, B2, B3 = _leading_bits(B, bits, axis=0)
    leading = A1 @ B1 + (A1 @ B2 + A2 @ B1)
    return leading + (A1 @ B3 + A2 @ (B2 + B3) + A3 @ B)
