"""Every use of something that Numba, Dask or Python does not promise to keep.

`tests/runtime/test_private_apis.py` checks each against the installed versions. Each function imports its
library itself, so importing this module loads neither Numba nor Dask.
"""

import importlib
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from typing import Any

# Numba


def cache_on_disk(dispatcher: Any, name_for: Callable[[bytes], str]) -> None:
    """What `cache=True` does, with files that are named `name_for(processor and Numba's version)`.

    Numba numbers the files of one name without a lock, so processes that save at once can take each other's.
    With a name for each processor, such a file holds at worst another signature, which loading notices.
    """
    import numba

    target = repr((numba.__version__, dispatcher.targetctx.codegen().magic_tuple()))
    dispatcher.py_func.__qualname__ = name_for(target.encode())
    with suppress(RuntimeError, OSError, ValueError):  # no folder is writable, or suits the source's archive
        dispatcher._cache = _forgiving_cache()(dispatcher.py_func)


@cache
def _forgiving_cache() -> type:
    from numba.core.caching import FunctionCache

    class ForgivingCache(FunctionCache):
        """A damaged file or a full disk costs only the time to compile."""

        def load_overload(self, sig: Any, target_context: Any) -> Any:
            try:
                found = super().load_overload(sig, target_context)
            except Exception:  # a damaged pickle can raise anything
                with suppress(OSError):
                    self.flush()
                return None
            return found if found and found.signature.args == tuple(sig) else None

        def save_overload(self, sig: Any, data: Any) -> None:
            with suppress(Exception):
                super().save_overload(sig, data)

    return ForgivingCache


def compile_through(dispatcher: Any, run: Callable[..., Any]) -> None:
    """Have the dispatcher compile, or load from the cache, by `run(compile, signature)`."""
    dispatcher.compile = partial(run, dispatcher.compile)


def compiler_locks() -> list[AbstractContextManager[Any]]:
    """The locks of Numba and LLVM, in the order in which compiling takes them, as far as they are loaded."""
    numba_lock = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    llvm = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
    return [numba_lock, llvm._lock] if numba_lock and llvm else []


# Python


def imports_under_way() -> dict[str, int | None]:
    """The modules that are being imported, each with the identifier of the thread that holds its lock."""
    locks = vars(importlib)["_bootstrap"]._module_locks.copy()
    return {name: lock.owner for name, reference in locks.items() if (lock := reference())}


# Dask


def dask_scheduler(collection: Any) -> tuple[Callable[..., Any], bool]:
    """The `get` function that would compute this collection, and whether it is that of a cluster's client."""
    from dask.base import get_scheduler

    get = get_scheduler(collections=[collection])
    return get, hasattr(getattr(get, "__self__", None), "scheduler")


def dask_worker_memory() -> int | None:
    """The limit in bytes of the worker that runs this task."""
    from distributed import get_worker

    return get_worker().memory_manager.memory_limit


def dask_version_warning() -> type[Warning]:
    """What a client issues if its libraries differ from the cluster's."""
    from distributed.versions import VersionMismatchWarning

    return VersionMismatchWarning


def dask_connection_error() -> type[OSError]:
    """What a client raises when its scheduler has gone."""
    from distributed.comm import CommClosedError

    return CommClosedError
