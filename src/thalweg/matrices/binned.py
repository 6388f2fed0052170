"""Binned columns: a row falls in a few bins of each term, whose features are functions of its bins."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, bsr_array, csc_array, csr_array

from thalweg._runtime.arrays import Array
from thalweg._runtime.caching import cached_property
from thalweg._runtime.threads import each, spans
from thalweg.matrices.base import Matrix
from thalweg.matrices.dense import Dense

_RUN_ENTRIES = 2**19  # non-zeros that make a run of rows worth a thread
_MOST_RUNS = 8
_GROUPS = 8  # of terms, whose blocks of the Gram matrix are formed together


class BinFeatures(NamedTuple):
    """A term's block of B. It is block diagonal itself, with a block for each of the term's levels."""

    matrices: Array  # (levels, bins of a level, features of a level)
    kept: Array  # (levels, features of a level): which of those features exist
    graded: bool = False  # each level is one bin, and a row may have a share in many, as in a text's words

    @property
    def n_bins(self) -> int:
        return self.matrices.shape[0] * self.matrices.shape[1]

    @property
    def n_features(self) -> int:
        return int(np.count_nonzero(self.kept))

    def block(self) -> csc_array:
        """(bins, features)"""
        levels = np.arange(len(self.matrices) + 1)
        return bsr_array((self.matrices, levels[:-1], levels)).tocsc()[:, np.flatnonzero(self.kept)]

    def times(self, w: Array) -> Array:
        padded = np.zeros((*self.kept.shape, w.shape[1]))
        padded[self.kept] = w
        return (self.matrices @ padded).reshape(-1, w.shape[1])

    def transposed_times(self, sums: Array) -> Array:
        by_level = sums.reshape(*self.matrices.shape[:2], -1)
        return (self.matrices.swapaxes(1, 2) @ by_level)[self.kept]


def _slices(sizes: Iterable[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


class Binned(Matrix):
    """X = S B, where the sparse S holds each row's shares in the bins and B is block diagonal.

    A product costs the non-zeros of S, however many features there are. The shares in one term are not
    negative, and unless it is `graded` they sum to at most 1. It needs nothing compiled, so a first fit
    starts at once.
    """

    parallel, shiftable, collinear = True, False, True

    def __init__(self, shares: csr_array, terms: Sequence[BinFeatures]) -> None:
        self.shares, self.terms = shares, terms
        self.bins = _slices(term.n_bins for term in terms)
        self.features = _slices(term.n_features for term in terms)
        self.shape = shares.shape[0], self.features[-1].stop
        cuts = spans(self.shape[0], min(shares.nnz // _RUN_ENTRIES, _MOST_RUNS))
        self._runs = [(cut, _view(shares, cut)) for cut in cuts]

    def __reduce__(self) -> tuple[type, tuple[csr_array, Sequence[BinFeatures]]]:
        return Binned, (self.shares, self.terms)  # its views and its transpose would each be a copy

    def bin_values(self, w: Array) -> Array:
        """B w"""
        return np.concatenate(
            [term.times(w[own]) for term, own in zip(self.terms, self.features, strict=True)]
        )

    def _to_features(self, sums: Array, terms: Sequence[BinFeatures] | None = None) -> Array:
        """Bᵀ sums, for the bins of the first so many terms."""
        pairs = zip(terms or self.terms, self.bins, strict=False)
        return np.concatenate([term.transposed_times(sums[own]) for term, own in pairs])

    def _bin_sums(self, r: Array) -> Array:
        """Sᵀ r"""
        return np.sum(each(lambda run: run[1].T @ r[run[0]], self._runs), axis=0)

    def times(self, w: Array) -> Array:
        values = self.bin_values(w)
        return np.asfortranarray(np.concatenate(each(lambda run: run[1] @ values, self._runs)))

    def transposed_times(self, r: Array) -> Array:
        return self._to_features(self._bin_sums(r))

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """The second moments are those of the bins' own values, which bound the rows' from above.

        For a graded term that bound would be far too high, so its moments are exact.
        """
        sums = self._bin_sums(weights)
        squares = self._graded_squares.T @ weights if any(term.graded for term in self.terms) else sums
        squared = [term._replace(matrices=term.matrices**2) for term in self.terms]
        return self._to_features(sums), self._to_features(squares, squared)

    @cached_property
    def _graded_squares(self) -> csr_array:
        """S, with the shares in graded terms squared."""
        graded = np.repeat([term.graded for term in self.terms], [term.n_bins for term in self.terms])
        squares = _view(self.shares, slice(0, self.shape[0]))
        squares.data = np.where(graded[squares.indices], squares.data**2, squares.data)
        return squares

    def gram(self, weights: Array) -> Array:
        """Each block of SᵀWS is a histogram of the weights over two terms' bins (Li and Wood, 2020)."""
        if self._dense_gram_cost() < self._histogram_cost():
            return super().gram(weights)
        gram, by_bins = np.empty((self.shape[1] + 1,) * 2), self._by_bins

        def fill(group: slice) -> None:
            """The blocks of these terms with themselves and with all earlier terms."""
            start, stop = self.bins[group.start].start, self.bins[group.stop - 1].stop
            own = _view(by_bins, slice(start, stop))
            own.data = own.data * weights[own.indices]
            histograms = (own @ self.shares[:, :stop]).toarray()
            for term, bins, features in zip(
                self.terms[group], self.bins[group], self.features[group], strict=True
            ):
                half = term.transposed_times(histograms[bins.start - start : bins.stop - start])
                block = self._to_features(np.ascontiguousarray(half.T), self.terms[: group.stop])
                gram[: len(block), features], gram[features, : len(block)] = block, block.T

        each(fill, self._groups()[::-1])
        gram[-1, :-1] = gram[:-1, -1] = self.transposed_times(weights[:, None])[:, 0]
        gram[-1, -1] = weights.sum()
        return gram

    @cached_property
    def _by_bins(self) -> csr_array:
        return self.shares.T.tocsr()

    def _groups(self) -> list[slice]:
        """Runs of terms, each with about an equal share of the bins."""
        stops = np.array([bins.stop for bins in self.bins])
        ends = np.unique(stops.searchsorted(np.linspace(0, stops[-1], _GROUPS + 1)[1:]) + 1)
        return [slice(start, stop) for start, stop in pairwise([0, *ends.tolist()])]

    def rows(self, which: slice | Array) -> "Binned":
        whole = isinstance(which, slice) and which.indices(self.shape[0]) == (0, self.shape[0], 1)
        return self if whole else Binned(self.shares[which], self.terms)

    def columns(self, which: Array) -> Dense:
        return Dense((self.shares @ self._blocks[:, which]).toarray())

    @cached_property
    def _blocks(self) -> csc_array:
        """B"""
        return csc_array(block_diag([term.block() for term in self.terms]))

    def dense(self) -> Array:
        return self._to_features(self.shares.T.toarray(order="C")).T

    def product_cost(self, outputs: int = 1) -> float:
        in_terms = sum(0.3 * term.matrices.size + 6e3 for term in self.terms)
        return (self.shares.nnz + in_terms) * (1.0 if outputs == 1 else 1.0 + 0.6 * outputs)

    def finish_cost(self) -> float:
        return 3.0 * self.shares.shape[1] + sum(term.matrices.size for term in self.terms) / 20

    def _dense_gram_cost(self) -> float:
        return super().gram_cost() + self.shape[0] * self.finish_cost()

    def _histogram_cost(self) -> float:
        (n_samples, n_bins), entries = self.shares.shape, self.shares.nnz
        return 2.5 * entries**2 / n_samples + 30.0 * entries + (n_bins + self.shape[1]) * self.finish_cost()

    def gram_cost(self) -> float:
        return min(self._dense_gram_cost(), self._histogram_cost())

    @property
    def nbytes(self) -> int:
        return self.shares.data.nbytes + self.shares.indices.nbytes


def _view(matrix: csr_array, cut: slice) -> csr_array:
    """Some adjoining rows, without a copy."""
    starts = matrix.indptr[cut.start : cut.stop + 1]
    view = csr_array((cut.stop - cut.start, matrix.shape[1]))
    view.data, view.indices = (part[starts[0] : starts[-1]] for part in (matrix.data, matrix.indices))
    view.indptr = starts - starts[0]
    return view
