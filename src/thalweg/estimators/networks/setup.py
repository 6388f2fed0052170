"""Validated data as the objective, first weights and step rule of one network."""

import math
from dataclasses import replace

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.estimators.networks.units import raw_columns, score_units, standard_columns
from thalweg.estimators.training import Targets
from thalweg.losses import Squared
from thalweg.objectives.network import Activation, Layer, Network
from thalweg.solvers.classical.steps import Diverged, Step
from thalweg.solvers.networks.adam import Adam
from thalweg.solvers.networks.plain import TextbookSGD
from thalweg.solvers.networks.training import TrainingPlan, TrainingRun, train

_PENALTY = 0.2  # over the number of rows, in the network's own units
_MOST_PENALTY = 1e-3  # more would keep a handful of rows from being learnt
# Hidden layers start at this share of the size that keeps a signal, for a smooth first model.
_HIDDEN_SCALE = 0.5
_OUTPUT_SCALE = 0.1  # the output layer starts this much smaller, and so near the best constant
_STEEP_RATE = 0.03  # of the usual steps, for a steep loss that starts near its minimum
_ENOUGH_ROWS = 200  # a share of fewer would be too small to judge by, and missed in training
_HELD_OUT = (0.1, 50, 5000)  # a share of the rows; the fewest; the most, past which they only cost time


def hold_out(
    targets: Targets, fraction: float | None, stratify: bool, random: np.random.Generator
) -> tuple[Array, Array]:
    """The rows to train on and those to watch. Every class keeps at least half of its rows."""
    rows = random.permutation(np.flatnonzero(targets.weights))
    if fraction is None:
        share, fewest, most = _HELD_OUT
        fraction = min(max(share, fewest / len(rows)), most / len(rows)) if len(rows) >= _ENOUGH_ROWS else 0.0
    members = targets.y[rows] > 0
    strata = members.argmax(axis=1) + members[:, 0] * members.shape[1] if stratify else np.zeros(len(rows))
    held = np.zeros(len(rows), bool)
    for stratum in np.unique(strata):
        places = np.flatnonzero(strata == stratum)
        held[places[: int(fraction * len(places) + 1e-9)]] = True
    return np.sort(rows[~held]), np.sort(rows[held])


class NetworkSetup:
    """With `step="auto"` the columns, scores and loss all have a size near 1. Other steps see them raw."""

    def __init__(
        self,
        X: Array,
        targets: Targets,
        sizes: tuple[int, ...],
        activation: Activation,
        alpha: float | None,
        step: Step,
        *,
        numeric: bool,
        names: Array | None,
    ) -> None:
        loss, y, weights = targets.loss, targets.y, targets.weights
        shares, self._step = weights / weights.sum(), step
        level, spread, excess = score_units(targets, numeric)
        if step == "auto":
            self._columns = standard_columns(X, shares, alpha or 0.0, names)
            self.unit = float(excess.sum())  # of the loss
        else:
            self._columns, spread, self.unit = raw_columns(X, shares, names), np.ones_like(spread), 1.0
        importance = np.full(len(level), 1 / self.unit)
        if step == "auto" and alpha is None and numeric:
            importance = 1 / (len(excess) * excess)  # a target in grams must not drown one in tonnes
        self.network = Network(
            sizes, activation, loss, self._columns.X, y, weights, level, spread, importance
        )
        # With one dominant class the loss is small, but scores keep their size: the penalty must not shrink.
        self._default_penalty = min(_PENALTY / np.count_nonzero(weights), _MOST_PENALTY) / (
            1 if numeric else min(self.unit, 1)
        )
        self._alpha, self._penalties = alpha, self._penalty(alpha)

    def _zeros(self) -> tuple[Array, list[Layer]]:
        w = np.zeros(self.network.size, self.network.X.dtype)
        return w, self.network.layers(w)

    def _penalty(self, alpha: float | None) -> Array:
        """For each parameter. A given `alpha` applies to the coefficients in the user's units."""
        penalty, layers = self._zeros()
        for depth, (coefficients, _) in enumerate(layers, 1):
            if alpha is None:
                coefficients[:] = self._default_penalty
            else:
                inward = 1 / self._columns.scales[:, None] if depth == 1 else 1.0
                outward = self.network.spread if depth == len(layers) else 1.0
                coefficients[:] = alpha * (inward * outward) ** 2 / self.unit
        return penalty

    def _start(self, random: np.random.Generator) -> tuple[Array, Array]:
        """Random weights, and the size of those that would give each unit an input of about 1."""
        (w, layers), (sizes, layer_sizes) = self._zeros(), self._zeros()
        for depth, (layer, size) in enumerate(zip(layers, layer_sizes, strict=True)):
            coefficients, intercepts = layer
            energy = len(coefficients) if depth else self._columns.energy or 1.0
            size[0][:] = size[1][:] = deviation = 1 / math.sqrt(energy)
            random.standard_normal(dtype=w.dtype, out=coefficients)
            if depth == len(layers) - 1:
                coefficients *= _OUTPUT_SCALE * deviation
            else:
                coefficients *= deviation * math.sqrt(self.network.activation.gain) * _HIDDEN_SCALE
                intercepts[:] = _HIDDEN_SCALE * deviation * random.standard_normal(len(intercepts))
        return w, sizes

    def solve(self, plan: TrainingPlan) -> TrainingRun:
        w, sizes = self._start(plan.random)
        if self._step != "auto":
            run = train(self.network, TextbookSGD(w, self._penalties, self._step), self._penalties, plan)
            if run.overflowed or run.blew_up:
                raise Diverged(self._step, run.steps)
            return run
        pretraining = self._fit_squares(w, sizes, plan) if self.network.loss.steep else TrainingRun(w)
        plan = plan._replace(max_epochs=max(plan.max_epochs - pretraining.epochs, plan.max_epochs / 2))
        sizes *= _STEEP_RATE if pretraining.steps else 1.0
        run = train(self.network, Adam(pretraining.w, self._penalties, sizes), self._penalties, plan)
        if run.overflowed:
            raise ValueError(f"The loss {self.network.loss!r} overflowed. Rescale y, or use another loss.")
        return replace(run, steps=run.steps + pretraining.steps, epochs=run.epochs + pretraining.epochs)

    def _fit_squares(self, w: Array, sizes: Array, plan: TrainingPlan) -> TrainingRun:
        """A steep loss sees only its worst rows. Start it from least squares, and take its unit there."""
        network, spread = self.network, self.network.spread
        squares = replace(
            network, loss=Squared(), importance=2 / (len(spread) * np.where(spread, spread, 1) ** 2)
        )
        penalty = self._penalty(None)
        run = train(squares, Adam(w, penalty, sizes), penalty, plan._replace(max_epochs=plan.max_epochs / 2))
        left = float((network.terms(run.w, plan.rows) - network.lowest_terms(plan.rows)).sum())
        if left > 0:
            self.network, self.unit = replace(network, importance=network.importance / left), self.unit * left
            self._penalties = self._penalty(self._alpha)
        return run

    def restore(self, w: Array) -> list[Layer]:
        """The layers in the user's units, in float64."""
        level, spread = self.network.level, self.network.spread
        layers = self.network.layers(w.astype(np.float64))
        layers[0] = self._columns.restore(layers[0])
        layers[-1] = layers[-1][0] * spread, layers[-1][1] * spread + level
        return layers
