"""Run plans on Dask's local scheduler or on the active client."""

import math
import operator
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any

import dask
import dask.threaded
from dask.task_spec import DataNode, Task, TaskRef

from thalweg._runtime.memory import allowance
from thalweg._runtime.private_apis import dask_scheduler
from thalweg._runtime.threads import Item, OutOfTime, Result, checkpoint, default_threads, each, using
from thalweg.partitions.plans import BadPartition, Derived, PerPartition, fresh_name
from thalweg.partitions.resources import ContextPool, SpillFile, is_disk_full

_FAN_IN = 8  # sums that one task adds; fixed, so that results do not depend on the workers
# Bytes of a few partitions' sums, each, that are quicker fetched than added by another task.
_SMALL_SUM = 2**20
_CONCURRENT_FITS = 4  # fits whose rounds overlap, so that workers are busy while the scheduler is
_POLL_SECONDS = 0.1  # between looks at the time limit
_LOCAL_BYTES = 2**28  # of rows that this process may hold between rounds


def add_up(*parts: Any) -> Any:
    """The sum of the parts that are not None, with lists added item by item.

    No part is changed, since Dask may need it again.
    """
    present = [part for part in parts if part is not None]
    if present and isinstance(present[0], list):
        return [add_up(*items) for items in zip(*present, strict=True)]
    return reduce(operator.add, present) if present else None


def _listed(*parts: Any) -> list[Any]:
    return list(parts)


class Workers:
    """The threads or cluster workers that evaluate plans on a collection of `count` partitions."""

    def __init__(self, collection: Any, count: int, threads: int | None = None) -> None:
        self.count = count
        self._get, self.on_cluster = dask_scheduler(collection)
        self.has_room = self.on_cluster  # for all rows; a cluster spills to disk by itself
        if not self.on_cluster:
            threads = threads or dask.config.get("num_workers", None) or default_threads()
            self._get = partial(self._get, num_workers=threads)
            if self._get.func is dask.threaded.get and not dask.config.get("pool", None):
                # Dask's own pool lasts as long as the process, and has no threads in a forked child.
                self._get = partial(self._get, pool=ContextPool(threads))
        if self.on_cluster:
            from distributed import secede

            # A fit that is itself a task, as in a grid search, must not hold a thread that its rounds need.
            with suppress(ValueError, KeyError):  # it is no task, or has given up its thread already
                secede()

    def expect(self, size: float) -> None:
        """Decide from the size of the rows, in bytes, whether they can stay in memory between rounds."""
        self.has_room = self.on_cluster or size <= min(_LOCAL_BYTES, allowance() / 2)

    def each(self, fit: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run independent fits: overlapping on a cluster, and in turn on one machine, to save memory."""
        with using(_CONCURRENT_FITS if self.on_cluster else 1):
            return each(fit, items)

    def total(self, plan: Derived, size: float = math.inf) -> Any:
        """The sum over the partitions, in a fixed order; None if none has rows. Each has `size` bytes."""
        return self._round(plan, add_up, 0 if size <= _SMALL_SUM and self.count <= _FAN_IN else _FAN_IN)

    def collect(self, plan: Derived) -> list[Any]:
        """Each partition's value."""
        return self._round(plan, _listed, 0)

    def keep(self, plan: Derived) -> PerPartition:
        """Evaluate a plan once and hold its values, in memory or on disk. Dask recomputes any it loses."""
        name = fresh_name("kept")
        keys = [(name, k) for k in range(self.count)]
        if self.on_cluster:
            return PerPartition(self._get(plan.tasks(dict(enumerate(keys))), keys, sync=False))
        if self.has_room:
            return PerPartition([DataNode(None, value) for value in self.collect(plan)])
        folder = Path(tempfile.mkdtemp(prefix="thalweg-", dir=dask.config.get("temporary-directory", None)))
        files = [SpillFile(folder / str(k)) for k in range(self.count)]
        kept = PerPartition([Task(None, SpillFile.load, file) for file in files])
        weakref.finalize(kept, shutil.rmtree, folder, ignore_errors=True)
        self.total(Derived(SpillFile.write, PerPartition(files), plan))
        return kept

    def share(self, value: Any) -> PerPartition:
        """Send a large value to the workers once, for use in many rounds."""
        shared = PerPartition.shared(value, self.count)
        if not self.on_cluster:
            return shared
        return PerPartition([self._get(shared.graph, shared.nodes[0].key, sync=False)] * self.count)

    def _round(self, plan: Derived, combine: Any, fan_in: int) -> Any:
        try:
            return self._reduce(plan, range(self.count), combine, fan_in)
        except (BadPartition, OutOfTime, CancelledError, MemoryError):
            raise
        except Exception as error:
            if is_disk_full(error) or (found := self._find_bad_partition(plan, range(self.count))) is None:
                raise
            raise found from error

    def _find_bad_partition(self, plan: Derived, suspects: range) -> BadPartition | None:
        """Find the partition that failed, which Dask does not tell, by bisection: at most one more read."""
        half = suspects[: max(1, len(suspects) // 2)]
        try:
            self._reduce(Derived(id, plan), half, add_up, _FAN_IN)
        except OutOfTime:
            return None
        except BadPartition as error:
            return error
        except Exception as error:
            if len(half) == 1:
                return BadPartition(half[0], f"{type(error).__name__}: {error}")
            return self._find_bad_partition(plan, half)
        return self._find_bad_partition(plan, suspects[len(half) :]) if len(suspects) > 1 else None

    def _reduce(self, plan: Derived, partitions: Sequence[int], combine: Any, fan_in: int) -> Any:
        """Evaluate a plan and combine its values in a tree of tasks; with a `fan_in` of 0, in the caller."""
        checkpoint()
        name = fresh_name("pass")
        keys: list[Any] = [(name, k) for k in partitions]
        graph = plan.tasks(dict(zip(partitions, keys, strict=True)))
        if combine is add_up and not self.on_cluster:
            # A running sum holds only a Hessian or so for each thread, however many partitions there are.
            for k in range(1, len(keys)):
                key = (name, "sum", k)
                graph[key], keys[0] = Task(key, add_up, TaskRef(keys[0]), TaskRef(keys[k])), key
            return self._get(graph, keys[0])
        while fan_in and len(keys) > 1:
            name, groups = fresh_name("sum"), [keys[k : k + fan_in] for k in range(0, len(keys), fan_in)]
            keys = [(name, k) for k in range(len(groups))]
            for key, group in zip(keys, groups, strict=True):
                graph[key] = Task(key, combine, *map(TaskRef, group))
        return combine(*(self._wait if self.on_cluster else self._get)(graph, keys))

    def _wait(self, graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
        # The last round is released only now. A message just before this one would hold it back for a batch.
        futures = self._latest = self._get(graph, keys, sync=False)
        # Dask's own timeouts leave reference cycles, which would keep the sums on the workers.
        finished = threading.Semaphore(0)
        try:
            for future in futures:
                future.add_done_callback(lambda _: finished.release())
            for _ in futures:
                while not finished.acquire(timeout=_POLL_SECONDS):
                    checkpoint()
            return futures[0].client.gather(futures)
        except BaseException:
            for future in futures:
                future.release()  # after Ctrl-C, this cancels the tasks that have not begun
            raise
