"""The best intercepts for rows that have an offset. Without one, the mean target gives them."""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg.losses import LOG_LINK, Loss
from thalweg.objectives.rows import Block, Rows

_MOST_STEPS = 200


class OffsetSummary(NamedTuple):
    level: Array  # for each output, the constant offset that would have about the same effect
    spread: float  # the standard deviation
    size: float  # the root mean square

    @classmethod
    def of(cls, rows: Rows, loss: Loss) -> "OffsetSummary":
        log_link = loss.link == LOG_LINK
        mean, square, log_means = rows.total(_offset_moments, log_link=log_link)
        level = np.logaddexp.reduce(log_means) if log_link else mean
        return cls(level, max(square - mean @ mean, 0.0) ** 0.5, square**0.5)


def _offset_moments(block: Block, log_link: bool) -> tuple[None, tuple[Array, Array, tuple[Array, ...]]]:
    """Σ s offset, Σ s offset², and for a log link log Σ s exp(offset), in a tuple so that sums join them."""
    offset, weights = block.offset, block.weights[:, 0]
    assert offset is not None
    log_means: tuple[Array, ...] = ()
    if log_link:
        highest = offset.max(axis=0)
        log_means = (to_host(highest + np.log(weights @ np.exp(offset - highest))),)
    return None, (weights @ offset, block.mean(offset * offset), log_means)


def _expansion(block: Block, loss: Loss, intercept: Array) -> tuple[None, tuple[Array, Array, Array]]:
    """The mean loss, and its gradient and Hessian in the intercepts."""
    values, slopes, curvature = loss.expand(block.y, block.null_scores(intercept))
    hessian = loss.intercept_hessian(curvature, block.weights)
    return None, (block.mean(values), block.weights[:, 0] @ slopes, hessian)


def best_intercepts(rows: Rows, loss: Loss, start: Array, radius: float, lowest: float, tol: float) -> Array:
    """Newton's method, until a step would gain at most `tol` of the mean loss above `lowest`.

    Steps solve (H + ‖g‖/radius) step = −g, so they are at most `radius` long where the loss has a kink or is
    flat (Levenberg and Marquardt). The radius grows after a step that gains, and else shrinks.
    """
    intercept = start
    value, gradient, hessian = rows.total(_expansion, loss=loss, intercept=intercept)
    for _ in range(_MOST_STEPS):
        if not 0 < (damping := np.linalg.norm(gradient) / radius) < np.inf:
            break
        step = -np.linalg.lstsq(hessian + damping * np.eye(len(gradient)), gradient)[0]
        gain = -gradient @ step
        if gain <= tol * (value - lowest):
            break
        trial = rows.total(_expansion, loss=loss, intercept=intercept + step)
        # The loss is convex, so a gentler slope the same way proves a gain, even one that rounding hides.
        if trial[0] < value or -gain < trial[1] @ step <= 0:
            intercept, (value, gradient, hessian) = intercept + step, trial
            radius *= 2
        else:
            radius = float(np.linalg.norm(step)) / 4
    return intercept
