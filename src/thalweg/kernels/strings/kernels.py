"""Kernels on strings. Each is the inner product of plain counts, one for every pattern u."""

from abc import abstractmethod
from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.kernels.base import Domain, Kernel, is_number, named
from thalweg.kernels.points import Points
from thalweg.kernels.strings.points import as_strings
from thalweg.kernels.strings.subsequences.points import SubsequencePoints
from thalweg.kernels.strings.windows import profiles
from thalweg.kernels.strings.windows.points import WindowPoints

_LONGEST_WORD = 1000  # every window is read in full
_LONGEST_PATTERN = 100  # matches are counted in seven bits
_MOST_MISMATCHES = 10  # the table for foreign characters grows with the fourth power
_MOST_FEATURES = 2**53  # of one window: float64 holds no larger count exactly
_LEAST_WEIGHT = 1e-100  # of two adjacent occurrences; its square must not underflow either


class _StringKernel(Kernel):
    domain: Domain = "strings"
    definite = True

    def _whole(self, name: str, least: int, most: int) -> int:
        value = getattr(self, name)
        if not (is_number(value) and value == int(value) and least <= value <= most):
            raise ValueError(
                f"{type(self).__name__} needs a whole number from {least} to {most} as {name}, not {value!r}."
            )
        return int(value)

    @abstractmethod
    def _definition(self) -> Any:
        """Check the parameters, and return them as the points need them."""

    def fitted(self, objects: Any, weights: Array) -> Kernel:
        self._definition()
        return self

    def points(self, objects: Any) -> Points:
        profile = self._definition()
        if profile.values[0] > _MOST_FEATURES:
            raise ValueError(
                f"{type(self).__name__} would match each window with {profile.values[0]:.1e} patterns, and "
                "the limit is 2**53. Choose shorter patterns, or fewer gaps or mismatches."
            )
        return WindowPoints(as_strings(objects), profile).checked()


@named
class Spectrum(_StringKernel):
    """Counts how often each word of length `k` occurs (Leslie, Eskin and Noble, 2002).

    >>> Spectrum(2)(["banana"], ["ananas", "nab", ""])
    array([[8., 2., 0.]])
    """

    def __init__(self, k: int = 3) -> None:
        self.k = k

    def _definition(self) -> profiles.HammingProfile:
        return profiles.gapped(self._whole("k", 1, _LONGEST_WORD), 0)


@named
class Gapped(_StringKernel):
    """Counts the windows that match each pattern of `length` places, of which exactly `gaps` are wildcards.

    These are the gapped k-mers of Ghandi, Lee, Mohammad-Noori and Beer (2014).

    >>> Gapped(3, 1)(["cat"], ["cat", "cut", "dog"])
    array([[3., 1., 0.]])
    """

    def __init__(self, length: int = 6, gaps: int = 2) -> None:
        self.length, self.gaps = length, gaps

    def _definition(self) -> profiles.HammingProfile:
        length = self._whole("length", 1, _LONGEST_PATTERN)
        return profiles.gapped(length, self._whole("gaps", 0, length))


@named
class Mismatch(_StringKernel):
    """Counts the windows that differ in at most `m` places from each word of length `k` over `alphabet`.

    The alphabet is a string or a list of characters. By default it is that of the training strings,
    or of both arguments in a direct call. A character outside it differs from every letter.
    The kernel is that of Leslie, Eskin, Cohen, Weston and Noble (2004).

    >>> Mismatch(3, 1, "ACGT")(["ACG"], ["ACG", "ACT", "ANG", "TTT"])
    array([[10.,  4.,  4.,  0.]])
    """

    def __init__(self, k: int = 5, m: int = 1, alphabet: Any = None) -> None:
        self.k, self.m, self.alphabet = k, m, alphabet

    def _definition(self) -> profiles.HammingProfile:
        k = self._whole("k", 1, _LONGEST_PATTERN)
        return profiles.mismatch(k, self._whole("m", 0, min(k, _MOST_MISMATCHES)), self._letters())

    def _letters(self) -> str:
        letters: list[Any] = list(self.alphabet) if np.iterable(self.alphabet) else [None]
        if not all(isinstance(letter, str) and len(letter) == 1 for letter in letters):
            raise ValueError(
                f"The alphabet must be a string or a list of single characters, not {self.alphabet!r:.60}."
            )
        return "".join(sorted(set(letters)))

    def fitted(self, objects: Any, weights: Array) -> "Mismatch":
        if self.alphabet is None:
            letters = "".join(sorted(set().union(*as_strings(objects)[np.asarray(weights) > 0])))
        else:
            letters = self._letters()
        kernel = Mismatch(self.k, self.m, letters)
        kernel._definition()
        return kernel

    def __call__(self, A: Any, B: Any = None) -> Array:
        strings = np.concatenate([as_strings(A), as_strings([] if B is None else B)])
        return Kernel.__call__(self.fitted(strings, np.ones(len(strings))), A, B)


@named
class Subsequence(_StringKernel):
    """Adds up `decay ** span` over the occurrences of each word of length `k` as a subsequence.

    The kernel is that of Lodhi, Saunders, Shawe-Taylor, Cristianini and Watkins (2002).

    >>> Subsequence(2, 0.5)(["cat"], ["car", "ct"])
    array([[0.0625 , 0.03125]])
    """

    def __init__(self, k: int = 3, decay: float = 0.5) -> None:
        self.k, self.decay = k, decay

    def _definition(self) -> tuple[int, float]:
        k, decay = self._whole("k", 1, _LONGEST_PATTERN), self.decay
        least = _LEAST_WEIGHT ** (0.5 / k)
        if not (is_number(decay) and least <= decay <= 1):
            raise ValueError(f"Subsequence with k={k} needs a decay from {least:.3g} to 1, not {decay!r}.")
        return k, float(decay)

    def points(self, objects: Any) -> Points:
        return SubsequencePoints(as_strings(objects), self._definition()).checked()
