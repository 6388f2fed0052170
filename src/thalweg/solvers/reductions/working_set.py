"""Where most coefficients are 0: solve on a few columns, scan the rest for any that should join, repeat.

A column joins when its pressure, the rate at which the loss falls as it leaves 0, exceeds the level at which
the penalty rises. The columns of a group lasso share their group's pressure, and join together.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses import Loss
from thalweg.objectives import Problem
from thalweg.objectives.rows import Block, State
from thalweg.regularizers import Regularizer
from thalweg.regularizers.constraints import soft_threshold
from thalweg.solvers.driver import Progress, Run, approach
from thalweg.solvers.goals import Goal

_FEWEST = 200
_LARGEST_SHARE = 0.6  # of all columns; beyond it a working set saves nothing
_GROWTH, _DENSE_GROWTH = 7, 1.7  # times the support, at most; a set of dense columns costs its size squared
_ROUGH = 0.05  # the relative gap that will do while many columns are still missing
_MANY_MISSING = 0.1  # of the support


def pays(problem: Problem) -> bool:
    return problem.rows.n_features * _LARGEST_SHARE > _FEWEST


def _slopes(block: Block, loss: Loss, w: Array) -> tuple[Array, tuple[()]]:
    return loss.slope(block.y, block.scores(w)), ()


def _pressures(problem: Problem, dual: State) -> Array:
    """How fast the loss falls as each coefficient leaves 0, in a direction that it may take."""
    gradient, regularizer = problem.rows.gradient(dual), problem.regularizer
    if groups := regularizer.groups:
        if regularizer.group_l1_ratio:
            gradient = soft_threshold(gradient, regularizer.alpha * regularizer.group_l1_ratio)
        return (groups.norms(gradient) / np.sqrt(groups.sizes))[groups.codes, None]
    lower, upper = regularizer.region.bounds()
    if np.all(lower < 0) and np.all(upper > 0):
        return np.abs(gradient, out=gradient)
    return np.maximum(np.where(upper > 0, -gradient.T, -np.inf), np.where(lower < 0, gradient.T, -np.inf)).T


def _level(regularizer: Regularizer) -> Array:
    """The pressure that the penalty withstands: a number, or a column with one for each feature."""
    if regularizer.groups:
        return np.asarray(regularizer.alpha * (1 - regularizer.group_l1_ratio))
    return np.asarray(regularizer.l1)


def _support(regularizer: Regularizer, nonzero: Array) -> Array:
    """The columns that must be in the set: these, the rest of their groups, and any without an L1 term."""
    if regularizer.groups:
        return regularizer.groups.completed(nonzero)
    free = np.flatnonzero(regularizer.l1 == 0) if np.ndim(regularizer.l1) else np.zeros(0, np.intp)
    return np.union1d(nonzero, free)


def _chosen(problem: Problem, pressures: Array, level: Array, support: Array, size: int) -> Array:
    """The support, then the columns with most to gain, then those nearest to gaining."""
    groups, excess = problem.regularizer.groups, (pressures - level).max(axis=1)
    units = groups.averaged(problem.deviations) if groups else problem.deviations
    merit = excess / (units if np.any(level <= 0) else np.where(excess > 0, units, 1.0))
    merit[support] = np.inf
    best = np.argpartition(merit, -size)[-size:] if size < len(merit) else np.arange(len(merit))
    return groups.completed(best) if groups else np.sort(best)


def _next_size(problem: Problem, size: int, support: int, missing: int, rough: bool) -> int:
    """From the numbers of columns in the set, in the support, and outside under too much pressure."""
    most = int(support * (_GROWTH if problem.rows.X.is_sparse else _DENSE_GROWTH))
    wanted = max(size, min(support + 2 * missing, most), support * 3 // 2)
    if wanted == size and (not rough or missing > _MANY_MISSING * support):
        wanted += size // 10  # growth rules out cycles
    largest = int(_LARGEST_SHARE * problem.rows.n_features)
    return min(wanted, largest) if size < largest else wanted  # try the largest set that pays, then give up


def _widened(places: Array, shape: tuple[int, ...], part: Array) -> Array:
    w = np.zeros(shape)
    w[places] = part
    return w


def _report(places: Array, shape: tuple[int, ...], progress: Progress) -> Progress:
    """A step on the part. Its gap says nothing of the whole."""
    return Progress(_widened(places, shape, progress.w), progress.objective, np.inf, progress.dual)


def working_set(
    problem: Problem, w: Array, goal: Goal, routes_for: Callable[[Problem], Sequence[Run]]
) -> Iterator[Progress]:
    rows, regularizer, warm = problem.rows, problem.regularizer, problem.warm
    budget = regularizer.region.budget
    columns, part = warm.working_set or (None, None)  # a path keeps it from one point to the next
    support, rough = _support(regularizer, np.flatnonzero(w[:-1] != 0) // rows.n_outputs), 0.0
    if columns is None or not np.isin(support, columns).all():
        pressures = _pressures(problem, rows.derive(_slopes, loss=problem.loss, w=w))
        size = max(_FEWEST, min(int(rows.n_features**0.5), rows.n_samples // 10), 2 * len(support))
        columns, part, rough = _chosen(problem, pressures, _level(regularizer), support, size), None, _ROUGH

    while len(columns) <= _LARGEST_SHARE * rows.n_features:
        restricted = regularizer.restricted(columns)
        warm.working_set = None  # frees the old columns before the new are copied
        part = (
            part.with_regularizer(restricted) if part else problem.on(rows.with_columns(columns), restricted)
        )
        warm.working_set = columns, part
        part.warm.slopes = warm.slopes
        places = np.append(columns, -1)
        report = partial(_report, places, w.shape)
        bound = yield from approach(part, routes_for(part), w[places], goal, rough, report)
        w = _widened(places, w.shape, bound.w)
        support = _support(regularizer, columns[bound.w[:-1].any(axis=1)])

        warm.slopes = rows.keep(bound.dual())
        pressures, level = _pressures(problem, warm.slopes), _level(regularizer)
        inside = pressures[columns]
        if budget and budget.power == 1:  # whose price is the most that a column inside would pay
            level = level + (inside - (level[columns] if level.ndim else level)).max(axis=0)
        pressures[columns] = -np.inf
        if (pressures <= level).all():
            # No column outside adds to the conjugate, so the part's proof is the whole problem's.
            whole = None if budget or problem.origin.shifts else bound._replace(w=w)
            yield Progress(w, bound.objective, bound.gap, bound.dual, bound=whole)
            if not rough:
                return
            rough = 0.0
            continue

        missing = int((pressures > level).any(axis=1).sum())
        pressures[columns] = inside
        size = _next_size(problem, len(columns), len(support), missing, rough > 0)
        columns, part = _chosen(problem, pressures, level, support, size), None
        rough = rough if missing > _MANY_MISSING * len(support) else 0.0
