"""Which routes a problem takes: the table of routes, what they need, what they cost, and the planner."""
