"""The executor for a Dask cluster. Workers hold the stored values, and recompute those that are lost."""

import logging
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from itertools import cycle
from operator import getitem
from pathlib import Path
from typing import Any

import dask
from dask.sizeof import sizeof
from distributed import Client, Future, KilledWorker

from thalweg import __version__
from thalweg._runtime import private_apis, threads
from thalweg._runtime.progress import progress_bar
from thalweg._runtime.text import spell_size
from thalweg.partitions.executors.base import Task, TaskResult
from thalweg.tables.messages import quote

_CONNECTING, _WAITING_FOR_WORKERS = 4, 20  # seconds
_ONE_TASKS_SHARE = 0.3  # of a worker's memory; Dask starts to spill at twice that


@dataclass(frozen=True)
class _InMemory:
    value: Any

    def load(self) -> Any:
        return self.value

    def __sizeof__(self) -> int:
        return sizeof(self.value)

    def __str__(self) -> str:
        return "a part of the table"


class _WorkerContext:
    """Limits what one task stores, since Dask cannot spill any of it until the task ends."""

    def __init__(self, item: Any) -> None:
        self.item, self.size, self.limit = item, 0, private_apis.dask_worker_memory()

    def store(self, value: Any) -> _InMemory:
        self.size += sizeof(value)
        if self.limit and self.size > _ONE_TASKS_SHARE * self.limit:
            raise ValueError(
                f"{self.item} is too large for one worker with {spell_size(self.limit)} of memory. Split it "
                "into several files, or leave out --scheduler."
            )
        return _InMemory(value)

    def advance(self, share: float) -> None:
        """Ignored: the progress bar counts whole tasks."""


def _run_on_worker(task: Task, item: Any, arguments: _InMemory) -> tuple[Any, ...]:
    with threads.using(1):
        handles, value = task(_WorkerContext(item), item, *arguments.load())
    return (len(handles), value), *handles


@dataclass
class ClusterExecutor:
    client: Client
    verbose: bool

    def run(self, title: str, task: Task, items: Sequence[Any], *arguments: Any) -> Iterator[TaskResult]:
        submit, workers = self.client.submit, self.client.nthreads()
        shared = submit(copy, _InMemory(arguments), pure=False)  # unlike scattered data, it outlives a worker
        # Left to itself, Dask would keep all parts of one file on the worker that has read it.
        crowded = len(set().union(*self._holders(items))) < min(len(workers), len(items))
        homes, pending = cycle(sorted(workers)), deque[tuple[Future, Future]]()

        def finished(count: int) -> TaskResult:
            whole, head = pending.popleft()
            size, value = head.result()
            show(count / len(items), f"{count / len(items):.0%}")
            return TaskResult([submit(getitem, whole, 1 + k, pure=False) for k in range(size)], value)

        with progress_bar(self.verbose, title) as show:
            for count, item in enumerate(items, 1):
                home = {"workers": [next(homes)], "allow_other_workers": True} if crowded else {}
                whole = submit(_run_on_worker, task, item, shared, pure=False, **home)
                pending.append((whole, submit(getitem, whole, 0, pure=False)))
                if len(pending) > 4 * sum(workers.values()):  # so that results do not pile up
                    yield finished(count - len(pending) + 1)
            while pending:
                yield finished(len(items) - len(pending) + 1)

    def _holders(self, items: Sequence[Any]) -> list[Any]:
        held = [item for item in items if isinstance(item, Future)]
        return list(self.client.who_has(held).values()) if held else [self.client.nthreads()]

    def drop(self, handles: list[Any]) -> None:
        handles.clear()


@contextmanager
def cluster_executor(address: str, paths: Sequence[str], verbose: bool) -> Iterator[ClusterExecutor]:
    """An executor for this cluster, which fits also use in this context. Workers must see all `paths`."""
    try:
        with warnings.catch_warnings(action="ignore", category=private_apis.dask_version_warning()):
            client = Client(address, timeout=_CONNECTING, set_as_default=False)
    except OSError:
        raise OSError(
            f"no Dask scheduler answers at {address}. Start one with `dask scheduler`, and give the address "
            "that it prints."
        ) from None
    except ValueError:
        raise ValueError(
            f"--scheduler needs an address such as tcp://host:8786, not {quote(address)}."
        ) from None
    try:
        with (
            _dask_silenced(),  # it would log a traceback for each of the faults below
            client,
            client.as_current(),
            # A client in Dask's settings cannot be pickled, which would keep local workers from restarting.
            dask.config.set(scheduler="dask.distributed"),
        ):
            _check_workers(client, address, paths)
            yield ClusterExecutor(client, verbose)
    except KilledWorker:
        raise OSError(
            "several workers died on the same task, most likely for lack of memory. Give them more, or lower "
            "--memory."
        ) from None
    except (CancelledError, private_apis.dask_connection_error()):
        raise OSError(f"the scheduler at {address} went away, or cancelled the work.") from None


@contextmanager
def _dask_silenced() -> Iterator[None]:
    with ExitStack() as undo:
        for handler in logging.getLogger("distributed").handlers:
            undo.callback(handler.setLevel, handler.level)
            handler.setLevel(logging.CRITICAL)
        yield


def _check_workers(client: Client, address: str, paths: Sequence[str]) -> None:
    def look() -> tuple[str | None, list[int | None]]:  # local, so that it runs without Thalweg too
        try:
            installed = version("thalweg")
        except PackageNotFoundError:
            installed = None
        return installed, [Path(path).stat().st_size if Path(path).is_file() else None for path in paths]

    try:
        client.wait_for_workers(1, timeout=_WAITING_FOR_WORKERS)
    except TimeoutError:
        raise OSError(f"the scheduler has no workers. Start some with `dask worker {address}`.") from None
    _, expected = look()
    for worker, (installed, sizes) in client.run(look).items():
        if installed != __version__:
            found = f"Thalweg {installed}" if installed else "no Thalweg"
            raise OSError(f"the worker at {worker} has {found}. Install version {__version__} there.")
        for path, size, own in zip(paths, sizes, expected, strict=True):
            if size != own:
                raise OSError(
                    f"the worker at {worker} {'cannot see' if size is None else 'sees another'} {path}. "
                    "Every worker needs the files under the same path, as on a shared drive."
                )
