"""What a fit proves about itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from thalweg._runtime.arrays import Array

HISTORY = np.dtype(
    [("seconds", np.float64), ("objective", np.float64), ("gap", np.float64), ("step", np.int64)]
)
Records = Sequence[tuple[float, float, float]]  # one problem's history, without the steps


@dataclass(frozen=True, eq=False)
class Certificate:
    """How far a fit is from the optimum, at most.

    Attributes
    ----------
    objective : float
        The objective at the returned coefficients.
    gap : float
        An upper bound on `objective` minus the optimum; an estimate if `proven` is False.
    relative_gap : float
        `gap` over the part of the objective that a model could remove. `tol` bounds it.
    converged : bool
        Whether `relative_gap` reached `tol` at a minimiser.
    proven : bool
        Whether `gap` comes from a feasible dual point.
    history : structured array
        `seconds`, `objective` and `gap` after each step, and its number, `step`: a long run skips some.
        Before the last row, `gap` is the solver's estimate.
    restricted : bool
        Whether the optimum is that of a restricted model: one that can use only a kernel model's centres.
    bound : float or None
        With `step="theory"`, the guarantee DG/√T, known before the run. For SGD it holds in expectation.
    routes : tuple of str
        The names of the automatic solver's routes that ran, in the order in which they began.
    """

    objective: float
    gap: float
    relative_gap: float
    converged: bool
    proven: bool
    history: Array = field(repr=False)
    restricted: bool = False
    bound: float | None = None
    routes: tuple[str, ...] = ()


def in_step(histories: Sequence[Records], steps: Sequence[Sequence[int]]) -> Array:
    """The history of subproblems as if they had taken each step together."""
    marks = np.unique(np.concatenate(steps))
    history = np.zeros(len(marks), HISTORY)
    history["step"] = marks
    for records, own in zip(histories, steps, strict=True):
        latest = np.maximum(np.searchsorted(own, marks, side="right") - 1, 0)
        seconds, objective, gap = np.array(records)[latest].T
        history["seconds"] = np.maximum(history["seconds"], seconds)
        history["objective"] += objective
        history["gap"] += gap
    return history


def in_turn(histories: Sequence[Records]) -> Array:
    """The history of subproblems in the order of time. Each stands at its start until its turn."""
    history = np.array([(*row, 0) for records in histories for row in records], dtype=HISTORY)
    if len(histories) > 1:
        lasts = np.cumsum([len(records) for records in histories]) - 1
        order = history["seconds"].argsort(kind="stable")
        for name in "objective", "gap":  # from the end backwards, so that the small final values stay exact
            falls = np.append(0.0, -np.diff(history[name]))
            falls[lasts[:-1] + 1] = 0.0
            later = np.append(falls[order][:0:-1].cumsum()[::-1], 0.0)
            history[name][order] = history[name][lasts].sum() + later
        history = history[order]
    history["step"] = np.arange(1, len(history) + 1)
    return history
