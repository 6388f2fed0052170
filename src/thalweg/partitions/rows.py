"""Rows that stay in their partitions. Each is a `LocalRows` on its worker, and runs the same passes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from operator import getitem
from typing import Any, Self

from thalweg._runtime.arrays import Array
from thalweg.matrices import MatrixInfo
from thalweg.objectives.rows import LocalRows, Rows, State, Task, column_moments
from thalweg.partitions.plans import Derived
from thalweg.partitions.workers import Workers

_ROUND_COST, _PARTITION_COST = 1e7, 1e6  # nanoseconds that Dask takes for a round, and for each task in it
_READING = 4  # products that reading a partition anew costs, at the least


@dataclass(frozen=True)
class Outline(MatrixInfo):
    """The shape of a partitioned matrix, and the costs of one product and of XᵀX over all partitions."""

    shape: tuple[int, int]
    product: float
    gram: float
    collinear: bool = False

    def __add__(self, below: "Outline") -> "Outline":
        shape = self.shape[0] + below.shape[0], self.shape[1]
        return Outline(shape, self.product + below.product, self.gram + below.gram, self.collinear)

    def product_cost(self, outputs: int = 1) -> float:
        return self.product * (1 if outputs == 1 else 2 + 0.2 * outputs)

    def gram_cost(self) -> float:
        return self.gram


def _together(*sums: list[Any]) -> list[list[Any]]:
    return list(sums)


class PartitionedRows(Rows):
    """`plan` gives a partition's rows. A state is a plan too, so it takes no memory and can be replayed."""

    X: Outline
    in_memory = False

    def __init__(
        self, workers: Workers, plan: Derived, X: Outline, outputs: int, has_offset: bool = False
    ) -> None:
        super().__init__(X, outputs, has_offset)
        self.workers, self.plan = workers, plan
        self.n_partitions = self.n_blocks = workers.count
        self.round_cost = _ROUND_COST + _PARTITION_COST * workers.count
        self.round_cost += 0.0 if workers.has_room else _READING * X.product
        self._waiting: list[Derived] = []
        self._answers: dict[Hashable, tuple[Derived, list[Any]]] = {}  # a plan keeps its identity in use

    def like(self, other: "PartitionedRows | None") -> "PartitionedRows":
        """Share what depends on X and the weights alone with `other`, or find it out in the first round."""
        if other is None:
            self.schedule(column_moments)
        else:
            self.cache = other.cache
        return self

    def narrowed(self, columns: Array) -> Self:
        share = len(columns) / self.n_features
        outline = Outline((self.n_samples, len(columns)), self.X.product, self.X.gram * share**2)
        plan = Derived(LocalRows.narrowed, self.plan, columns)
        return type(self)(self.workers, plan, outline, self.n_outputs, self.has_offset)

    def _pass(self, item: int, task: Task, states: tuple[State, ...], message: dict[str, Any]) -> Derived:
        return Derived(getitem, Derived(LocalRows.run_in_place, self.plan, task, *states, **message), item)

    def derive(self, task: Task, *states: State | None, **message: Any) -> State:
        return self._pass(0, task, states, message)

    def field(self, state: State, name: str) -> State:
        return Derived(LocalRows.field, self.plan, state, name)

    def keep(self, state: State) -> State:
        return self.workers.keep(state)

    def schedule(self, task: Task, *states: State | None, **message: Any) -> None:
        self._waiting.append(self._pass(1, task, states, message))

    def sum_over_partitions(self, function: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
        return self._total_of(Derived(function, self.plan, *arguments))

    def _total_of(self, plan: Derived) -> Any:
        """One round, for sums that are at most as large as a Hessian."""
        return self.workers.total(plan, size=8 * (self.n_features * self.n_outputs) ** 2)

    def run_in_place(self, task: Task, *states: State | None, **message: Any) -> tuple[State, list[Any]]:
        wanted = self._pass(1, task, states, message)
        if wanted.identity not in self._answers:
            plans, self._waiting = {plan.identity: plan for plan in (wanted, *self._waiting)}, []
            # Sums that were scheduled at a point are of no use once the fit has moved on.
            self._answers = {key: found for key, found in self._answers.items() if _is_stateless(found[0])}
            sums = self._total_of(Derived(_together, *plans.values()))
            self._answers.update(zip(plans, zip(plans.values(), sums, strict=True), strict=True))
        return self.derive(task, *states, **message), self._answers.pop(wanted.identity)[1]


def _is_stateless(sums: Derived) -> bool:
    _rows, _task, *states = sums.arguments[0].arguments
    return not states
