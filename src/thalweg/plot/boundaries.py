"""A classifier's decision boundary in the plane."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from thalweg._runtime.arrays import Array
from thalweg.estimators.base import Model
from thalweg.estimators.perceptrons.linear import PerceptronBase
from thalweg.kernels.rows import dense
from thalweg.losses import Hinge, SquaredHinge
from thalweg.plot.canvas import axes, beside, last_step, legend, mesh, padded, write

_SIDE = 250  # of the grid
_ON_THE_MARGIN = 1.001  # a fit meets the margin only to its tolerance
_CYCLE = 10  # colours in Matplotlib's cycle
_MARKERS = "o^sDv"  # so that classes differ without colour too


def _as_table_like(X: Any, points: Array) -> Any:
    """Points in the kind of table that X is, since a model checks its columns' names."""
    if not nw.dependencies.is_into_dataframe(X):
        return points
    frame = nw.from_native(X, eager_only=True)
    return nw.from_dict(
        dict(zip(frame.columns, points.T, strict=True)), backend=frame.implementation
    ).to_native()


def _scores(model: Any, X: Any) -> Array:
    """A vector for two classes, positive for the second; otherwise a column for each class."""
    by_pairs = getattr(last_step(model), "decision_function_shape", "") == "ovo" and len(model.classes_) > 2
    if hasattr(model, "decision_function") and not by_pairs:
        return np.asarray(model.decision_function(X))
    if hasattr(model, "predict_proba"):
        scores = np.asarray(model.predict_proba(X))
    else:
        scores = (model.predict(X)[:, None] == model.classes_).astype(float)
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


def _margin(model: Any) -> float:
    """The score that the model wants of each row, or 0 if it has no such aim."""
    if isinstance(model, PerceptronBase):
        return model.margin
    loss = model._loss() if isinstance(model, Model) else None
    return loss.margin if isinstance(loss, Hinge) else float(isinstance(loss, SquaredHinge))


def _support(model: Any, X: Any, members: Array) -> Array:
    """Which rows are among a kernel model's support vectors, or within a linear model's margin."""
    final = last_step(model)
    if hasattr(final, "support_vectors_") and (_margin(final) or isinstance(final, PerceptronBase)):
        seen = model[:-1].transform(X) if isinstance(model, Pipeline) and len(model) > 1 else X
        vectors = set(map(tuple, np.asarray(dense(final.support_vectors_))))
        return np.array([tuple(row) in vectors for row in np.asarray(dense(seen))])
    if isinstance(final, PerceptronBase) or not _margin(final):
        return np.zeros(len(members), bool)
    scores = _scores(model, X).reshape(len(members), -1)
    signs = np.where(members[:, -scores.shape[1] :], 1, -1)
    return (signs * scores).min(axis=1) <= _ON_THE_MARGIN * _margin(final)


def _contours(ax: Axes, grid: Array, values: Array, levels: list[float], **style: Any) -> bool:
    """Draw the contours that cross the view, and say whether any does."""
    if crossing := [level for level in levels if values.min() < level < values.max()]:
        gid = style.pop("gid")
        ax.contour(grid[..., 0], grid[..., 1], values, crossing, colors="0.15", **style).set_gid(gid)
    return bool(crossing)


def _checked(model: Any, X: Any, y: Any) -> tuple[Array, Array]:
    """The rows as dense points and their labels, if they suit the model and can be drawn."""
    if not is_classifier(model):
        raise ValueError(f"A decision boundary needs a classifier, not this {type(model).__name__}.")
    check_is_fitted(model)
    points, y = dense(check_array(X, accept_sparse="csr", input_name="X")), column_or_1d(y)
    check_consistent_length(points, y)
    if points.shape[1] != 2:
        raise ValueError(f"A decision boundary is drawn for two features, but X has {points.shape[1]}.")
    classes = model.classes_.tolist()
    if unknown := set(y.tolist()) - set(classes):
        raise ValueError(f"y has the label {min(unknown, key=str)!r}, but the model's classes are {classes}.")
    return points, y


def boundary(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Each class's region and rows. A hinge loss also shows its margin and support vectors.

    Parameters
    ----------
    model : a fitted classifier of two features, or a Pipeline that ends in one
    X, y : the rows to show, usually those it was fitted to. A data frame's columns name the axes
    """
    points, y = _checked(model, X, y)
    classes = model.classes_.tolist()
    members = y[:, None] == model.classes_
    low, high = padded(points.astype(np.float64))
    grid = mesh(low, high, _SIDE)
    scores = _scores(model, _as_table_like(X, grid.reshape(-1, 2))).reshape(_SIDE, _SIDE, -1)
    binary = scores.shape[2] == 1
    by_class = np.dstack([np.zeros_like(scores), scores]) if binary else scores
    second, best = np.moveaxis(np.sort(by_class, axis=2)[..., -2:], 2, 0)

    ax, entries = axes(ax), list[tuple[Artist, Any]]()
    size = float(np.clip(6000 / len(points), 4, 28))
    for k, label in enumerate(classes):
        color = f"C{k}" if len(classes) <= _CYCLE else colormaps["turbo"](k / (len(classes) - 1))
        own = by_class[..., k]
        lead = own - np.where(own == best, second, best)
        if lead.max() > 0:
            ax.contourf(grid[..., 0], grid[..., 1], lead, [0, lead.max()], colors=[color], alpha=0.13)
        if k or not binary:
            _contours(ax, grid, lead, [0.0], linewidths=1.3, gid="boundary")
        style: dict[str, Any] = {
            "color": color,
            "marker": _MARKERS[k % len(_MARKERS)],
            "edgecolors": "white",
            "linewidths": 0.3,
        }
        across, up = points[members[:, k]].T
        entries.append((ax.scatter(across, up, s=size, zorder=3, gid="rows", **style), label))
    margin = _margin(last_step(model)) if binary else 0.0
    if margin and _contours(
        ax, grid, scores[..., 0], [-margin, margin], linewidths=0.8, linestyles="--", gid="margin"
    ):
        entries.append((Line2D([], [], color="0.15", lw=0.8, linestyle="--"), "margin"))
    if (support := _support(model, X, members)).any():
        style = {"facecolors": "none", "edgecolors": "0.15", "linewidths": 0.7}
        across, up = points[support].T
        rings = ax.scatter(across, up, s=3.5 * size, zorder=4, gid="support", **style)
        entries.append((rings, "support vectors"))

    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    for axis, name in zip((ax.xaxis, ax.yaxis), getattr(X, "columns", ("x₁", "x₂")), strict=True):
        write(axis.label, name)
    legend(ax, entries, ncols=1 + len(entries) // 25, **beside(ax))
    return ax
