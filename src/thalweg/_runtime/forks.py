"""Keep forked children from hanging.

A child has only the thread that forked. It would wait for ever for a lock that another thread held at that
moment. So Thalweg's own locks are renewed in the child, and a fork waits for those that cannot be.
"""

# These two take their own locks before a fork. Hooks run last one first, so ours then waits without them.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from thalweg._runtime.private_apis import compiler_locks, imports_under_way

# What a fit may import on its way. The user's own imports may be waiting for the fork, so they do not count.
_PACKAGES = {"thalweg", "numba", "llvmlite", "numpy", "scipy", "sklearn", "polars", "dask", "psutil", "rich"}
_POLL_SECONDS = 0.01
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC
_IMPORTED_IN = os.getpid()


class Lock:
    """A reentrant lock that is free in a forked child, unless the thread that forked holds it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def _free_from_lost_thread(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()
no_fork = threading.RLock()  # for short changes to what the whole process shares; a fork waits for it
_held_for_fork: dict[int, ExitStack] = {}  # by the thread that forks


def on_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, on the systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def is_forked() -> bool:
    """Whether this process is a copy of its parent. Only Linux tells of a fork before Thalweg's import."""
    with suppress(OSError):
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        return bool(flags & _FORKED_WITHOUT_EXEC) or os.getpid() != _IMPORTED_IN
    return os.getpid() != _IMPORTED_IN


def _others_are_importing() -> bool:
    others = {thread.ident for thread in threading.enumerate()} - {threading.get_ident(), None}
    return any(
        owner in others and name.partition(".")[0] in _PACKAGES for name, owner in imports_under_way().items()
    )


def _prepare() -> None:
    """Half a module or half a compilation is of no use to the child, so they finish first."""
    held = _held_for_fork[threading.get_ident()] = ExitStack()
    while True:
        for lock in [*compiler_locks(), no_fork]:
            held.enter_context(lock)
        if not _others_are_importing():
            return
        held.close()  # an import may need the compiler
        time.sleep(_POLL_SECONDS)


def _release() -> None:
    _held_for_fork.pop(threading.get_ident(), ExitStack()).close()


def _start_child() -> None:
    _release()
    for lock in _locks:
        lock._free_from_lost_thread()


on_fork(before=_prepare, after_in_parent=_release, after_in_child=_start_child)
