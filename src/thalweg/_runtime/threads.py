"""One pool of threads for the process, with BLAS held at one thread while it works."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple, TypeVar

from thalweg._runtime import blas, limits
from thalweg._runtime.forks import no_fork, on_fork
from thalweg._runtime.memory import keep_freed_memory

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 256  # the pool starts threads on demand, so this only caps overlapping fits


class OutOfTime(Exception):
    """The deadline has passed, or the caller has stopped waiting for this work."""


class _Scope(NamedTuple):
    threads: int = 0  # outside `using`
    deadline: float = math.inf
    abandoned: tuple[list[bool], ...] = ()  # a flag for each `fold` that the work runs under


def _hold_own_blas() -> None:
    blas.hold(blas.libraries().per_thread)


class _Process:
    """What all fits in a process share. A forked child has none of the threads, so it starts anew."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(_MOST_THREADS, "thalweg", initializer=_hold_own_blas)
        self.fits = 0
        self.blas_threads: list[int] = []  # as they were before the fits


_scope: ContextVar[_Scope] = ContextVar("scope", default=_Scope())  # noqa: B039 (immutable)
_process = _Process()


def _start_anew() -> None:
    global _process
    if _process.fits:
        blas.restore(blas.libraries().shared, _process.blas_threads)
    _process = _Process()


on_fork(after_in_child=_start_anew)


def default_threads() -> int:
    """The choice of an enclosing `using`, or else as many threads as all limits from outside allow.

    `threadpool_limits` shows in the counts of the BLAS and OpenMP libraries.
    """
    if chosen := _scope.get().threads:
        return chosen
    libraries = blas.libraries()
    with no_fork:
        shared = _process.blas_threads if _process.fits else blas.counts(libraries.shared)
    return min([limits.cores(), *shared, *blas.counts(libraries.per_thread + libraries.openmp)])


@contextmanager
def _changed_scope(**changes: Any) -> Iterator[None]:
    token = _scope.set(_scope.get()._replace(**changes))
    try:
        yield
    finally:
        _scope.reset(token)


@contextmanager
def using(threads: int | None) -> Iterator[None]:
    """Run `each` and `fold` on this many threads. None leaves an enclosing choice, or takes the default."""
    keep_freed_memory()
    libraries, process, scope = blas.libraries(), _process, _scope.get()
    scope = _Scope(threads or default_threads(), scope.deadline, scope.abandoned)
    with no_fork:  # a child finds BLAS either held or restored
        if not process.fits:
            process.blas_threads = blas.hold(libraries.shared)
        process.fits += 1
    own_threads = blas.hold(libraries.per_thread)
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)
        blas.restore(libraries.per_thread, own_threads)
        with no_fork:
            process.fits -= 1
            if not process.fits:
                blas.restore(libraries.shared, process.blas_threads)


def until(deadline: float) -> Any:
    """A context in which `checkpoint` raises once `time.perf_counter()` passes the deadline."""
    return _changed_scope(deadline=deadline)


def checkpoint() -> None:
    scope = _scope.get()
    if time.perf_counter() > scope.deadline or any(scope.abandoned):
        raise OutOfTime


def _started(work: Callable[..., Result], *arguments: Any) -> Future[Result] | None:
    """The pool closes when the main thread ends, while other threads may still be fitting."""
    try:
        return _process.pool.submit(work, *arguments)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
        return None


def fold(work: Callable[[Item], Result], items: Sequence[Item], take: Callable[[Result], None]) -> None:
    """Hand `work(item)` to `take` in the order of `items`, whichever thread finishes first.

    The calling thread works too. So calls may nest without deadlock, and Ctrl-C is seen between items.
    """
    scope = _scope.get()
    helpers = min(scope.threads, len(items)) - 1
    if helpers <= 0:
        for item in items:
            checkpoint()
            take(work(item))
        return

    tickets = itertools.count()
    finished: dict[int, Result] = {}
    taken = 0
    lock = threading.Lock()
    abandoned: list[bool] = []
    failures: list[BaseException] = []

    def drain() -> None:
        nonlocal taken
        try:
            while (index := next(tickets)) < len(items):
                checkpoint()
                finished[index] = work(items[index])
                with lock:
                    while taken in finished:
                        take(finished.pop(taken))
                        taken += 1
        except Exception as failure:
            failures.append(failure)
            abandoned.append(True)

    inner_threads = max(1, scope.threads // len(items))
    with _changed_scope(threads=inner_threads, abandoned=(*scope.abandoned, abandoned)):
        try:
            futures = [_started(copy_context().run, drain) for _ in range(helpers)]
            drain()
            for future in futures:
                if future and not future.cancel():
                    future.result()
        finally:
            abandoned.append(True)
    if failures:
        raise failures[0]


def undisturbed(work: Callable[..., Result], *arguments: Any) -> Result:
    """Do work that must not or cannot be left half done. Ctrl-C ends the wait for it, while it runs on."""
    on_main = threading.current_thread() is threading.main_thread()
    future = _started(work, *arguments) if on_main else None
    return future.result() if future else work(*arguments)


def each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    results: list[Result] = []
    fold(work, items, results.append)
    return results


def spans(length: int, pieces: int) -> list[slice]:
    """`range(length)` cut into at most `pieces` runs of nearly equal length."""
    pieces = max(1, min(pieces, length))
    return [slice(length * k // pieces, length * (k + 1) // pieces) for k in range(pieces)]
