"""What all plots share. Nothing here changes Matplotlib's settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Text
from sklearn.pipeline import Pipeline

from thalweg._runtime.arrays import Array
from thalweg._runtime.text import shortened

LONGEST = 40  # characters of a label; more would push the picture aside
_PADDING = 0.1  # of the data's range, on each side


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # which picks a backend, so callers with their own figure do without

        ax = pyplot.subplots(layout="constrained")[1]
    return ax


def write(text: Text, label: Any) -> None:
    """Show a user's label as it is: never as mathematics or TeX, and on one line."""
    text.set(text=shortened(label, LONGEST), parse_math=False, usetex=False)


def legend(ax: Axes, entries: Sequence[tuple[Artist, Any]], **options: Any) -> None:
    """Labels are filled in afterwards, since Matplotlib would drop those that begin with an underscore."""
    if entries:
        handles, labels = zip(*entries, strict=True)
        box = ax.legend(handles, ["?"] * len(handles), fontsize="small", framealpha=0.9, **options)
        for text, label in zip(box.get_texts(), labels, strict=True):
            write(text, label)


def beside(ax: Axes) -> dict[str, Any]:
    """Options that put a legend right of the axes, if the figure's layout will make room for it."""
    outside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    return outside if ax.figure.figure.get_layout_engine() else {}


def last_step(model: Any) -> Any:
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def padded(points: Array) -> tuple[Array, Array]:
    """The lower and upper corners of a view that holds these points, with some room."""
    low, high = points.min(axis=0), points.max(axis=0)
    room = np.where(high > low, _PADDING * (high - low), np.maximum(_PADDING * np.abs(high), 1.0))
    return low - room, high + room


def mesh(low: Array, high: Array, side: int) -> Array:
    """(side, side, 2): points that cover a view, as `contour` takes them."""
    return np.stack(np.meshgrid(*np.linspace(low, high, side).T), axis=-1)
