"""Arrays that are placed for the processor's caches, and the memory that fits may take."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np

from thalweg._runtime.arrays import Array

_LINE, _HUGE_PAGE = 8, 2**18  # in float64 entries

_allowance = ContextVar("allowance", default=math.inf)


def aligned_zeros(length: int) -> Array:
    """Zeros that start on a cache line or, if they are many, lie on huge pages, which suit random access.

    NumPy asks for 2 MB pages from 4 MB up, and only aligned ones are granted.
    """
    unit = _HUGE_PAGE if 8 * length > _HUGE_PAGE else _LINE
    buffer = np.zeros(length + 2 * unit)
    return buffer[-buffer.ctypes.data // 8 % unit :][:length]


@cache
def keep_freed_memory() -> None:
    """Free one large block, untouched. As after any such array, glibc then keeps smaller ones for reuse.

    Otherwise it returns each block's temporaries to the system and faults them in again, which costs more
    than the arithmetic on them.
    """
    np.empty(30 * 2**20, np.uint8)


@contextmanager
def allowing(size: float) -> Iterator[None]:
    """Have fits keep to about so many bytes beyond their data, where they have a choice."""
    token = _allowance.set(size)
    try:
        yield
    finally:
        _allowance.reset(token)


def allowance() -> float:
    return _allowance.get()
