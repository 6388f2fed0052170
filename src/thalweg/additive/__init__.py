"""Additive models: a curve for each number, an effect for each level, and surfaces for some pairs.

Each term is a table of values at knots or levels, with a Gaussian prior. `search` chooses the terms and their
priors by marginal likelihood. For given priors the fit is one convex problem, which `design` poses as a
linear model with an L2 penalty, and `terms` turns its solution back into tables.
"""
