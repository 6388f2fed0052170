"""Values that exist once for each partition, and the Dask tasks that compute them.

A whole plan is one task for each partition, so nothing but its result ever leaves the worker.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any
from uuid import uuid4

import dask.array
import numpy as np
from dask.task_spec import Task, TaskRef

from thalweg._runtime import threads


class BadPartition(ValueError):
    """The partition with this `index` cannot be read or used, for this `reason`."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(index, reason)
        self.index, self.reason = index, reason

    def __str__(self) -> str:
        return f"In partition {self.index} (counting from 0): {self.reason}"


def fresh_name(kind: str) -> str:
    return f"thalweg-{kind}-{uuid4().hex}"


def _itself(value: Any) -> Any:
    return value


class PerPartition:
    """Values that Dask holds or computes: for each partition a literal, a future or a node over `graph`."""

    def __init__(self, nodes: Sequence[Any], graph: Mapping[Any, Any] | None = None, name: str = "") -> None:
        self.nodes, self.graph, self.identity = nodes, graph or {}, name or fresh_name("input")

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return PerPartition, ((), None, self.identity)  # a worker is handed its own value, by this name

    @classmethod
    def shared(cls, value: Any, count: int) -> "PerPartition":
        """One value for all `count` partitions, which is sent to each worker only once."""
        key = fresh_name("shared")
        return cls([TaskRef(key)] * count, Derived(_itself, value).tasks({0: key}))


class Derived:
    """A plan: a pure function, to be called on each partition.

    Arguments that are `PerPartition` or `Derived` stand for that partition's value.
    None stands for a partition without rows: if the first argument is None, so is the result.
    """

    def __init__(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> None:
        self.function, self.arguments, self.keywords = function, arguments, keywords
        # Equal for plans that make the same calls on the same objects, which are then made only once.
        self.identity = (
            id(function),
            *map(_identity, arguments),
            *keywords,
            *map(_identity, keywords.values()),
        )
        self._token = uuid4().int

    def __dask_tokenize__(self) -> int:
        return self._token  # or Dask would hash the arguments, which takes time and fails for some

    def inputs(self) -> Iterator[PerPartition]:
        for argument in (*self.arguments, *self.keywords.values()):
            if isinstance(argument, Derived):
                yield from argument.inputs()
            elif isinstance(argument, PerPartition):
                yield argument

    def tasks(self, keys: Mapping[int, Any]) -> dict[Any, Any]:
        """A graph in which `keys[k]` is the value for partition k."""
        inputs = {values.identity: values for values in self.inputs()}
        graph: dict[Any, Any] = {}
        for values in inputs.values():
            graph.update(values.graph)
        for k, key in keys.items():
            nodes = (values.nodes[k] for values in inputs.values())
            graph[key] = Task(key, _evaluate, self, k, tuple(inputs), *nodes)
        return graph

    def as_array(self, row_counts: Sequence[float], empty: Any) -> dask.array.Array:
        """A lazy Dask array with a chunk for each partition. `empty` is such a chunk without rows."""
        name = fresh_name("array")
        keys = {k: (name, k, 0)[: empty.ndim + 1] for k in range(len(row_counts))}
        chunks = tuple(row_counts), *((size,) for size in empty.shape[1:])
        return dask.array.Array(self.tasks(keys), name, chunks, meta=empty)


def _identity(value: Any) -> Hashable:
    if isinstance(value, Derived | PerPartition):
        return value.identity
    return (value,) if isinstance(value, int | float | str) else id(value)


def _value(plan: Any, known: dict[Hashable, Any]) -> Any:
    if not isinstance(plan, Derived | PerPartition):
        return plan
    if (key := plan.identity) not in known:
        assert isinstance(plan, Derived)
        arguments = [_value(argument, known) for argument in plan.arguments]
        keywords = {name: _value(item, known) for name, item in plan.keywords.items()}
        known[key] = None if arguments[0] is None else plan.function(*arguments, **keywords)
    return known[key]


def _evaluate(plan: Derived, index: int, names: tuple[str, ...], *values: Any) -> Any:
    try:
        with threads.using(1), np.errstate(all="ignore"):  # Dask gives each task one thread
            return _value(plan, dict(zip(names, values, strict=True)))
    except (ValueError, TypeError) as error:
        raise BadPartition(index, str(error)) from error
