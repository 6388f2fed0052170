"""The interface between tasks and the executors that run them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol


class Handle(Protocol):
    """A value that a task has stored, on disk or in a worker's memory."""

    def load(self) -> Any:
        """The value."""


class TaskContext(Protocol):
    """What an executor offers to a running task."""

    def store(self, value: Any) -> Handle:
        """Store a value for later tasks."""

    def advance(self, share: float) -> None:
        """Report what share of the task is done."""


class TaskResult(NamedTuple):
    handles: list[Any]  # outside a task they may be futures, which become handles again in later tasks
    value: Any  # small, since it is sent back to the caller


Task = Callable[..., TaskResult]  # task(context, item, *arguments)


class Executor(Protocol):
    def run(self, title: str, task: Task, items: Sequence[Any], *arguments: Any) -> Iterator[TaskResult]:
        """Run the task on each item, under a progress bar with this title. The results come in order."""

    def drop(self, handles: list[Any]) -> None:
        """Free the stored values, and empty the list."""
