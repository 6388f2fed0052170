"""The terms of an additive model: curves, levels and pairs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.ticker import NullLocator

from thalweg._runtime.arrays import Array
from thalweg._runtime.text import shortened
from thalweg.additive.terms import Term
from thalweg.plot.canvas import LONGEST, axes, beside, last_step, legend, write
from thalweg.plot.ticks import date_ticks, mark, number_ticks
from thalweg.readings.gauge import Gauge, moving_outputs
from thalweg.readings.terms import HeatMap, Scale, TermView
from thalweg.readings.wording import percent
from thalweg.tables import TableModel
from thalweg.tables.messages import listing

_MOST_CLASSES, _MOST_LEVELS = 6, 30
_FEW_KNOTS = 8  # up to here, each gets a dot
_POINTS = 60  # at least, along a curve, since a gauge may bend the straight line between two knots
_SLOT = 0.26  # of the line's length, for each value that is shown apart
_BINS, _HISTOGRAM = 40, 0.14  # of the rows behind a curve, and the share of the picture's height for them
_GUIDE: dict[str, Any] = {"color": "0.4", "linewidth": 0.9, "linestyle": "--"}
_DIVERGING = LinearSegmentedColormap.from_list("effect", ["#d9730d", "#f7f7f5", "#1f6fb2"])
_READINGS = {"amount": "change in {}", "ratio": "change in {}", "odds": "odds of {}", "chance": "chance"}


def term(model: Any, name: str | tuple[str, str], *, label: Any = None, ax: Axes | None = None) -> Axes:
    """One term of an additive model: a curve or levels with 95% intervals, or a pair as a heat map.

    A text shows its strongest words.

    Parameters
    ----------
    model : a fitted additive estimator, a Pipeline that ends in one, or a model from `fit_table`
    name : a term's name; or for a pair, its two variables' names in any order
    label : a class, optional
        The one to draw. By default those that the term moves most, and for a pair the first of them.
    """
    estimator = model.estimator if isinstance(model, TableModel) else last_step(model)
    if not (found := _named(estimator, name)).axes:
        raise ValueError(f"The term {name!r} depends on many columns at once, and cannot be drawn.")
    view = TermView.of(found, estimator)
    classes = getattr(model, "classes_", None)
    gauge = Gauge.of(model) if isinstance(model, TableModel) else Gauge.bare(classes)
    outputs = _outputs(view, gauge, classes, label)
    subject = getattr(model, "target", None) or "the target" if classes is None else classes[outputs[0]]
    title = _READINGS.get(gauge.kind, "change in score").format(subject)
    ax = axes(ax)
    if len(view.scales) > 1:
        several = classes is not None and gauge.kind != "odds"
        _draw_pair(
            ax, HeatMap.of(view, gauge, outputs[0]), gauge, f"{title} of {subject}" if several else title
        )
        return ax
    is_curve, outputs = view.scales[0].kind in ("numbers", "dates"), sorted(outputs)
    lines = (draw_curve if is_curve else _draw_levels)(ax, view, gauge, outputs)
    for axis, text in zip((ax.xaxis, ax.yaxis), (view.name, title)[:: 1 if is_curve else -1], strict=True):
        write(axis.label, text)
    if classes is not None and gauge.kind != "odds":
        legend(ax, list(zip(lines, classes[outputs], strict=True)), **beside(ax))
    return ax


def _named(estimator: Any, name: str | tuple[str, str]) -> Term:
    if not hasattr(estimator, "terms_"):
        raise ValueError(f"This {type(estimator).__name__} has no terms_: it is not fitted, or not additive.")
    parts = list(map(str, name if isinstance(name, tuple | list) else [name]))
    names = " × ".join(parts), " × ".join(reversed(parts))
    for found in estimator.terms_:
        if found.name in names:
            return found
    known = listing([found.name for found in estimator.terms_], most=20) or "none"
    raise ValueError(f"The model has no term {name!r}; a column without an effect gets none. It has {known}.")


def _outputs(view: TermView, gauge: Gauge, classes: Array | None, label: Any) -> list[int]:
    if label is None:
        readings = gauge.read(view.changes).reshape(view.shares.size, -1)
        return moving_outputs(readings, view.shares.ravel())[:_MOST_CLASSES]
    known = [] if classes is None else classes.tolist()
    if label not in known:
        raise ValueError(f"label is {label!r}, but the model's classes are {known}.")
    return [known.index(label)]


def draw_curve(ax: Axes, view: TermView, gauge: Gauge, outputs: Sequence[int]) -> list[Artist]:
    """A line in its band for each output, over a histogram of the rows. It writes no text of the user's."""
    assert view.errors is not None
    (scale,) = view.scales
    line, apart = scale.line, scale.apart
    x = _lay_out(ax, scale, view.shares)
    per_knot = 1 + _POINTS // len(line)
    steps = np.linspace(line[0], line[-1], per_knot * (len(line) - 1) + 1)
    across = _restored(scale, _between(x, steps))
    changes, errors = _between(view.changes, steps), _between(view.errors, steps)
    dots: dict[str, Any] = {"marker": "o" if len(line) <= _FEW_KNOTS else "", "markevery": per_knot, "ms": 4}
    lines: list[Artist] = []
    for output in outputs:
        (curve,) = ax.plot(across, gauge.read(changes)[:, output], gid="curve", **dots)
        color, band = curve.get_color(), gauge.interval(changes, errors, output)
        ax.fill_between(across, band[0], band[1], color=color, alpha=0.18, linewidth=0, gid="band")
        places = _restored(scale, x[apart])
        ax.plot(places, gauge.read(view.changes[apart])[:, output], "o", color=color, ms=5, gid="apart")
        lower, upper = gauge.interval(view.changes[apart], view.errors[apart], output)
        ax.vlines(places, lower, upper, colors=color)
        lines.append(curve)
    if gauge.kind != "chance":
        ax.axhline(0, **_GUIDE)
    ax.autoscale_view(scalex=False)
    low, high = ax.get_ylim()
    mark(ax.yaxis, gauge.kind)
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])  # none beside the histogram
    ax.set_ylim(low - (high - low) * _HISTOGRAM / (1 - _HISTOGRAM), high)
    _draw_rows(ax, scale, x[line], view.shares[line])
    return lines


def _between(table: Array, steps: Array) -> Array:
    """A table at positions between its entries."""
    return np.apply_along_axis(lambda column: np.interp(steps, np.arange(len(table)), column), 0, table)


def _restored(scale: Scale, x: Array) -> Array:
    return np.exp(x) if scale.log else x


def _lay_out(ax: Axes, scale: Scale, shares: Array) -> Array:
    """Set up the horizontal axis, and give each entry's place on it; under a logarithm, that of its place.

    The entries that are apart get evenly spaced slots beside the line.
    """
    line, most = scale.line, 4 if scale.apart or scale.kind == "dates" else 6
    if scale.kind == "dates":
        x, (ticks, labels) = dates.date2num(scale.values), date_ticks(scale.values[line], most)
    else:
        x = np.log(scale.values) if scale.log else scale.values.copy()
        ticks, labels = number_ticks(scale.values[line], scale.log, most)
    slot, apart = _SLOT * (x[line[-1]] - x[line[0]]), np.array(scale.apart, dtype=int)
    nearest = np.clip(apart, line[0], line[-1])
    x[apart] = x[nearest] + slot * (apart - nearest)
    ax.set_xscale("log" if scale.log else "linear")
    for edge in _restored(scale, np.unique(x[nearest] + slot / 3 * np.sign(apart - nearest))):
        ax.axvline(edge, color="0.6", linewidth=0.8, linestyle=":")
    labels += [f"{scale.labels[entry]}\n{percent(shares[entry])}" for entry in scale.apart]
    ax.set_xticks([*ticks, *_restored(scale, x[apart])], labels)
    ax.xaxis.set_minor_locator(NullLocator())
    room = slot * np.array([0.5 if end in scale.apart else 0.15 for end in (0, len(x) - 1)])
    ax.set_xlim(*_restored(scale, x[[0, -1]] + room * [-1, 1]))
    return x


def _draw_rows(ax: Axes, scale: Scale, x: Array, shares: Array) -> None:
    """A histogram along the bottom. Where knots are many, each one's share reaches halfway to the next."""
    edges = np.linspace(x[0], x[-1], _BINS + 1)
    if len(x) <= _FEW_KNOTS:
        heights = np.histogram(x, edges, weights=shares)[0]
    else:
        halfway = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]])
        heights = np.diff(np.interp(edges, halfway, np.append(0, np.cumsum(shares))))
    style: dict[str, Any] = {"color": "0.78", "linewidth": 0, "transform": ax.get_xaxis_transform()}
    heights = np.sqrt(np.append(heights, heights[-1]) / heights.max()) * _HISTOGRAM  # so that few rows show
    ax.fill_between(_restored(scale, edges), heights, step="post", gid="rows", **style)


def _draw_levels(ax: Axes, view: TermView, gauge: Gauge, outputs: Sequence[int]) -> list[Artist]:
    """A dot on its interval for each output, at the commonest levels: by their effect, unless ordered."""
    (scale,) = view.scales
    kept, readings = scale.thinned(view.shares, _MOST_LEVELS), gauge.read(view.changes)
    if scale.kind == "levels":
        kept = kept[np.argsort(-readings[kept, outputs[0]], kind="stable")]
    lines: list[Artist] = []
    for place, output in enumerate(outputs):
        heights = np.arange(len(kept)) + 0.7 * ((place + 0.5) / len(outputs) - 0.5)
        (dots,) = ax.plot(readings[kept, output], heights, "o", ms=5, gid="levels")
        if view.errors is not None:
            interval = gauge.interval(view.changes[kept], view.errors[kept], output)
            ax.hlines(heights, interval[0], interval[1], colors=dots.get_color(), gid="intervals")
        lines.append(dots)
    if gauge.kind != "chance":
        ax.axvline(0, **_GUIDE)
    ax.set_ylim(len(kept) - 0.5, -0.5)
    mark(ax.xaxis, gauge.kind)
    _name_ticks(
        ax.yaxis,
        [f"{shortened(scale.labels[entry], LONGEST)} ({percent(view.shares[entry])})" for entry in kept],
    )
    return lines


def shades(heat: HeatMap) -> ScalarMappable:
    """The colours of a heat map's readings: pale where the pair adds nothing."""
    reach = np.nanmax(np.abs(heat.readings - heat.neutral))
    return ScalarMappable(CenteredNorm(heat.neutral, reach or 1.0), _DIVERGING)


def _draw_pair(ax: Axes, heat: HeatMap, gauge: Gauge, title: str) -> None:
    colors, (rows, columns) = shades(heat), heat.readings.shape
    limits = -0.5, columns - 0.5
    ax.fill_between(limits, -0.5, rows - 0.5, facecolor="none", edgecolor="0.7", hatch="////", linewidth=0)
    cells = ax.pcolormesh(range(columns), range(rows), heat.readings, shading="nearest", gid="cells")
    cells.set(norm=colors.norm, cmap=colors.cmap)
    ax.set(xlim=limits, ylim=(rows - 0.5, -0.5))
    for axis, name, labels in zip((ax.yaxis, ax.xaxis), heat.names, heat.labels, strict=True):
        write(axis.label, name)
        _name_ticks(axis, [shortened(label, LONGEST) for label in labels])
    ax.tick_params("x", labelrotation=90)
    key = ax.figure.colorbar(colors, ax=ax).ax
    key.set_ylim(
        np.nanmin([*heat.readings.flat, heat.neutral]), np.nanmax([*heat.readings.flat, heat.neutral])
    )
    mark(key.yaxis, gauge.kind)
    write(key.yaxis.label, title)


def _name_ticks(axis: Axis, labels: Sequence[str]) -> None:
    axis.set_ticks(range(len(labels)), labels, parse_math=False, usetex=False)
