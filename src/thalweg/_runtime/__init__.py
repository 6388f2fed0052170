"""Threads, devices and the bridge to Numba: machinery that knows no mathematics."""
