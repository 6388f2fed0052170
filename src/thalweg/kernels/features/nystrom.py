"""Nyström features: coordinates in the span of some centres, which turn a kernel model into a linear one.

With Bᵀ K(centres, centres) B = I, the function f = Σ a_j k(c_j, ·) for a = B w has the values
K(X, centres) B w and the norm ‖w‖ (Williams and Seeger, 2001).
"""

from collections.abc import Callable, Iterable

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.caching import cached_property
from thalweg._runtime.threads import each, spans
from thalweg.kernels.points import Points
from thalweg.linalg.pivoted_cholesky import pivot_block
from thalweg.matrices.base import FLOPS_PER_NANOSECOND, Matrix
from thalweg.matrices.strips import Held, Strips

_RANK_CUT = 1e-12  # of a centre's own squared norm; exact dependence leaves about 1e-14
TERM_ERROR = 4 * EPSILON  # of each term in K B w, in whichever order the products are taken
_PIVOT_SHARE = 0.1  # of the largest; smaller pivots wait for a later panel, or B would grow
_PANEL = 256  # columns; products with a triangle skip its zeros a panel at a time
_STRIP_NANOSECONDS = 5e7  # Ctrl-C and the time limit are seen between strips
_LEAST_ROWS = 256  # rows that outweigh reading the centres
_FLOAT32_ERROR = 1e-3  # of a row of features; iterations on such rows get to a relative gap near its square
_PROBES = 32  # rows on which that error is measured


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError("The kernel gave NaN or infinity on the centres. Rescale X, or change the kernel.")
    return values


def _by_rows(work: Callable[[slice], Array], n_samples: int) -> Array:
    return np.vstack(each(work, spans(n_samples, -(-n_samples // _PANEL))))


def _orthonormalise(centres: Points, squares: Array, cut: float) -> tuple[Array, Array]:
    """Pivoted Cholesky of the centres' cosines, a panel at a time: the pivots, and B for their unit vectors.

    Unlike one call of LAPACK it uses threads, heeds Ctrl-C, and needs no Gram matrix.
    """
    count, norms = len(centres), np.sqrt(squares)
    lower, upper = np.zeros((count, count)), np.zeros((count, count))
    residuals, kept = (squares > 0).astype(float), np.zeros(0, np.intp)

    def remainder(rows: Array, columns: Array) -> Array:
        cosines = _finite(centres.take(rows).gram(centres.take(columns))) / norms[columns] / norms[rows, None]
        return cosines - lower[rows, : len(kept)] @ lower[columns, : len(kept)].T

    def extend(new: Array, inverse: Array) -> None:
        old, panel = len(kept), slice(len(kept), len(kept) + len(new))
        mix, residuals[new] = -lower[new, :old].T @ inverse, 0.0
        upper[:old, panel] = _by_rows(lambda span: upper[span, span.start : old] @ mix[span.start :], old)
        upper[panel, panel] = inverse
        if len(rest := np.flatnonzero(residuals > cut)):
            lower[rest, panel] = part = _by_rows(lambda span: remainder(rest[span], new) @ inverse, len(rest))
            residuals[rest] -= np.square(part).sum(axis=1)

    while len(rest := np.flatnonzero(residuals > cut)):
        best = rest[np.argsort(-residuals[rest], kind="stable")[:_PANEL]]
        least = max(cut, _PIVOT_SHARE * residuals[best[0]])
        order, inverse = pivot_block(remainder(best, best), least)
        if len(order):
            new = best[order]
            extend(new, inverse.T)
            kept = np.concatenate([kept, new])
        else:  # rounding had made them seem independent
            residuals[best] = 0.0
    return kept, upper


def _triangle_times(panels: Iterable[Array], w: Array) -> Array:
    total = np.zeros(w.shape)
    for panel in panels:
        stop, n_features = panel.shape
        total[:stop] += panel @ w[stop - n_features : stop]
    return total


class NystromBasis:
    """The centres that are `kept`, because the others add nothing to their span, and the triangle B.

    Under an indefinite kernel they are a subset on which it is definite.
    """

    def __init__(self, centres: Points) -> None:
        squares = np.maximum(_finite(centres.diagonal()), 0.0)
        # A typical error only chooses the centres to keep. What bounds rounding is each one's own.
        errors = np.maximum(centres.errors(), EPSILON)
        kept, upper = _orthonormalise(centres, squares, max(_RANK_CUT, 4 * float(np.median(errors))))
        upper[: len(kept), : len(kept)] /= np.sqrt(squares[kept, None])
        self.kept = kept if len(kept) else np.zeros(1, np.intp)  # if none, one feature that is always 0
        self.centres = centres.take(self.kept)
        self.lengths, self.errors = np.sqrt(squares[self.kept]), errors[self.kept]
        rank = len(self.kept)
        self.panels = [upper[: cut.stop, cut].copy() for cut in spans(rank, -(-rank // _PANEL))]

    @cached_property
    def float32_panels(self) -> list[Array]:
        return [panel.astype(np.float32) for panel in self.panels]

    def expand(self, w: Array) -> Array:
        """B w: the coefficients of the kept centres."""
        return _triangle_times(self.panels, w)

    def rounding(self, w: Array) -> tuple[Array, float]:
        """Bounds on how far the expansion B w is from the model w on the features.

        The first is for each output's score at x, per unit of √k(x, x). The second is for ‖f‖². Both grow
        with the size of the expansion's terms, however much those cancel. The sums count at their worst.
        The kernel's values are common to both models, but each centre's own error in them is added too.
        """
        sizes = self.lengths[:, None] * np.abs(self.expand(w))
        in_sums = TERM_ERROR * self.lengths @ _triangle_times(map(np.abs, self.panels), np.abs(w))
        in_values = np.linalg.norm(self.errors[:, None] * sizes, axis=0)
        norm_error = in_sums @ sizes.sum(axis=0) + in_values @ np.linalg.norm(sizes, axis=0)
        return in_sums + in_values, float(norm_error)

    def features(self, values: Array) -> Array:
        """`values` B, in their precision."""
        panels = self.float32_panels if values.dtype == np.float32 else self.panels
        return np.hstack(each(lambda panel: values[:, : len(panel)] @ panel, panels))


class Nystrom(Strips):
    """K(points, centres) B. The kernel is evaluated anew in each product, except for the rows in `values`."""

    def __init__(
        self,
        points: Points,
        basis: NystromBasis,
        make_float32: Callable[[], Matrix] | None = None,  # what `float32` gives
        centres: Points | None = None,
    ) -> None:
        self.points, self.basis, self.make_float32 = points, basis, make_float32
        self.centres = basis.centres if centres is None else centres
        self.shape, self.precision = (len(points), len(basis.kept)), points.dtype
        self.values = np.empty((0, self.shape[1]), self.precision)

    def strip(self, cut: slice) -> Array:
        return self.values[cut] if cut.stop <= len(self.values) else self.points.take(cut).tile(self.centres)

    def strip_height(self) -> int:
        if len(self.values) == self.shape[0]:
            return super().strip_height()
        timely = int(_STRIP_NANOSECONDS / (self.points.cost * self.shape[1]))
        return max(1, min(max(super().strip_height(), _LEAST_ROWS), timely))

    def mix(self, w: Array) -> Array:
        return self.basis.expand(w)

    def finish(self, strip: Array) -> Array:
        return self.basis.features(strip)

    def finish_cost(self) -> float:
        return self.shape[1] ** 2 * self.values.itemsize / (8 * FLOPS_PER_NANOSECOND)

    def rows(self, which: slice | Array) -> "Nystrom":
        rows = Nystrom(self.points.take(which), self.basis, centres=self.centres)
        if isinstance(which, slice) or len(self.values) == self.shape[0]:
            rows.values = self.values[which]
        return rows

    def row_selector(self) -> Callable[[Array], Matrix]:
        in_float32 = self.float32()

        def select(which: Array) -> Matrix:
            rows = self.rows(which)
            rows.make_float32 = lambda: in_float32.rows(which)
            return rows

        return select

    def product_cost(self, outputs: int = 1) -> float:
        n_samples, n_features = self.shape
        reading = (
            n_samples * n_features * self.values.itemsize * (0.05 if outputs == 1 else 0.12 + 0.006 * outputs)
        )
        return reading + (n_samples - len(self.values)) * n_features * self.points.cost

    def gram_cost(self) -> float:
        return super().gram_cost() + self.product_cost() + self.shape[0] * self.finish_cost()

    def float32(self) -> Matrix:
        return self.make_float32() if self.make_float32 else self

    def float32_within(self, memory: float, finished: bool) -> Strips:
        """The fastest matrix of about float32 accuracy that fits in so many bytes.

        `finished` features pay where rows are sampled many times.
        """
        n_samples, n_features = self.shape
        in_float32 = Nystrom(self.points.float32(), self.basis, centres=self.basis.centres.float32())
        probes = np.linspace(0, n_samples - 1, _PROBES).astype(int)
        exact = self.rows(probes).dense()
        # B magnifies the kernel's rounding, the more so the closer the centres are to each other.
        accurate = np.linalg.norm(in_float32.rows(probes).dense() - exact) <= _FLOAT32_ERROR * np.linalg.norm(
            exact
        )
        fastest = in_float32 if accurate else Nystrom(self.points, self.basis)
        if (finished or fastest.precision != np.float32) and 4 * n_samples * n_features <= memory:
            return Held(fastest.dense_float32())
        held = int(min(n_samples, memory / (fastest.values.itemsize * n_features)))
        if held:
            fastest.values = fastest.points.take(slice(0, held)).gram(fastest.centres)
        return fastest
