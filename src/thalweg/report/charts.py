"""The report's pictures, as SVG images.

No text of the user's goes into one. Names, labels and legends are written by the page, where the browser has
a font for every script and keeps markup from acting.
"""

import io
from base64 import b64encode
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import numpy as np
from matplotlib import rcsetup, style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import LogLocator, NullLocator

from thalweg import plot
from thalweg._runtime.arrays import Array
from thalweg.plot.terms import draw_curve, shades
from thalweg.plot.ticks import date_ticks, mark
from thalweg.readings.gauge import Gauge
from thalweg.readings.terms import HeatMap
from thalweg.report.effects import Effect
from thalweg.solvers import Certificate

_GREY = "#59636e"
COLORS = ["#1f6fb2", "#d9730d", "#1a936f", "#b5458f", "#6b5bd2", "#8c6239", "#cc3d3d", "#2aa7c4", "#8a9a16"]
COLORS += [_GREY]
_WIDTH, _HEIGHT = 4.4, 2.7  # inches
_MARGIN, _DIGIT = 0.36, 0.072  # inches left of the axes, and more for each character of a tick
_FEW_VALUES = 8  # up to here, each gets a dot
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "thalweg",  # the same model gives the same bytes
    "font.size": 9.5,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "axes.prop_cycle": rcsetup.cycler(color=COLORS),
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "lines.linewidth": 2.0,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), _GREY),
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
_GUIDE: dict[str, Any] = {"color": _GREY, "linewidth": 0.9, "linestyle": "--", "zorder": 2.1}
_Arguments = ParamSpec("_Arguments")


def _image(draw: Callable[Concatenate[Axes, _Arguments], None]) -> Callable[_Arguments, str]:
    """Turn a function that draws on axes into one that returns a `data:` address."""

    @wraps(draw)
    def image(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> str:
        with style.context(["default", _STYLE]):
            figure = Figure((_WIDTH, _HEIGHT))
            ax = figure.add_subplot()
            draw(ax, *arguments, **options)
            ticks = ax.yaxis.get_major_formatter().format_ticks(list(ax.get_yticks()))
            left = (_MARGIN + _DIGIT * max(map(len, ticks), default=0)) / _WIDTH
            two_lines = ax.get_xlabel() or any("\n" in tick.get_text() for tick in ax.get_xticklabels())
            figure.subplots_adjust(left, 0.17 if two_lines else 0.1, 0.95, 0.97)
            figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
        return "data:image/svg+xml;base64," + b64encode(file.getvalue()).decode()

    return image


def _shares(ax: Axes, across: str, up: str) -> None:
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)
    mark(ax.xaxis, "chance")
    mark(ax.yaxis, "chance")


@_image
def effect(ax: Axes, effect: Effect, gauge: Gauge) -> None:
    ax.set_ylabel("chance" if gauge.kind == "chance" else "against the average row")
    if effect.view:
        draw_curve(ax, effect.view, gauge, effect.outputs)
        return
    ax.plot(effect.values, effect.readings, marker="o" if len(effect.values) <= _FEW_VALUES else "", ms=4)
    if gauge.kind == "chance":
        ax.set_ylim(bottom=-0.02 * effect.readings.max())
    else:
        ax.axhline(0, **_GUIDE)
    mark(ax.yaxis, gauge.kind)
    if effect.kind == "dates":
        ax.set_xticks(*date_ticks(effect.values, most=4))
    else:
        mark(ax.xaxis)
        ax.locator_params("x", integer=bool(np.all(effect.values % 1 == 0)))


def colors(heat: HeatMap, readings: Array) -> Array:
    """The colours of some readings in a heat map, whose cells the page lays out between their labels."""
    return np.apply_along_axis(
        lambda color: to_hex(tuple(color)), -1, shades(heat).to_rgba(np.asarray(readings))
    )


@_image
def roc(ax: Axes, curves: list[Array]) -> None:
    for curve in curves:
        ax.plot(*curve.T, linewidth=2 if len(curves) == 1 else 1.4)
    _shares(ax, "false alarms, among the other rows", "found, among the class's rows")


@_image
def calibration(ax: Axes, bins: Array) -> None:
    ax.plot(bins[:, 0], bins[:, 1], "o-", ms=4)
    _shares(ax, "chance that the model gave", "how often it came true")


@_image
def predictions(ax: Axes, bins: Array) -> None:
    predicted, actual, *errors = bins.T
    for low, high, alpha in (0, 4, 0.14), (1, 3, 0.24):
        edges = predicted + errors[low], predicted + errors[high]
        ax.fill_between(predicted, *edges, color=COLORS[0], alpha=alpha, linewidth=0)
    ax.plot(predicted, actual, "o-", ms=3, linewidth=1.4)
    ax.plot(predicted[[0, -1]], predicted[[0, -1]], **_GUIDE)
    ax.set(xlabel="predicted", ylabel="actual")
    mark(ax.xaxis)
    mark(ax.yaxis)


@_image
def errors(ax: Axes, bins: Array) -> None:
    left, right, shares = bins.T
    ax.stairs(shares, np.append(left, right[-1]), fill=True, alpha=0.75)
    ax.axvline(0, **_GUIDE)
    ax.set(xlabel="actual − predicted", ylabel="share of rows")
    mark(ax.xaxis, "amount")
    mark(ax.yaxis, "chance")


@_image
def validation(ax: Axes, alphas: Array, errors: Array, best: int, measure: str) -> None:
    ax.plot(alphas, errors, "o-", ms=4)
    ax.plot(alphas[best], errors[best], "o", ms=11, markerfacecolor="none", markeredgewidth=2)
    ax.set(xscale="log", xlabel="alpha: more cautious to the right", ylabel=measure)
    _powers(ax.xaxis)
    mark(ax.yaxis)


@_image
def convergence(ax: Axes, certificate: Certificate) -> None:
    plot.convergence(certificate, ax=ax)
    for legend in ax.findobj(Legend):
        legend.remove()
    ax.set_ylabel("distance from the optimum")
    ax.grid(alpha=1)
    for axis in ax.xaxis, ax.yaxis:
        if axis.get_scale() == "log":
            _powers(axis)


def _powers(axis: Axis) -> None:
    """Matplotlib's own labels for a logarithmic axis are mathematics, whose parser is slow to start."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}")
