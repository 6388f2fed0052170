"""Kernels on vectors, strings and any objects."""

from thalweg.kernels.base import Function, Kernel, Multiple, Normalized, Power, Product, Sum
from thalweg.kernels.base import as_kernel as as_kernel
from thalweg.kernels.check import KernelCheck as KernelCheck
from thalweg.kernels.check import check_kernel as check_kernel
from thalweg.kernels.precomputed import Precomputed
from thalweg.kernels.strings.kernels import Gapped, Mismatch, Spectrum, Subsequence
from thalweg.kernels.vectors.kernels import Gaussian, Laplacian, Linear, Polynomial, Sigmoid

__all__ = [
    "Function",
    "Gapped",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Linear",
    "Mismatch",
    "Multiple",
    "Normalized",
    "Polynomial",
    "Power",
    "Precomputed",
    "Product",
    "Sigmoid",
    "Spectrum",
    "Subsequence",
    "Sum",
]
