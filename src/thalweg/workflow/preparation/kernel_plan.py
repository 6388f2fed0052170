"""From the name of a kernel to the kernel, and to the number of centres if the table is large."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from thalweg import kernels
from thalweg.kernels import Kernel
from thalweg.tables import Table
from thalweg.tables.encoder import Features
from thalweg.workflow.options import STRING_KERNELS, WINDOW_KERNELS

_WORDS_FOR_A_WINDOW = 25  # so many possible words that a match means something: 6 for DNA, 3 for proteins
_LONGEST_WORD = 8
_DECAY = 0.5
_SAMPLE = 200  # objects, enough to see the alphabet and the kernel's cost
_EXACT_NANOSECONDS = 6e10  # of one core, for the whole Gram matrix
_WINDOWS_NANOSECONDS = 100.0  # a value, among thousands of strings; a sample's cost is mostly their set-up
_FEWEST_CENTERS = 100


class KernelPlan(NamedTuple):
    kernel: Kernel
    centers: int | None
    cost: float  # nanoseconds for one value of the kernel


def plan_kernel(table: Table, name: str, objects: Features, exact_rows: int, centers: int) -> KernelPlan:
    """The named kernel, with `centers` Nyström centres if there are more than `exact_rows` rows.

    Both numbers are lowered for a kernel that is slow to compute.
    """
    rows = objects.shape[0]
    sample = objects[:: math.ceil(rows / _SAMPLE)]
    kernel = _string_kernel(name, sample) if name in STRING_KERNELS else getattr(kernels, name.title())()
    points = kernel.fitted(sample, np.ones(sample.shape[0])).points(sample)
    cost = _WINDOWS_NANOSECONDS if name in WINDOW_KERNELS else points.cost
    affordable = max(_FEWEST_CENTERS, int(_EXACT_NANOSECONDS / (cost * rows)))
    if name == "linear" or rows <= min(exact_rows, affordable):
        return KernelPlan(kernel, None, cost)
    centers = min(centers, affordable)
    table.note(
        f"{rows:,} rows are too many for an exact {name} kernel, so the model is restricted to "
        f"{centers:,} centres (Nyström's method)."
    )
    return KernelPlan(kernel, centers, cost)


def _string_kernel(name: str, sequences: np.ndarray) -> Kernel:
    k = _word_length(sequences)
    match name:
        case "spectrum":
            return kernels.Spectrum(k).normalized()
        case "mismatch":
            return kernels.Mismatch(k + (2 if k > 2 else 1), 1).normalized()
        case "gapped":
            gaps = math.ceil(2 * k / 3)
            return kernels.Gapped(k + gaps, gaps).normalized()
    return kernels.Subsequence(k, _DECAY).normalized()


def _word_length(sequences: np.ndarray) -> int:
    """The k for k-mers that seldom match by chance. Entropy discounts rare letters, such as N in DNA."""
    counts = np.array(list(Counter("".join(sequences)).values()))
    if len(counts) < 2:
        return 1
    shares = counts / counts.sum()
    length = np.median([len(sequence) for sequence in sequences if sequence])
    k = math.log(_WORDS_FOR_A_WINDOW * length) / -(shares @ np.log(shares))
    return max(1, round(min(k, length / 3, _LONGEST_WORD)))
