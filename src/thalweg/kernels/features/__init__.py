"""Explicit features, exact or approximate, on which a kernel model is a linear one."""
