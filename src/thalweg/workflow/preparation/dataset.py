"""A table's features, target and weights, with every check that can be made before fitting."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from thalweg._runtime.caching import cached_property
from thalweg.losses import IDENTITY_LINK
from thalweg.tables import Table, TableError
from thalweg.tables.columns.statistics import mean_and_scale
from thalweg.tables.encoder import Features
from thalweg.tables.messages import Remark, counted, listing, quote
from thalweg.tables.model import Units
from thalweg.tables.quantities import Notation
from thalweg.workflow.options import LOSSES, STRING_KERNELS, Options
from thalweg.workflow.preparation import targets
from thalweg.workflow.preparation.extremes import explains
from thalweg.workflow.preparation.fallback import linear_where_needed
from thalweg.workflow.preparation.features import Encoding, learn_encoding, learn_variables
from thalweg.workflow.preparation.kernel_plan import KernelPlan, plan_kernel
from thalweg.workflow.preparation.totals import skip_totals
from thalweg.workflow.preparation.transforms import Transform, inlier_range, learn_units

_DEFAULT_LOSS = {"classify": "logistic", "regress": "squared"}
_DEFAULT_KERNEL_LOSS = {"classify": "hinge", "regress": "squared"}
# An exact kernel model takes some seconds on this many rows. A kink leaves most coefficients at 0.
_EXACT_ROWS, _EXACT_ROWS_WITH_A_KINK = 10_000, 100_000
_CENTERS, _CENTERS_FOR_SQUARES = 1500, 3000  # a step costs rows × centres², and squares take few
_HELD_VALUES = 160_000_000  # rows × centres; these fit in the default memory, and need not be recomputed


class Target(NamedTuple):
    """The target and weights as the estimator sees them, and the `units` that undo the transform."""

    units: Units
    y: np.ndarray
    weights: np.ndarray | None


@dataclass(frozen=True)
class Dataset:
    """Rows to learn from. `options` has the task, the loss and the table's own column names filled in."""

    options: Options
    inputs: pl.DataFrame
    y: np.ndarray  # numbers, or places in `classes`
    classes: np.ndarray | None
    notation: Notation | None  # of the numbers in `y`
    weights: np.ndarray | None
    encoding: Encoding  # of `inputs`
    origin: Table  # without its cells: it says where each row is in the files
    kernel_plan: KernelPlan | None = None

    @property
    def features(self) -> Features:
        return self.encoding.features

    @cached_property
    def winsorised_y(self) -> np.ndarray:
        """`y` as it is fitted: a wild value that nothing explains counts as the nearest ordinary one."""
        if self.classes is not None:
            return self.y
        clipped = np.clip(self.y, *inlier_range(self.y, self.options.additive))
        return clipped if self.are_slips(clipped) else self.y

    def are_slips(self, clipped: np.ndarray) -> bool:
        """Whether some targets differ from these, and no feature accounts for that."""
        if np.array_equal(self.y, clipped):
            return False
        return not explains(self.encoding.linear_features(self.inputs), self.y, clipped)

    def target(self, transform: Transform) -> Target:
        if self.classes is not None:
            return Target(Units(), self.y, self.weights)
        y, weights = self.winsorised_y, self.weights
        units = learn_units(
            y, weights, transform is not Transform.PLAIN, standardise=self.options.link == IDENTITY_LINK
        )
        if transform is Transform.WEIGHTED_LOG:
            units = replace(units, weighted=True)
            weights = y / mean_and_scale(y, weights)[0] * (1.0 if weights is None else weights)
        return Target(units, units.standardise(y), weights)

    def rows(self, chosen: np.ndarray) -> Self:
        """The dataset as it would be if the table had only these rows."""
        inputs = self.inputs.filter(chosen)
        encoding = self.encoding.refitted(inputs, self.y[chosen] if self.classes is None else None)
        weights = None if self.weights is None else self.weights[chosen]
        origin = replace(self.origin, positions=self.origin.positions[chosen])
        return replace(
            self, origin=origin, inputs=inputs, y=self.y[chosen], weights=weights, encoding=encoding
        )


def prepare(table: Table, options: Options) -> Dataset:
    """Check the options against the table and encode it. Whatever was decided goes to `table.notes`."""
    dataset = prepare_without_kernel(table, options)
    if not (options := dataset.options).kernel:
        return dataset
    exact_rows = _EXACT_ROWS_WITH_A_KINK if options.kinked else _EXACT_ROWS
    most = _CENTERS_FOR_SQUARES if options.loss == "squared" else _CENTERS
    centers = min(most, max(_CENTERS, round(_HELD_VALUES // len(dataset.y), -2)))
    return replace(
        dataset, kernel_plan=plan_kernel(table, options.kernel, dataset.features, exact_rows, centers)
    )


def prepare_without_kernel(table: Table, options: Options) -> Dataset:
    with table.locating_errors():
        options = with_own_names(table, options)
        target = str(options.target)
        targets.skip_missing_targets(table, target)
        if table.frame.is_empty():
            raise TableError(f"column {quote(target)} is empty.")
        skip_totals(table, target)
        options = _with_task(table, options)
        notation = targets.find_notation(table, target) if options.task == "regress" else None
        weights = targets.usable_weights(table, target, notation, options.weight)
        if table.frame.is_empty():
            raise TableError(f"every weight in column {quote(options.weight)} is 0.")
        classes = None if notation else targets.find_classes(table, target)
        y = targets.read_target(table.frame[target], classes, notation)
        if classes is None:
            check_signs(table.frame[target], y, options)
            if np.all(y == y[0]):
                raise TableError(
                    f"column {quote(target)} is {y[0]:g} in every row, so there is nothing to predict."
                )
        inputs = table.frame.select(
            column for column in table.frame if column.name not in {target, options.weight, *options.drop}
        )
        if inputs.width == 0:
            raise TableError(f"there is no column to predict {quote(target)} from.")
        options = linear_where_needed(table, inputs, classes, options)
        if options.additive:
            encoded = learn_variables(table, inputs, options.log, options.order)
        else:
            sequences, quantity = options.kernel in STRING_KERNELS, y if classes is None else None
            encoded = learn_encoding(table, inputs, sequences, options.log, options.order, quantity)
    dataset = Dataset(
        options, inputs, y, classes, notation, weights, encoded, replace(table, frame=pl.DataFrame())
    )
    note_wild_targets(table, target, y, dataset.winsorised_y)
    return dataset


def with_own_names(table: Table, options: Options) -> Options:
    """Spell columns as the table does, and tell the target's logarithm from those of other columns."""
    if (wanted := table.style.target if options.target is None else options.target) is None:
        raise TableError(
            f"say with --target which column to predict: {listing(table.frame.columns, most=12)}."
        )

    def own(name: object) -> str:
        return table.column(str(name)).name  # pandas may label columns by numbers

    target, weight = own(wanted), None if options.weight is None else own(options.weight)
    drop, log = list(map(own, options.drop)), list(map(own, options.log))
    order = {own(name): levels for name, levels in options.order.items()}
    monotone = {own(name): sign for name, sign in options.monotone.items()}
    if len(monotone) < len(options.monotone):
        raise TableError("--increasing and --decreasing name one column twice.")
    log_target = options.log_target
    if target == weight:
        raise TableError(f"column {quote(target)} cannot be both the target and the weight.")
    if target in log:
        if log_target is False:
            raise TableError(f"--plain-target contradicts --log {target}.")
        log, log_target = [name for name in log if name != target], True
    for option, names in (("--log", log), ("--order", order), ("--increasing or --decreasing", monotone)):
        for name in set(names) & {target, weight, *drop}:
            raise TableError(f"{option} names column {quote(name)}, which is not one to predict from.")
    return replace(
        options,
        target=target,
        weight=weight,
        drop=drop,
        log=log,
        order=order,
        monotone=monotone,
        log_target=log_target,
    )


def _with_task(table: Table, options: Options) -> Options:
    task, suited = options.task, [task for task, names in LOSSES.items() if options.loss in names]
    if task is None and (len(suited) == 1 or options.log_target):
        task = suited[0] if len(suited) == 1 else "regress"
    if task is None:
        task = targets.infer_task(table, str(options.target))
    loss = options.loss or (_DEFAULT_KERNEL_LOSS if options.kernel else _DEFAULT_LOSS)[task]
    options = replace(options, task=task, loss=loss)
    if task == "regress" and options.link == IDENTITY_LINK:
        return options
    if options.log_target:
        why = "its values are classes" if task == "classify" else f"{loss} loss has a logarithm of its own"
        raise TableError(f"--log cannot name the target {quote(options.target)}: {why}.")
    return replace(options, log_target=False)


def check_signs(values: pl.Series, y: np.ndarray, options: Options) -> None:
    low, high = options.link.mean_range
    below = f"below {low:g}" if low else "negative"
    targets.refuse(values, y < low, f"is {below}, which {options.loss} loss cannot predict")
    targets.refuse(values, y > high, f"is above {high:g}, which {options.loss} loss cannot predict")
    if options.log_target:
        targets.refuse(values, y <= 0, "has no logarithm. Leave the target out of --log")


def note_wild_targets(table: Table, name: str, y: np.ndarray, winsorised_y: np.ndarray) -> None:
    if len(wild := np.flatnonzero(y != winsorised_y)):
        row = int(wild[0])
        others = f" (the first of {counted(len(wild), 'such row')})" if len(wild) > 1 else ""
        text = (
            f"{y[row]:.12g} is far beyond the other values{others}. The fit takes it as "
            f"{winsorised_y[row]:.12g}; a score takes it as it is."
        )
        table.note(Remark(name, row, text))
