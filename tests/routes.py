"""Single routes, for tests that follow them step by step."""

import math

from thalweg.solvers.planning.planner import named
from thalweg.solvers.planning.routes import ROUTES


def route_named(name):
    route = named(ROUTES, name)
    return route.with_budget(math.inf) if route.budget else route
