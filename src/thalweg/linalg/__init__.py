"""Numerical linear algebra that knows nothing of rows, losses or penalties."""
