"""The last fit, on the blocks of all rows."""

from dataclasses import dataclass, field, replace
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef

from thalweg._runtime.moments import Moments
from thalweg.losses import IDENTITY_LINK
from thalweg.partitions.executors.base import Handle
from thalweg.partitions.plans import Derived, PerPartition, fresh_name
from thalweg.tables import TableModel
from thalweg.tables.encoder import Features
from thalweg.tables.model import Encoder, Units
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.features import Encoding
from thalweg.workflow.preparation.transforms import Transform, learn_units
from thalweg.workflow.training.fitting import Hyperparameters, as_model, build_estimator


@dataclass
class EncodedTable:
    """The features, targets and weights of all rows, in blocks that an executor has stored."""

    encoder: Encoder
    target_range: tuple[float, float]  # the range of a numeric target
    handles: list[Any] = field(default_factory=list)
    block_rows: list[int] = field(default_factory=list)
    moments: list[Moments[float]] | None = None  # of a numeric target and of its logarithm

    def fit(self, sample: Dataset, choice: Hyperparameters) -> TableModel:
        """Fit all rows with the hyperparameters that were chosen on the sample, adjusting alpha to them."""
        options, rows = sample.options, sum(self.block_rows)
        if options.alpha is None:
            # As with a prior, alpha × rows stays as it is. An L1 term has only noise to outweigh: 1 / √rows.
            choice = _weakened(choice, (len(sample.y) / rows) ** (1 - options.l1_ratio / 2))
        features, _ = self.encoder.encode(sample.inputs)
        sample = replace(sample, encoding=Encoding(self.encoder, features))
        units = self._units(sample, choice.transform)
        X, y, weights = self._arrays(features, units)
        estimator = build_estimator(sample, choice).set_params(verbose=options.verbose)
        estimator.fit(X, y, sample_weight=weights if options.weight or units.weighted else None)
        return replace(as_model(sample, choice, estimator, units), rows=rows)

    def _units(self, sample: Dataset, transform: Transform) -> Units:
        if self.moments is None:
            return Units()
        log = transform is not Transform.PLAIN
        units = learn_units(np.array(self.target_range), None, log, standardise=False)
        if sample.options.link != IDENTITY_LINK:
            return units
        moments, weighted = self.moments[int(log)], transform is Transform.WEIGHTED_LOG
        return replace(units, offset=float(moments.mean), scale=float(moments.std) or 1.0, weighted=weighted)

    def _arrays(self, like: Features, units: Units) -> list[da.Array]:
        """X, y and the weights as Dask arrays. One task loads a block for all three."""
        mean = None if self.moments is None else float(self.moments[0].mean)
        futures = (handle for handle in self.handles if isinstance(handle, TaskRef))  # on a cluster
        graph: dict[Any, Any] = {future.key: future for future in futures}
        name = fresh_name("block")
        for k, handle in enumerate(self.handles):
            graph[name, k] = Task((name, k), _load, handle, units, mean)
        blocks = PerPartition([TaskRef((name, k)) for k in range(len(self.handles))], graph)
        return [
            Derived(getitem, blocks, place).as_array(self.block_rows, empty)
            for place, empty in enumerate([like[:0], np.empty(0), np.empty(0)])
        ]


def _load(block: Handle, units: Units, mean: float | None) -> tuple[Any, ...]:
    features, y, weights = block.load()
    if units.weighted:
        weights = y / mean * (1.0 if weights is None else weights)
    return features, y if mean is None else units.standardise(y), weights


def _weakened(choice: Hyperparameters, factor: float) -> Hyperparameters:
    if choice.alpha is None or choice.search is None:
        return choice._replace(alpha=None)
    curve = replace(choice.search, alphas=factor * choice.search.alphas)
    return choice._replace(alpha=factor * choice.alpha, search=curve)
