"""Where a method has stopped: is it a minimum, or only a kink, a saddle or a long slope?"""

import math

import numpy as np
from scipy.optimize import nnls

from thalweg._runtime.arrays import Array
from thalweg.objectives.differences import COARSE, sizes
from thalweg.objectives.function import Unbounded, UserFunction
from thalweg.objectives.smooth import Point
from thalweg.solvers.newton.descent import VALUE_NOISE

_MOST_PROBES, _FEWEST_PROBES = 300, 20  # gradients in one bundle
_MOST_ENTRIES = 2e5  # of a bundle, which is factored after each probe
_JITTER = 0.3  # of the radius, so that a probe does not land on a kink
_CANCELLED = 1e-9  # the share of the gradients' length at which their mixture counts as 0
_MOST_CURVED = 20  # variables, up to which a Hessian is worth taking to rule out a saddle
_SADDLE_STEPS = (1e-2, 1e-4)  # relative to the coordinates
_STRETCH = 4.0  # of each stride along a ray
_MAIN = 0.01  # of a move's largest entry; smaller ones are a valley's walls, not its floor
_POLE_DIGITS = 9  # a pole such as that of log x lies at a round number, which iterates only approach


def is_lower(new: Point, old: Point) -> bool:
    return new.value < old.value - 10 * VALUE_NOISE * abs(old.value)


def _follow_ray(function: UserFunction, point: Point, move: Array) -> Point:
    """Go on along a move, in ever longer strides, while the function falls."""
    while is_lower(further := function.at(function.project(point.w + move)), point):
        point, move = further, _STRETCH * move
    return point


def falls_for_ever(function: UserFunction, point: Point, move: Array) -> bool:
    """Whether it does along the way that the run came, or its main part, or into a pole beside the point."""
    main = move * (np.abs(move) > _MAIN * np.abs(move).max())
    try:
        for way in move, main, point.w.round(_POLE_DIGITS) - point.w:
            _follow_ray(function, point, way)
    except Unbounded:
        return True
    return False


def beyond_noise(function: UserFunction, point: Point) -> Point | None:
    """A lower point against coarse differences, since narrow ones of a noisy function cancel by chance."""
    scale = sizes(point.w)
    slopes = function.respaced(point, COARSE).gradient * scale
    if not 0 < (length := np.linalg.norm(slopes)) < math.inf:
        return None
    lower = _follow_ray(function, point, -COARSE * scale * slopes / length)
    return None if lower is point else lower


def _shortest_mixture(gradients: list[Array], normals: list[Array]) -> Array:
    """The shortest mean of the gradients plus any positive multiples of the normals."""
    columns = np.column_stack([*gradients, *normals])
    lengths = np.linalg.norm(columns, axis=0)
    if not lengths.all():
        return 0.0 * gradients[0]
    counted = np.where(
        np.arange(len(lengths)) < len(gradients), lengths[: len(gradients)].min() / lengths, 0.0
    )
    # Least distance programming: the last equation fixes the scale of the weights, and nothing else.
    triangle = np.linalg.qr(columns / lengths, mode="r")
    target = np.append(np.zeros(len(triangle)), 1.0)
    weights = nnls(np.vstack([triangle, counted]), target, maxiter=100 * len(lengths))[0] / lengths
    return columns @ weights / weights[: len(gradients)].sum()


def probe(function: UserFunction, point: Point, radius: float, flat: float) -> Point | bool:
    """A lower point; or whether the gradients within a relative `radius` cancel, as they do at a minimum.

    Each probe goes against the shortest mixture of the gradients so far. If the function does not fall
    there, the gradient there shortens the mixture. This holds at kinks, and where rounding hides the slope.
    It is a form of gradient sampling (Burke, Lewis and Overton, 2005).
    """
    scale, rng = sizes(point.w), np.random.default_rng(0)
    gradients: list[Array] = []
    normals: list[Array] = []
    mixture = point.gradient * scale
    for _ in range(_FEWEST_PROBES + min(4 * function.size, _MOST_PROBES, int(_MOST_ENTRIES / function.size))):
        aim = point.w - radius * scale * mixture / (np.linalg.norm(mixture) or 1.0)
        new = function.at(function.project(aim))
        move = new.w - point.w
        if is_lower(new, point) and new.value - point.value <= 0.1 * mixture @ (move / scale):
            return _follow_ray(function, new, move)
        aim += radius * scale * rng.uniform(-_JITTER, _JITTER, function.size) / math.sqrt(function.size)
        new = function.sloped(function.at(function.project(aim)))
        if new.known_gradient is None or not np.isfinite(new.gradient).all():
            return False
        gradients.append(new.gradient * scale)
        if np.abs((aim - new.w) / scale).max() > 10 * VALUE_NOISE:  # projected, by more than rounding
            normals.append((aim - new.w) * scale)
        mixture = _shortest_mixture(gradients, normals)
        if np.linalg.norm(mixture) <= max(flat, _CANCELLED * min(map(np.linalg.norm, gradients))):
            return True
    return False


def leave_saddle(function: UserFunction, point: Point) -> Point | None:
    """A lower point along the direction of least curvature, if that is not clearly positive."""
    if function.size > _MOST_CURVED and not (function.hess and function.size <= _MOST_CURVED**2):
        return None
    scale = sizes(point.w)
    hessian = function.hessian(point) * scale * scale[:, None]
    if not np.isfinite(hessian).all():
        return None
    values, vectors = np.linalg.eigh(hessian)
    for step in _SADDLE_STEPS[: 1 if values[0] >= 0 else None]:
        for move in step * scale * vectors[:, 0], -step * scale * vectors[:, 0]:
            if is_lower(new := function.at(function.project(point.w + move)), point):
                return _follow_ray(function, new, new.w - point.w)
    return None
