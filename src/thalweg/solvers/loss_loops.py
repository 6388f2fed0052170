"""A loss as per-row loops see it: `value`, `slope` and `implicit` on scalars, or softmax on a row.

`implicit(y, z, old, step)` solves g = slope(y, z − step·(g − old)): g is the slope at the score that a move
along it leads to, so the move cannot overshoot. That is a proximal step on the row's loss, and also the
maximum of the dual in that row's coordinate. Without a prox, `implicit` takes one damped Newton step, which
is enough for stochastic methods. `accurate_implicit` iterates, which saves dual coordinate descent up to a
third of its epochs.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any
from weakref import WeakSet

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import NotCompilable, _rebound, inlined, specialised
from thalweg.losses import Loss

_LINEAR_ZONE = 0.2  # a move of the score over which a smooth loss's slope is as good as linear
_MOST_ITERATIONS = 40

# Bound to the loss's own methods.
slope: Any = None
curvature: Any = None
prox: Any = None

_uncompilable: WeakSet[type] = WeakSet()  # since finding that out takes seconds


def _implicit_by_prox(loss: Any, y: float, z: float, old: float, step: float) -> float:
    """The implicit slope, exactly, for a loss that has a prox."""
    target = z + step * old
    if step * (abs(old) + abs(slope(loss, y, z))) <= 1e-9 * abs(z):  # the prox would be lost in rounding
        return slope(loss, y, z)
    return (target - prox(loss, y, target, step)) / step


def _implicit_by_newton(loss: Any, y: float, z: float, old: float, step: float) -> float:
    """The implicit slope by one Newton step, halved until the slope that it leads to bears out half."""
    change = (slope(loss, y, z) - old) / (1.0 + step * curvature(loss, y, z))
    while _LINEAR_ZONE < abs(step * change) < np.inf:
        if (slope(loss, y, z - step * change) - old) / change >= 0.5:
            break
        change *= 0.5
    return old + change


def _implicit_by_iteration(loss: Any, y: float, z: float, old: float, step: float) -> float:
    """The implicit slope by Newton's method on the new score, safeguarded by bisection."""
    target = z + step * old
    score, low, high, last_move = z, -np.inf, np.inf, np.inf
    for _ in range(_MOST_ITERATIONS):
        new, second = slope(loss, y, score), curvature(loss, y, score)
        residual = score + step * new - target
        move = -residual / (1.0 + step * second)
        if abs(move) <= _LINEAR_ZONE:
            return new + second * move
        if residual > 0:
            low, high = max(low, score - residual), score
        else:
            low, high = score, min(high, score - residual)
        if not (low <= score + move <= high and abs(move) < 0.7 * last_move):
            move = 0.5 * (low + high) - score
        score, last_move = score + move, abs(move)
    return new


@inlined
def softmax_slopes(y: Array, turn: int, scores: Array) -> float:
    """Turn the scores into slopes for the one-hot row `y[turn]`, and return the loss."""
    highest, total, own = scores[0], 0.0, 0.0
    for c in range(len(scores)):
        highest = max(highest, scores[c])
    for c in range(len(scores)):
        own += y[turn, c] * (scores[c] - highest)
        scores[c] = np.exp(scores[c] - highest)
        total += scores[c]
    for c in range(len(scores)):
        scores[c] = scores[c] / total - y[turn, c]
    return np.log(total) - own


def _formulas(loss: Loss, names: tuple[str, ...]) -> dict[str, Any]:
    if loss.coupled:
        return {}
    own = {name: getattr(type(loss), name) for name in ("value", "slope", "curvature", "prox")}
    zone = {"_LINEAR_ZONE": 0.0} if loss.of_residual else {}  # whose scores are in the target's units
    own["implicit"] = _rebound(_implicit_by_prox if loss.has_prox else _implicit_by_newton, own | zone)
    own["accurate_implicit"] = _rebound(_implicit_by_prox if loss.has_prox else _implicit_by_iteration, own)
    return {name: own[name] for name in names}


def compiled_for(loop: Any, loss: Loss, names: tuple[str, ...]) -> Callable[..., Any]:
    """As `with_loss`, but it raises `NotCompilable` where that would let Python run the loop."""
    formulas = _formulas(loss, names)
    holder = type("Formulas", (), formulas)()
    vars(holder).update(vars(loss))
    return specialised(loop, holder, list(formulas))


@lru_cache(maxsize=64)
def _built_in(
    loop: Any, kind: type, parameters: tuple[Any, ...], names: tuple[str, ...]
) -> Callable[..., Any]:
    return compiled_for(loop, kind(**dict(parameters)), names)


def with_loss(loop: Any, loss: Loss, *names: str) -> Callable[..., Any]:
    """`loop(loss, ...)` with the named globals bound to the loss's formulas. For softmax they stay None.

    If a user's formulas cannot be compiled, Python runs the same loop.
    """
    if type(loss).__module__.startswith("thalweg."):
        kind: type = type(loss)
        return _built_in(loop, kind, tuple((name, float(v)) for name, v in vars(loss).items()), names)

    def call(*arguments: Any) -> Any:
        if type(loss) not in _uncompilable:
            try:
                return compiled_for(loop, loss, names)(*arguments)
            except NotCompilable:
                _uncompilable.add(type(loss))
        with np.errstate(all="ignore"):
            return _rebound(loop, _formulas(loss, names))(loss, *arguments)

    return call
