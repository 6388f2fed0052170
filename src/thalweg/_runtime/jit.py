"""The bridge to Numba. Importing it costs a few tenths of a second, so only `*loops.py` files do.

Ctrl-C while Numba imports, sets itself up or compiles would leave it broken for the rest of the process, so
all three are `undisturbed`, and loops import this module before any of Numba's.
"""

import hashlib
import importlib
import types
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from thalweg._runtime import private_apis
from thalweg._runtime.threads import undisturbed

undisturbed(importlib.import_module, "numba")

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import overload as overload

# `fastmath=True` would also assume that there is no NaN, and so hide bad input.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}


class NotCompilable(Exception):
    """A user's formula uses more of Python than Numba can compile."""


def _compiled_sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(("loops.py", "jit.py", "intrinsics.py", "envelope.py")):
            yield entry.read_bytes()
        elif "." not in entry.name and entry.name != "__pycache__" and entry.is_dir():
            yield from _compiled_sources(entry)


@cache
def _sources_digest() -> bytes:
    """Numba notices an edit only in a function's own file, so the cache is keyed on all of them."""
    return hashlib.sha256(b"".join(_compiled_sources(files("thalweg")))).digest()


def _dispatcher(function: Any, **options: Any) -> Any:
    dispatcher = undisturbed(numba.njit(**options, **_OPTIONS), function)
    if dispatcher is not function:  # as it is under NUMBA_DISABLE_JIT
        private_apis.compile_through(dispatcher, undisturbed)
    return dispatcher


def _has_home() -> bool:
    """Without one, Numba would make a folder named "~" in the working folder."""
    try:
        return bool(Path.home())
    except RuntimeError:
        return False


def compiled(function: Any, key: bytes = b"") -> Any:
    """Compile on first call, without the GIL, cached on disk wherever a folder is writable."""

    def name_for(target: bytes) -> str:
        return f"{function.__name__}_{hashlib.sha256(_sources_digest() + target + key).hexdigest()[:12]}"

    dispatcher = _dispatcher(function)
    if dispatcher is not function and (numba.config.CACHE_DIR or _has_home()):
        private_apis.cache_on_disk(dispatcher, name_for)
    return dispatcher


def inlined(function: Callable[..., Any], early: bool = False) -> Any:
    """A helper of compiled loops, cached with them. One that takes functions must be inlined `early`."""
    return _dispatcher(function, forceinline=True, inline="always" if early else "never")


def _rebound(function: Any, names: Mapping[str, Any]) -> Any:
    return types.FunctionType(function.__code__, {**function.__globals__, **names}, function.__name__)


def _callees(function: Any) -> dict[str, Any]:
    names = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    return {name: f for name, f in names.items() if isinstance(f, types.FunctionType) and f is not function}


def _fingerprint(function: Any) -> bytes:
    """Changes with the function's code, and with every function and number that it reads."""
    code, callees = function.__code__, _callees(function)
    if (
        code.co_freevars
        or function.__defaults__
        or any(isinstance(c, types.CodeType) for c in code.co_consts)
    ):
        raise NotCompilable
    others = [function.__globals__.get(name) for name in code.co_names if name not in callees]
    if not all(
        isinstance(v, int | float | np.ufunc | types.BuiltinFunctionType | types.ModuleType | None)
        for v in others
    ):
        raise NotCompilable
    own = code.co_code + repr((code.co_consts, code.co_names, others)).encode()
    return own + b"".join(map(_fingerprint, callees.values()))


def _scalar_version(function: Any) -> Any:
    return inlined(_rebound(function, {name: _scalar_version(f) for name, f in _callees(function).items()}))


_specialised: dict[tuple[Any, bytes], Any] = {}


def specialised(loop: Any, formulas: object, methods: list[str]) -> Callable[..., Any]:
    """`loop(self, ...)` compiled with each named global bound to that method of `formulas`.

    Functions passed as arguments would miss Numba's disk cache in every process. Here the methods' code
    is part of the cache key instead, and `self` travels as a record of the object's numeric attributes.
    """
    functions = {name: getattr(type(formulas), name) for name in methods}
    key = repr(methods).encode() + b"".join(map(_fingerprint, functions.values()))
    if (loop, key) not in _specialised:
        versions = {name: _scalar_version(function) for name, function in functions.items()}
        _specialised[loop, key] = compiled(_rebound(loop, versions), key)
    numbers = {n: v for n, v in vars(formulas).items() if isinstance(v, int | float | np.number)}
    numbers = numbers or {"unused": 0.0}
    record = np.array([tuple(numbers.values())], dtype=[(name, np.float64) for name in numbers])[0]

    def call(*arguments: Any) -> Any:
        try:
            return _specialised[loop, key](record, *arguments)
        except (NumbaError, KeyError) as error:  # KeyError: an attribute that the record lacks
            raise NotCompilable from error

    return call
