"""A stand-in for CuPy that computes with NumPy, and refuses what CuPy refuses.

As in CuPy, an array never becomes a NumPy array by itself and never mixes with one, except that it may be
indexed by one. Reductions give arrays of no dimensions rather than scalars, and take no `where` or `initial`.
A Cholesky factorisation that fails gives NaN. It says nothing of speed, or of which functions CuPy lacks.
"""

import sys
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from numpy.lib.mixins import NDArrayOperatorsMixin

_METHODS = """all any argmax argmin argsort astype clip copy cumsum diagonal dot fill flatten max mean min
nonzero prod ravel repeat reshape round searchsorted sort squeeze std sum swapaxes take trace transpose var"""
_DESCRIPTIONS = "dtype flags item itemsize nbytes ndim shape size strides tolist"


def _on_device(result):
    if isinstance(result, np.ndarray | np.generic):
        return ndarray(np.asarray(result))
    if isinstance(result, tuple | list):
        return (list if isinstance(result, list) else tuple)(map(_on_device, result))
    return result


def _unwrapped(argument, may_be_host=False):
    if isinstance(argument, ndarray):
        return argument._values
    if isinstance(argument, tuple | list):
        return type(argument)(_unwrapped(item, may_be_host) for item in argument)
    if isinstance(argument, np.ndarray) and not may_be_host:
        raise TypeError("A NumPy array was mixed with a device array.")
    return argument


def _call(function, *arguments, **options):
    if refused := {"where", "initial"} & set(options):
        raise TypeError(f"CuPy does not take {refused}.")
    options = {name: _unwrapped(value) for name, value in options.items()}
    return _on_device(function(*_unwrapped(arguments), **options))


def _cholesky(matrix):
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return np.full_like(matrix, np.nan)


class ndarray(NDArrayOperatorsMixin):
    def __init__(self, values):
        if values.dtype.kind not in "biufc":
            raise ValueError(f"A device array cannot hold {values.dtype}.")
        self._values = values

    def get(self):
        return self._values.copy()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("A device array was converted to NumPy without `get`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if any(isinstance(operand, tuple | list) for operand in inputs):
            raise TypeError("A list was mixed with a device array.")
        return _call(getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        return _call(_cholesky if function is np.linalg.cholesky else function, *arguments, **options)

    def __getitem__(self, key):
        return _on_device(self._values[_unwrapped(key, may_be_host=True)])

    def __setitem__(self, key, value):
        self._values[_unwrapped(key, may_be_host=True)] = _unwrapped(value)

    def __iter__(self):
        return map(_on_device, self._values)

    def __len__(self):
        return len(self._values)

    def __bool__(self):
        return bool(self._values)

    def __int__(self):
        return int(self._values)

    def __float__(self):
        return float(self._values)

    def __format__(self, specification):
        return format(self._values, specification)

    @property
    def T(self):
        return ndarray(self._values.T)


def _method(name):
    return lambda *arguments, **options: _call(getattr(np.ndarray, name), *arguments, **options)


for _name in _METHODS.split():
    setattr(ndarray, _name, _method(_name))
for _name in _DESCRIPTIONS.split():
    setattr(ndarray, _name, property(lambda self, name=_name: getattr(self._values, name)))


def _asarray(values, dtype=None, order=None):
    copy = None if isinstance(values, ndarray) else True  # the host's memory is never shared
    return ndarray(np.array(_unwrapped(values, may_be_host=True), dtype, order=order, copy=copy))


def _module(name, like, **members):
    """A module with the functions of `like`, which take and return device arrays."""

    def function(name):
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(like, name)
        return lambda *arguments, **options: _call(found, *arguments, **options)

    module = ModuleType(name)
    vars(module).update(members, __getattr__=function)
    return module


def _generator(seed):
    return _module("generator", np.random.default_rng(seed))


@contextmanager
def installed():
    """Make the stand-in importable as `cupy`, and give that module."""
    random = SimpleNamespace(default_rng=_generator)
    cupy = _module("cupy", np, ndarray=ndarray, asarray=_asarray, random=random)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", cupy)
        patch.setitem(sys.modules, "cupyx.scipy.linalg", _module("cupyx.scipy.linalg", scipy.linalg))
        yield cupy
