"""A minimiser's iterates, over the function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from thalweg._runtime.arrays import Array
from thalweg.plot.canvas import axes, beside, legend, mesh, padded
from thalweg.regularizers.constraints import Constraint

_SIDE = 120  # of the grid; each point is one call of the user's function
_SHARES = np.linspace(0, 1, 16)[1:-1] ** 2  # of the view that lie below each contour: closer near the bottom
_DIRECTIONS = 720
_FAR = 1e3  # times the size of the picture
_MOST_STRETCH = 5.0  # a view that is longer than this, for its width, gives up equal scales
_ASPECT = np.array([4.0, 3.0])  # of Matplotlib's default figure
_FEW_STEPS = 200  # up to here, each gets a dot


def _outline(constraint: Constraint, points: Array) -> tuple[Array, bool]:
    """The set's edge, as the projection of a wide circle around it; and whether the set is bounded."""
    n_variables = points.shape[1]
    constraint.check(n_variables)
    limits = np.append(*constraint.bounds())
    sizes = [*np.abs(limits[np.isfinite(limits)]), constraint.budget.radius if constraint.budget else 1.0]
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    circle = _FAR * max(np.abs(points).max(), *sizes) * np.c_[np.cos(angles), np.sin(angles)][:, :n_variables]
    edge = np.array([constraint.prox(v, np.ones(n_variables), 0.0) for v in circle])
    return edge, constraint.budget is not None or bool(np.isfinite(limits).all())


def _running_mean(points: Array, steps: Array) -> Array:
    """The mean of the iterates so far. If only some were kept, each stands for the steps since the last."""
    counts = np.diff(steps, prepend=steps[0] - 1)[:, None]
    return np.cumsum(counts * points, axis=0) / np.cumsum(counts, axis=0)


def _contours(ax: Axes, evaluate: Callable[[Array], Array], low: Array, high: Array) -> None:
    if (high - low).max() <= _MOST_STRETCH * (high - low).min():
        half = _ASPECT * ((high - low) / _ASPECT).max() / 2
        low, high = (low + high) / 2 - half, (low + high) / 2 + half
        ax.set_aspect("equal")
    grid = mesh(low, high, _SIDE)
    values = np.ma.masked_invalid(evaluate(grid.reshape(-1, 2)).reshape(_SIDE, _SIDE))
    if values.count() and values.min() < values.max():
        levels = np.unique(np.quantile(values.compressed(), _SHARES))
        ax.contour(
            *grid.T.swapaxes(1, 2), values, levels, colors="0.7", linewidths=0.7, linestyles="-", zorder=1
        )
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="x₁", ylabel="x₂")


def iterates(
    result: Any,
    f: Callable[[Array], Any],
    *,
    constraint: Constraint | None = None,
    mean: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The iterates and their running mean: over the contours of `f` for two variables, on its graph for one.

    Parameters
    ----------
    result : what `minimize` or `maximize` returned, or an array with a row for each iterate
    f : the function
    constraint : Constraint, optional
        A set to shade.
    mean : bool
        Whether to draw the running mean.
    """
    history = np.asarray(getattr(result, "history", result), dtype=np.float64)
    if not history.ndim or not history.size or history[0].size > 2:
        raise ValueError(
            f"Iterates of one or two variables can be drawn, but these have shape {history.shape}."
        )
    if not np.isfinite(history).all():
        raise ValueError("Some iterates are not finite.")

    def evaluate(points: Array) -> Array:
        with np.errstate(all="ignore"):  # the view may reach beyond the function's domain
            return np.array([f(point.reshape(history.shape[1:]).copy()) for point in points], float).ravel()

    points = history.reshape(len(history), -1)
    means = _running_mean(points, np.asarray(getattr(result, "steps", np.arange(len(points)))))
    edge, bounded = (points, False) if constraint is None else _outline(constraint, points)
    low, high = padded(np.vstack([points, edge]) if bounded else points)
    ax, entries = axes(ax), list[tuple[Artist, Any]]()
    shade: dict[str, Any] = {"facecolor": ("C2", 0.12), "edgecolor": "C2", "zorder": 0.5, "gid": "constraint"}
    region: Artist | None = None
    if points.shape[1] == 2:
        _contours(ax, evaluate, low, high)
        if constraint is not None:
            region = ax.add_artist(Polygon(edge, **shade))
    else:
        line = np.linspace(low, high, 5 * _SIDE)
        ax.plot(line, evaluate(line), color="0.6", lw=1, gid="graph")
        ax.set(xlim=(low[0], high[0]), xlabel="x", ylabel="f(x)")
        if constraint is not None:
            region = ax.axvspan(edge.min(), edge.max(), **shade)
        points, means = (np.c_[x, evaluate(x)] for x in (points, means))

    def draw(label: str, where: Array, style: str, **options: Any) -> None:
        entries.append((ax.plot(*where.T, style, gid=label, **options)[0], label))

    draw("iterates", points, ".-" if len(points) <= _FEW_STEPS else "-", color="C0", lw=0.9, markersize=5)
    if mean:
        draw("running mean", means, "-" if history[0].size == 2 else ".", color="C1", lw=2)
    draw("start", points[:1], "o", color="black", markerfacecolor="white")
    draw("last", points[-1:], "*", color="black", markersize=10)
    legend(ax, entries + ([] if region is None else [(region, constraint)]), **beside(ax))
    return ax
