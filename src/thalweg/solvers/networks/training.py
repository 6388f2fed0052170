"""Mini-batch training of a network, until the watched loss stops falling."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import OutOfTime, each, spans, until
from thalweg.objectives.network import Network
from thalweg.solvers.solution import Watch

_BATCH = 256  # rows; from about here on, BLAS runs at full speed and Python's share of a step is small
_PART_ROWS = 128  # the fewest that a thread is given
_PART_COST = 1e7  # multiplications in scores; with their gradient, several times the waking of a thread
_MOST_PARTS = 8
_ROUND = (10, 100)  # steps between two looks at the watched loss: an epoch, within these limits
_PATIENCE = 0.25  # of the steps so far: progress that is slower than `tol` in these is a stall
_PLATEAU_STEPS, _PLATEAU_EPOCHS = 100, 10  # but a plateau is waited out for the longer of these
_NOISY = 4  # times as many steps on held-out rows, whose loss wanders when they are few
_PLATEAU_COST = 1e10  # multiplications, the most that such waiting may cost
_UPDATE_COST = 20  # multiplications that take as long as one weight's update
_SOLVED = 0.01  # of the first loss; a loss that falls towards 0 stalls against this
_OVERFITTED = 0.03  # risen by this share and past the training loss, it gets a third of the patience
_OUTVOTED = 20  # held-out rows from which the worst is forgiven, so that one outlier cannot end a fit
_STALLS = 2  # the last one ends the fit; earlier ones lower the rate
_EXPLODED = 1e3  # times the first loss: a run that ends here has blown up
_HARMED = 3.0  # and so has one that got here and never beat its start


class Optimizer(Protocol):
    """How gradients become steps."""

    w: Array  # where the next gradient is taken
    result: Array  # the weights to judge and return

    def batches(
        self, network: Network, rows: Array, size: int, random: np.random.Generator
    ) -> Iterator[tuple[Array, Array]]: ...

    def step(self, gradients: Array) -> None: ...

    def slow_down(self) -> bool:
        """Lower the rate, if the optimizer may."""


class TrainingPlan(NamedTuple):
    rows: Array  # to train on
    held_out: Array
    batch: int
    tol: float
    max_epochs: float
    random: np.random.Generator
    watch: Watch


@dataclass
class TrainingRun:
    w: Array  # the best so far
    steps: int = 0
    epochs: float = 0.0
    training: list[float] = field(default_factory=list)  # the mean loss of each round's batches
    watched: list[float] = field(default_factory=list)  # and the watched loss after it
    limit: str | None = None  # the parameter that cut the run short
    no_better_than_constant: bool = False  # no round beat a constant score
    overflowed: bool = False
    blew_up: bool = False  # which held-out outliers can mimic


def automatic_batch(network: Network) -> int:
    """With wide sparse rows, enough of them to outweigh the update of every weight."""
    return max(_BATCH, int(network.size / network.row_cost))


def _parts(network: Network, batch: int) -> int:
    """Pieces of a batch for threads. Their number follows from shapes alone, and so does the result."""
    if scipy.sparse.issparse(network.X):
        batch = min(batch, int(batch * network.row_cost / network.size))  # each writes a whole gradient
    return max(1, min(batch // _PART_ROWS, int(batch * network.row_cost / _PART_COST), _MOST_PARTS))


class _EarlyStopping:
    """Counts the times that the best loss has failed to fall by `tol`."""

    def __init__(self, first: float, least_patience: float, tol: float) -> None:
        self._first, self._least_patience, self._tol = first, least_patience, tol
        self._mark, self._marked = first, 0
        self.count, self.gain = 0, 1.0

    def has_stalled(self, best: float, latest: float, training: float, steps: int) -> bool:
        # With noisy targets most of the loss is there to stay, and the part removed is the yardstick.
        scale = min(best, self._first - best) + _SOLVED * self._first
        gain = (self._mark - best) / scale if scale > 0 else 0.0
        patience = max(self._least_patience, _PATIENCE * steps) / 2**self.count
        if latest > max(best + _OVERFITTED * scale, training):
            patience /= 3
        if gain > self._tol:
            self._mark, self._marked, self.gain = best, steps, gain
        elif steps - self._marked >= patience:
            self._mark, self._marked, self.count = best, steps, self.count + 1
            return True
        return False


def _stepper(network: Network, optimizer: Optimizer, parts: int) -> Callable[[Array, Array], float]:
    """A function that takes one step on a batch, and returns the batch's loss."""
    gradients = np.empty((parts, network.size), optimizer.w.dtype)
    layers, outs = network.layers(optimizer.w), [network.layers(gradient) for gradient in gradients]

    def step(rows: Array, shares: Array) -> float:
        jobs: list[Any] = list(zip(spans(len(rows), parts), outs, strict=True))
        loss = sum(each(lambda job: network.gradient(layers, rows[job[0]], shares[job[0]], job[1]), jobs))
        optimizer.step(gradients)
        return loss

    return step


def _watched_loss(
    network: Network, penalty: Array, plan: TrainingPlan
) -> tuple[Callable[[Array], float], float]:
    """The watched loss above its lowest possible value, as a function of the weights; and that value."""
    rows, held_out = plan.rows, plan.held_out
    watched = held_out if len(held_out) else rows
    floors = network.lowest_terms(watched)
    lowest = float(floors.sum())

    def excess(w: Array) -> float:
        terms = network.terms(w, watched) - floors
        if not len(held_out):
            return float(terms.sum() + penalty * w @ w / 2)
        if len(held_out) >= _OUTVOTED:
            terms[terms.argmax()] = 0.0
        return float(terms.sum())

    return excess, lowest


def train(network: Network, optimizer: Optimizer, penalty: Array, plan: TrainingPlan) -> TrainingRun:
    """Train with early stopping, and keep the weights at which the watched loss was lowest.

    That is the loss on the held-out rows or, without any, the objective on the others.
    """
    rows, held_out, batch, tol, max_epochs, random, watch = plan
    excess, lowest = _watched_loss(network, penalty, plan)
    epoch = -(-len(rows) // batch)
    length = max(_ROUND[0], min(epoch, _ROUND[1]) if len(held_out) else epoch)
    most_steps = np.ceil(max_epochs * epoch)
    batches = optimizer.batches(network, rows, batch, random)
    step = _stepper(network, optimizer, _parts(network, batch))
    run = TrainingRun(optimizer.result.copy())
    first = best = latest = excess(run.w)
    affordable = _PLATEAU_COST / (batch * network.row_cost + _UPDATE_COST * network.size)
    plateau = min(max(_PLATEAU_STEPS * (_NOISY if len(held_out) else 1), _PLATEAU_EPOCHS * epoch), affordable)
    stalls = _EarlyStopping(first, max(2 * length, plateau), tol)
    while not run.limit:
        losses = []
        try:
            with until(watch.deadline):
                for chosen, shares in islice(batches, int(min(length, most_steps - run.steps))):
                    losses.append(step(chosen, shares))
        except OutOfTime:
            run.limit = "max_time"
        if not losses:
            break
        run.steps += len(losses)
        run.training.append(sum(losses) / len(losses))
        run.overflowed = not (math.isfinite(run.training[-1]) and np.isfinite(optimizer.result).all())
        if run.overflowed:
            break
        latest = excess(optimizer.result)
        run.watched.append(latest + lowest)
        if latest < best:
            best, run.w[:] = latest, optimizer.result
        stalled = stalls.has_stalled(best, latest, run.training[-1] - lowest, run.steps)
        if stalled and not (stalls.count < _STALLS and optimizer.slow_down()):
            break
        if run.steps >= most_steps:
            run.limit = "max_epochs"
        if watch.show:
            watch.show(stalls.gain, tol)
    run.no_better_than_constant = best >= excess(np.zeros_like(run.w)) > 0
    harmed = best == first and max(run.training, default=lowest) - lowest > _HARMED * first
    run.blew_up = first > 0 and (harmed or not latest <= _EXPLODED * first)
    run.epochs = run.steps / epoch
    return run
