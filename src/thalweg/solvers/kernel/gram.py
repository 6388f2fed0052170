"""A Gram matrix as panels of its lower triangle, and products with it."""

import numpy as np

from thalweg._runtime.arrays import Array, matmul
from thalweg._runtime.threads import checkpoint, each, fold, spans
from thalweg.kernels.points import Points
from thalweg.linalg.panel_cholesky import PanelCholesky
from thalweg.matrices.base import FLOPS_PER_NANOSECOND

_PANEL = 256  # rows: products run at full speed, and a tile stays in cache
_FEW_PANELS = 6  # up to so many, they are half as high: the diagonal blocks are slow, and on one thread
_TILE = 512  # columns
_NANOSECONDS_PER_BYTE = 0.12  # reading from memory
_WORTH_HOLDING = 1.5  # computing an entry over reading it


def _cuts(size: int) -> list[slice]:
    return spans(size, max(-(-size // _PANEL), min(-(-2 * size // _PANEL), _FEW_PANELS)))


def triangle_bytes(size: int, itemsize: int = 8) -> float:
    return size * (size + min(size, _PANEL)) / 2 * itemsize


class PanelGram:
    """A Gram matrix that computes its panels anew each time, but for those that it is told to `hold`."""

    def __init__(self, points: Points) -> None:
        self.points, self.size, self.cuts = points, len(points), _cuts(len(points))
        self.itemsize = np.dtype(points.dtype).itemsize
        self.held: dict[int, Array] = {}
        self.end = 0  # of the rows that are held, once they have been computed

    def hold(self, budget: float, always: bool = False) -> None:
        """Unless `always`, only where reading is faster than computing."""
        fits = (cut.stop for cut in self.cuts if triangle_bytes(cut.stop, self.itemsize) <= budget)
        pays = self.points.cost > _WORTH_HOLDING * self.itemsize * _NANOSECONDS_PER_BYTE
        self.end = max(fits, default=0) if pays or always else 0
        self.held = {stop: panel for stop, panel in self.held.items() if stop <= self.end}

    def cost(self, outputs: int) -> float:
        """Nanoseconds on one core for a product."""
        share = (self.end / self.size) ** 2
        entry = share * self.itemsize * _NANOSECONDS_PER_BYTE + (1 - share) * self.points.cost
        return self.size**2 / 2 * (entry + self.itemsize * (outputs - 1) / (1.5 * FLOPS_PER_NANOSECOND))

    def error(self) -> Array:
        """As `Points.errors`, with the rounding of the sums in a product."""
        return self.points.errors() + _TILE * np.finfo(self.points.dtype).eps / 2

    def panel(self, cut: slice) -> Array:
        """These rows, as far as the diagonal block. Not to be written to."""
        if (panel := self.held.get(cut.stop)) is None:
            whole = cut.stop - cut.start == self.size
            own = self.points if whole else self.points.take(cut)
            panel = own.gram(own if whole else self.points.take(slice(0, cut.stop)))
            if cut.stop <= self.end:
                self.held[cut.stop] = panel
        return panel

    def factor(self, roots: Array, dtype: type) -> PanelCholesky:
        """The Cholesky factor of I + diag(roots) K diag(roots)."""
        roots = roots.astype(dtype)

        def scaled(cut: slice) -> Array:
            panel = np.multiply(self.panel(cut), roots[: cut.stop], dtype=dtype)
            panel *= roots[cut, None]
            panel[:, cut].flat[:: len(panel) + 1] += 1.0
            return panel

        return PanelCholesky(each(scaled, self.cuts[::-1])[::-1], self.cuts)

    def factor_cost(self, itemsize: int) -> float:
        """Nanoseconds on one core for `factor`."""
        return self.size**2 * itemsize * (0.3 + self.size / (24 * FLOPS_PER_NANOSECOND))

    def times(self, a: Array) -> Array:
        if not self.end:
            return self.points.times(self.points, a)
        size = np.abs(a).max() if self.itemsize < 8 else 1.0  # keeps float32 within its range
        a, total = (a / (size or 1.0)).astype(self.points.dtype, order="C"), np.zeros(a.shape)

        def product(cut: slice) -> Array:
            part = np.zeros((cut.stop, a.shape[1]))
            if cut.stop > self.end:
                own = self.points.take(cut)
            else:
                panel = self.panel(cut)
            for span in (*spans(cut.start, -(-cut.start // _TILE)), cut) if cut.start else (cut,):
                checkpoint()
                if cut.stop <= self.end:
                    tile = panel[:, span]
                else:
                    tile = own.tile(own if span is cut else self.points.take(span))
                part[cut] += matmul(tile, a[span])
                if span is not cut:
                    part[span] = matmul(tile.T, a[cut])
            return part

        def add(part: Array) -> None:
            total[: len(part)] += part

        fold(product, self.cuts[::-1], add)
        return total * size
