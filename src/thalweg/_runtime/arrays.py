"""The few operations that differ between NumPy arrays on the host and CuPy arrays on a GPU."""

import sys
from types import ModuleType
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A NumPy or CuPy array. CuPy answers NumPy's ufuncs and functions, so `np.exp(array)` serves both.
Array: TypeAlias = NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)
TINY = float(np.finfo(np.float64).tiny)
_ON_HOST = np.ndarray, np.generic  # the usual cases, which need no search for CuPy
_GIL_HELD = 500  # entries of a result, up to which NumPy's generalised ufuncs do not release it
_LONG_PRODUCT = 2**16  # multiplications; fewer are over before another thread has woken


def on_device(array: object) -> bool:
    """Whether it is a CuPy array. Code that has a `Matrix` asks that instead."""
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` for two matrices, during which other threads can run.

    `@` holds the GIL for a small result, however long the sums. `dot` does not, but copies strided arrays.
    """
    size, length = len(a) * b.shape[1], len(b)
    if not 0 < size <= _GIL_HELD or size * length < _LONG_PRODUCT or on_device(a):
        return a @ b
    if a.flags.forc and b.flags.forc:
        return a.dot(b)
    count = _GIL_HELD // size + 1
    end = length - length % count
    parts = a[:, :end].reshape(len(a), count, -1).swapaxes(0, 1) @ b[:end].reshape(count, -1, b.shape[1])
    return parts.sum(axis=0) + a[:, end:] @ b[end:]


def on_dask(collection: object) -> bool:
    """Whether it is a Dask collection, found out without importing Dask."""
    dask = sys.modules.get("dask")
    return (
        dask is not None
        and hasattr(type(collection), "__dask_graph__")
        and dask.is_dask_collection(collection)
    )


def namespace(array: object) -> ModuleType:
    """The module that creates arrays beside `array`."""
    return np if isinstance(array, _ON_HOST) or not on_device(array) else sys.modules["cupy"]


def score_order(array: Array) -> Literal["C", "F"]:
    """The layout of (rows, outputs) arrays. NumPy sums whole columns fastest; CuPy always writes rows."""
    return "F" if namespace(array) is np else "C"


def to_host(array: Array) -> Array:
    """A copy of a CuPy array in NumPy. Anything else is returned as it is."""
    if isinstance(array, _ON_HOST) or not on_device(array):
        return array
    cupy_array: Any = array  # CuPy has no type annotations
    return cupy_array.get()


def not_finite(values: Array, where: str) -> ValueError | None:
    """The error that names a NaN or an infinity among the values, if there is one."""
    if np.isnan(values).any():
        return ValueError(f"{where} contains NaN. Drop those rows or fill in the missing values.")
    return ValueError(f"{where} contains infinity.") if np.isinf(values).any() else None


def beside(reference: Array, array: Array) -> Array:
    """`array`, moved to where `reference` lives."""
    xp = namespace(reference)
    return xp.asarray(to_host(array) if xp is np else array)


def look_up(table: Array, indices: Array) -> Array:
    """`table[indices]`, where the indices live. Only numbers can be on a GPU, so text stays on the host."""
    if table.dtype.kind in "biuf":
        return beside(indices, table).take(indices)
    return table.take(to_host(indices))
