"""Plots that are curves: convergence, losses and regularisation paths."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.base import named_loss
from thalweg.estimators.path import Path
from thalweg.losses import CLASSIFICATION, REGRESSION, Loss
from thalweg.plot.canvas import axes, beside, last_step, legend
from thalweg.solvers import Certificate

_FEW_STEPS = 60  # up to here, each gets a dot and the axis is linear
_NAMED = 10  # features with a colour of their own; Matplotlib's cycle has no more
_USUAL = {
    "classification": ["hinge", "logistic", "squared_hinge", "exponential"],
    "regression": ["squared", "absolute", "huber", "epsilon_insensitive"],
}


def _certificate(fit: Any) -> Certificate:
    proof = fit if isinstance(fit, Certificate) else getattr(last_step(fit), "certificate_", None)
    if proof is None:
        raise ValueError(f"This {type(fit).__name__} has no certificate_: it is not fitted, or not convex.")
    return proof


def _name(fit: Any) -> str:
    solver = getattr(last_step(fit), "solver", "auto")
    name, step = (
        type(last_step(fit) if isinstance(solver, str) else solver).__name__,
        getattr(solver, "step", "auto"),
    )
    return name if step == "auto" else f"{name}, step {step}"


def _positive(values: Array) -> Array:
    """A logarithmic axis has no place for the rest."""
    return np.where((values > 0) & np.isfinite(values), values, np.nan)


def convergence(fits: Any, *, x: str = "step", optimum: float | None = None, ax: Axes | None = None) -> Axes:
    """How fast fits neared the optimum: the objective's excess over it, the gap, and any theoretical bound.

    Parameters
    ----------
    fits : a fitted model or a certificate; a list of them; or a dict of them by label
    x : "step" or "seconds"
    optimum : float, optional
        What to subtract from the objective. By default each fit's proven lower bound, `objective − gap`.
    """
    inputs.check_choice("x", x, ("step", "seconds"))
    several = fits if isinstance(fits, list | tuple) else [fits]
    labelled = fits.items() if isinstance(fits, Mapping) else [(_name(fit), fit) for fit in several]
    proofs = [(label, _certificate(fit)) for label, fit in labelled]
    if not proofs:
        raise ValueError("There is no fit to draw.")
    ax, entries = axes(ax), list[tuple[Artist, Any]]()
    for label, proof in proofs:
        history, steps = proof.history, proof.history["step"]
        floor = proof.objective - (proof.gap if np.isfinite(proof.gap) else 0) if optimum is None else optimum
        dots = "." if len(history) <= _FEW_STEPS else ""
        (line,) = ax.plot(history[x], _positive(history["objective"] - floor), marker=dots, gid="objective")
        ax.plot(history[x], _positive(history["gap"]), "--", color=line.get_color(), lw=1, gid="gap")
        if (
            proof.bound is not None
        ):  # the step was chosen for the last count, so DG/√t does not hold before it
            bounds = proof.bound * (1 + steps[-1] / np.maximum(steps, 1)) / 2
            ax.plot(history[x], bounds, ":", color=line.get_color(), gid="bound")
        entries.append((line, label))
    styles: list[tuple[Any, str]] = [("-", "objective − optimum"), ("--", "gap")]
    styles += [(":", "theoretical bound")] * any(proof.bound is not None for _, proof in proofs)
    legend(ax, entries + [(Line2D([], [], linestyle=s, color="0.3", lw=1.2), name) for s, name in styles])
    ax.set(xlabel=x, ylabel="distance from the optimal objective", yscale="log")
    if max(proof.history["step"][-1] for _, proof in proofs) > _FEW_STEPS:
        ax.set_xscale("log")
    elif x == "step":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(alpha=0.25)
    return ax


def _only_for_numbers(loss: Any) -> bool:
    if isinstance(loss, Loss):
        return loss.of_residual or isinstance(loss, tuple(REGRESSION.values()))
    return isinstance(loss, str) and loss in REGRESSION.keys() - CLASSIFICATION.keys()


def losses(which: Any = None, *, task: str | None = None, span: float = 3.0, ax: Axes | None = None) -> Axes:
    """Losses against the margin, beside the 0-1 loss; or regression losses against the residual.

    Parameters
    ----------
    which : a name or a Loss, or a list of them. By default the usual ones for the task
    task : "classification" or "regression", optional
        By default regression if some loss serves nothing else.
    span : float
        The axis runs from −span to span.
    """
    inputs.check_choice("task", task, (None, *_USUAL))
    inputs.check_number("span", span, strict=True)
    given = [which] if isinstance(which, str | Loss) else list(which or _USUAL[task or "classification"])
    regression = task == "regression" if task else any(map(_only_for_numbers, given))
    formulas = [named_loss(loss, REGRESSION if regression else CLASSIFICATION) for loss in given]
    ax, entries, z = axes(ax), list[tuple[Artist, Any]](), np.linspace(-span, span, 601)
    if not regression:
        (step,) = ax.plot([-span, 0, 0, span], [1, 1, 0, 0], color="black", lw=2.5, gid="0-1")
        entries.append((step, "0-1"))
    for name, loss in zip(given, formulas, strict=True):
        y = np.full_like(z, 0.0 if regression and loss.of_residual else 1.0)
        loss.check(y)
        with np.errstate(over="ignore"):
            (line,) = ax.plot(z, loss.value(y, z + loss.link.score(y) if regression else z), gid="loss")
        entries.append((line, f"{name}, y = 1" if regression and not loss.of_residual else name))
    top = min(span + 1.0, 1.05 * ax.dataLim.ymax)
    ax.set(xlim=(-span, span), ylim=(min(ax.dataLim.ymin, 0) - 0.03 * top, top), ylabel="loss")
    ax.set_xlabel("residual z − y" if regression else "margin y z")
    ax.grid(alpha=0.25)
    legend(ax, entries, loc="upper center" if regression else "upper right")
    return ax


def _path_of(source: Any) -> tuple[Array, Array, Array]:
    """Alphas, the features that are used, and their coefficients as (points, outputs, features)."""
    if isinstance(source, Path):
        alphas, used, coefs = source.alphas, source.used, source.used_coefs
    elif hasattr(source, "used_coef_path_"):
        alphas, used, coefs = source.alphas_, source.used_, source.used_coef_path_
    else:
        raise ValueError(
            "A path comes from model.path(X, y), or from a fitted LinearClassifierCV or LinearRegressorCV; "
            f"not from this {type(source).__name__}."
        )
    return alphas, used, coefs[:, None] if coefs.ndim == 2 else coefs


def path(source: Any, *, names: Sequence[Any] | None = None, output: int = 0, ax: Axes | None = None) -> Axes:
    """Each coefficient as the penalty weakens. The ten largest are named, and a chosen `alpha_` is marked.

    Parameters
    ----------
    source : a Path, or a fitted cross-validated model
    names : one for each feature, optional
        By default the model's `feature_names_in_`, or x0, x1...
    output : int
        Which class or target to show, where each has its own coefficients.
    """
    source = last_step(source)
    alphas, used, coefs = _path_of(source)
    labels = getattr(source, "feature_names_in_", None) if names is None else list(names)
    if labels is not None and len(labels) != len(used):
        raise ValueError(f"There are {len(labels)} names for {len(used)} features.")
    if output not in range(coefs.shape[1]):
        raise ValueError(f"output must be from 0 to {coefs.shape[1] - 1}, not {output!r}.")
    curves, columns = coefs[:, output].T, np.flatnonzero(used)
    sizes = np.abs(curves).max(axis=1)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    ax, entries = axes(ax), list[tuple[Artist, Any]]()
    rest = np.stack(np.broadcast_arrays(alphas, curves[order[_NAMED:]]), axis=-1)
    ax.add_collection(LineCollection(list(rest), colors="0.75", linewidths=0.6, gid="others"))
    for k in order[:_NAMED]:
        (line,) = ax.plot(alphas, curves[k], gid="coefficient")
        entries.append((line, f"x{columns[k]}" if labels is None else labels[columns[k]]))
    if hasattr(source, "alpha_"):
        line = ax.axvline(source.alpha_, color="black", linestyle="--", lw=1, gid="chosen")
        entries.append((line, f"chosen: {source.alpha_:.3g}"))
    if alphas.all():
        ax.set_xscale("log")
    elif alphas.any():
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    ax.xaxis.set_inverted(True)
    ax.set(xlabel="alpha", ylabel="coefficient")
    ax.grid(alpha=0.25)
    legend(ax, entries, **beside(ax))
    return ax
