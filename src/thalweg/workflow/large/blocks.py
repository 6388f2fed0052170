"""The last fit, on the blocks of all rows."""

from dataclasses import dataclass, field, replace
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef

from thalweg.estimators.partitioned.moments import Moments
from thalweg.partitions.plans import fresh_name
from thalweg.tables import TableModel
from thalweg.tables.model import Encoder, Units
from thalweg.workflow.large.site import Kept
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.features import Encoding
from thalweg.workflow.preparation.scales import Transform, learn_units
from thalweg.workflow.training.fitting import Choice, as_model, build_estimator


@dataclass
class Blocks:
    """All rows, encoded."""

    encoder: Encoder
    tame: tuple[float, float]  # the range of a numeric target
    kept: list[Any] = field(default_factory=list)
    heights: list[int] = field(default_factory=list)
    moments: Moments | None = None  # of a numeric target and of its logarithm

    def fit(self, sample: Dataset, choice: Choice) -> TableModel:
        """With the choice that was made on the sample."""
        options, rows = sample.options, sum(self.heights)
        if options.alpha is None:
            # As with a prior, alpha × rows stays as it is. An L1 term has only noise to outweigh: 1 / √rows.
            choice = _weakened(choice, (len(sample.y) / rows) ** (1 - options.l1_ratio / 2))
        features, _ = self.encoder.encode(sample.inputs)
        sample = replace(sample, encoding=Encoding(self.encoder, features))
        units = self._units(sample, choice.scale)
        X, y, weights = self._arrays(features, units, weighted=bool(options.weight) or units.weighted)
        estimator = build_estimator(sample, choice).set_params(verbose=options.verbose)
        estimator.fit(X, y, sample_weight=weights)
        return replace(as_model(sample, choice, estimator, units), rows=rows)

    def _units(self, sample: Dataset, scale: Transform) -> Units:
        if self.moments is None:
            return Units()
        log = scale is not Transform.PLAIN
        units = learn_units(np.array(self.tame), None, log, standardise=False)
        if sample.options.loss == "poisson":
            return units
        mean, variance = float(self.moments.mean[int(log)]), float(self.moments.variance[int(log)])
        return replace(
            units, offset=mean, scale=variance**0.5 or 1.0, weighted=scale is Transform.WEIGHTED_LOG
        )

    def _arrays(self, like: Any, units: Units, weighted: bool) -> tuple[da.Array, da.Array, da.Array | None]:
        name, heights = fresh_name("block"), tuple(self.heights)
        mean = None if self.moments is None else float(self.moments.mean[0])
        futures = (kept for kept in self.kept if isinstance(kept, TaskRef))  # if they are on a cluster
        graph: dict[Any, Any] = {future.key: future for future in futures}
        for k, kept in enumerate(self.kept):
            graph[name, k] = Task((name, k), _load, kept, units, mean)

        def item(place: int, meta: Any) -> da.Array:
            own = fresh_name("rows")
            keys = [(own, k, 0)[: meta.ndim + 1] for k in range(len(heights))]
            tasks = {key: Task(key, getitem, TaskRef((name, key[1])), place) for key in keys}
            return da.Array(graph | tasks, own, (heights, *((size,) for size in meta.shape[1:])), meta=meta)

        return item(0, like[:0]), item(1, np.empty(0)), item(2, np.empty(0)) if weighted else None


def _load(block: Kept, units: Units, mean: float | None) -> tuple[Any, ...]:
    features, y, weights = block.load()
    if units.weighted:
        weights = y / mean * (1.0 if weights is None else weights)
    return features, y if mean is None else units.standardise(y), weights


def _weakened(choice: Choice, factor: float) -> Choice:
    if choice.alpha is None or choice.search is None:
        return choice._replace(alpha=None)
    curve = replace(choice.search, alphas=factor * choice.search.alphas)
    return choice._replace(alpha=factor * choice.alpha, search=curve)
