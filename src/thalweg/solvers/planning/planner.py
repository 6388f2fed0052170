"""What a route is, and how the routes for a problem are put in order."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from thalweg._runtime.arrays import Array
from thalweg.solvers.driver import Goal, Progress, note_route
from thalweg.solvers.planning.traits import Trait

MOST_PRODUCTS = 50_000  # the largest budget, so that no fit hangs

_forced: ContextVar[tuple[str, ...]] = ContextVar("forced", default=())


@dataclass(frozen=True)
class Route:
    """A row of the table in `routes.py`. Its functions of `Costs` are in steps of a first-order method."""

    name: str
    needs: Collection[Trait]  # without any one of these it would be wrong
    cost: Callable[[Any], float]  # infinite where it is not worth trying
    run: Callable[..., Iterator[Progress]]
    budget: Callable[[Any], float] | None = None  # what it may spend before it gives way; `run` takes it
    path: Callable[..., Any] | None = None  # solves for many values of alpha at once

    def __call__(self, problem: Any, w: Array, goal: Goal) -> Iterator[Progress]:
        note_route(self.name)
        return self.run(problem, w, goal)

    def with_budget(self, budget: float) -> "Route":
        return replace(self, run=partial(self.run, budget=min(budget, MOST_PRODUCTS)), budget=None)


def plan(table: Collection[Route], traits: set[Trait], costs: Any) -> list[Route]:
    """The routes whose needs are met, the cheapest first. Among equals, the table's order holds."""
    priced = [(route.cost(costs), route) for route in table if traits.issuperset(route.needs)]
    ranked = sorted((pair for pair in priced if pair[0] < math.inf), key=lambda pair: pair[0])
    return [route.with_budget(route.budget(costs)) if route.budget else route for _, route in ranked]


@contextmanager
def forcing(*names: str) -> Iterator[None]:
    """Make fits take these routes and no others, whatever they cost. It is for tests and benchmarks."""
    token = _forced.set(names)
    try:
        yield
    finally:
        _forced.reset(token)


def named(table: Collection[Route], name: str) -> Route:
    return {route.name: route for route in table}[name]


def forced(table: Collection[Route], traits: set[Trait]) -> list[Route]:
    """The routes that `forcing` has named, if any."""
    routes = [named(table, name) for name in _forced.get()]
    for route in routes:
        if missing := set(route.needs) - traits:
            raise ValueError(f"The route {route.name} needs {' and '.join(sorted(missing))}.")
    return [route.with_budget(math.inf) if route.budget else route for route in routes]
