"""The executor for this machine: threads, and scratch files that do not outlive the fit."""

import os
import signal
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask

from thalweg._runtime.progress import progress_bar
from thalweg.partitions.executors.base import Task, TaskResult
from thalweg.partitions.resources import ContextPool, SpillFile, is_disk_full

_ON_DISK = "/var/tmp"  # where /tmp is a file system in memory, this one is not
_ENDINGS = ("SIGTERM", "SIGHUP")


@dataclass
class _LocalContext:
    executor: "LocalExecutor"
    advance: Callable[[float], None]

    def store(self, value: Any) -> SpillFile:
        if self.executor.closing:
            raise CancelledError
        file = SpillFile(self.executor.folder / uuid4().hex)
        file.write(value)
        return file


@dataclass
class LocalExecutor:
    folder: Path
    pool: ContextPool
    threads: int
    verbose: bool
    closing: bool = False

    def run(self, title: str, task: Task, items: Sequence[Any], *arguments: Any) -> Iterator[TaskResult]:
        shares, pending = [0.0] * len(items), deque[Future[TaskResult]]()

        def advance(number: int, share: float) -> None:
            shares[number] = share
            show(done := sum(shares) / len(shares), f"{done:.0%}")

        def run_one(number: int) -> TaskResult:
            result = task(_LocalContext(self, partial(advance, number)), items[number], *arguments)
            advance(number, 1.0)
            return result

        with progress_bar(self.verbose, title) as show:
            for number in range(len(items)):
                pending.append(self.pool.submit(run_one, number))
                if len(pending) > 2 * self.threads:  # so that results do not pile up
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def drop(self, handles: list[Any]) -> None:
        while handles:
            handles.pop().path.unlink()

    def close(self) -> None:
        """Wait for the tasks that have begun, so that none writes while the folder is removed."""
        self.closing = True
        self.pool.shutdown(cancel_futures=True)


@contextmanager
def local_executor(threads: int, verbose: bool) -> Iterator[LocalExecutor]:
    """An executor with its own threads and scratch folder, which fits on Dask also use in this context."""
    parent = _scratch_parent()
    try:
        with _unwinding_on_signals(), ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="thalweg-", dir=parent))
            executor = LocalExecutor(Path(folder), ContextPool(threads), threads, verbose)
            stack.callback(executor.close)
            stack.enter_context(
                dask.config.set(scheduler="threads", pool=executor.pool, temporary_directory=folder)
            )
            yield executor
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise OSError(
            f"there is no room left for scratch files in {parent}. Free some, or set TMPDIR to a folder on a "
            "larger disk."
        ) from None


def _scratch_parent() -> str:
    if chosen := dask.config.get("temporary-directory", None) or os.environ.get("TMPDIR"):
        if not Path(chosen).is_dir():
            raise ValueError(f"there is no folder {chosen} for scratch files. Set TMPDIR to one that exists.")
        return str(chosen)
    return _ON_DISK if os.access(_ON_DISK, os.W_OK) else tempfile.gettempdir()


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Left alone, these signals would end Python without any cleaning up."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for ending in (getattr(signal, name) for name in _ENDINGS if hasattr(signal, name)):
                if signal.getsignal(ending) is signal.SIG_DFL:
                    stack.callback(signal.signal, ending, signal.SIG_DFL)
                    signal.signal(ending, lambda number, _: sys.exit(128 + number))
        yield
