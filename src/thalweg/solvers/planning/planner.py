"""What a route is, and how the routes for a problem are put in order."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from thalweg._runtime.arrays import Array
from thalweg.solvers.driver import Progress, note_route
from thalweg.solvers.goals import Goal
from thalweg.solvers.planning.traits import Trait

MOST_PRODUCTS = 50_000  # the largest budget, so that no fit hangs

_forced: ContextVar[tuple[str, ...]] = ContextVar("forced", default=())


@dataclass(frozen=True)
class Option:
    """A row of the table in `routes.py`."""

    name: str
    needs: Collection[Trait]  # without any one of these it would be wrong
    cost: Callable[[Any], float]  # infinite where it is not worth trying


Listed = TypeVar("Listed", bound=Option)


@dataclass(frozen=True)
class Route(Option):
    """An option that the driver runs on one problem."""

    run: Callable[..., Iterator[Progress]]
    budget: Callable[[Any], float] | None = None  # what it may spend before it gives way; `run` takes it
    path: Callable[..., Any] | None = None  # solves for many values of alpha at once

    def __call__(self, problem: Any, w: Array, goal: Goal) -> Iterator[Progress]:
        note_route(self.name)
        return self.run(problem, w, goal)

    def with_budget(self, budget: float) -> "Route":
        return replace(self, run=partial(self.run, budget=min(budget, MOST_PRODUCTS)), budget=None)


def ranked(table: Collection[Listed], traits: set[Trait], costs: Any) -> list[Listed]:
    """The options whose needs are met, the cheapest first. Among equals, the table's order holds."""
    priced = [(option.cost(costs), option) for option in table if traits.issuperset(option.needs)]
    return [option for cost, option in sorted(priced, key=lambda pair: pair[0]) if cost < math.inf]


def plan(table: Collection[Route], traits: set[Trait], costs: Any) -> list[Route]:
    """The `ranked` routes, each with its budget."""
    routes = ranked(table, traits, costs)
    return [route.with_budget(route.budget(costs)) if route.budget else route for route in routes]


@contextmanager
def forcing(*names: str) -> Iterator[None]:
    """Make fits take these routes and no others, whatever they cost. It is for tests and benchmarks.

    If all are shortcuts, the problems that those leave are planned as usual.
    """
    token = _forced.set(names)
    try:
        yield
    finally:
        _forced.reset(token)


def named(table: Collection[Listed], name: str) -> Listed:
    options = {option.name: option for option in table}
    if name not in options:
        raise ValueError(f"This kind of problem has no route {name}. It has {', '.join(options)}.")
    return options[name]


def forced_names() -> tuple[str, ...]:
    return _forced.get()


def forced(table: Collection[Listed], traits: set[Trait], names: Iterable[str]) -> list[Listed]:
    """The options of these names. Their needs must still be met."""
    options = [named(table, name) for name in names]
    for option in options:
        if missing := set(option.needs) - traits:
            raise ValueError(f"The route {option.name} needs {' and '.join(sorted(missing))}.")
    return options
