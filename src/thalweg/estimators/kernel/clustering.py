"""k-means in a kernel's feature space."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from thalweg import kernels
from thalweg._runtime import threads
from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.base import remember, unchanged_on_failure
from thalweg.estimators.kernel.objects import read_objects, support_points, tag_input
from thalweg.kernels.points import Points
from thalweg.solvers.kernel import k_means
from thalweg.solvers.kernel.spectral import density_labels, spectral_partition, spread_labels

_SAMPLE = 1000  # rows for the spectral start, whose cost is cubic
_NARROWINGS = 2.0 ** np.arange(11)  # of the default gamma; the last leaves a row of the sample few neighbours


class KernelKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """k-means in the feature space of a kernel, on vectors, strings or any objects.

    It seeks clusters with a low `inertia_`. That problem is not convex, so there is no certificate.

    Parameters
    ----------
    n_clusters : int
    kernel : Kernel, callable, "precomputed" or None
        None is the widest Gaussian that separates the rows into `n_clusters` groups, as a narrow one does
        with concentric rings; or `Gaussian()`, if there is none.
    init : "auto" or "k-means++"
        "auto" also starts from layers of density and from a spectral partition. If the kernel hardly links
        that partition's groups, it is the only start: inertia alone would sooner cut a dense group in two
        than part two sparse ones.
    n_init : int
        Starts from k-means++ seeds. The one that ends with the lowest inertia is kept.
    max_iter : int
    centers : int or None
        Restricts the means to the span of this many random rows, so that time is linear in the rows.
    memory : float
        Bytes. A larger Gram matrix is not held, and its tiles are computed as they are needed.
    n_threads : int or None
    random_state : int, RandomState or None
        None is the same as 0.

    Attributes
    ----------
    labels_ : array of shape (rows,)
        Clusters are numbered in the order of their first rows. None is empty.
    inertia_ : float
        The weighted sum of the squared distances from the rows to their means.
    kernel_ : Kernel
    support_, support_vectors_, dual_coef_
        Mean `c` is Σ dual_coef_[c, j] φ(support_vectors_[j]); `support_` holds those objects' rows.
    squared_norms_ : array of shape (n_clusters,)
        Of the means.
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, ring = make_circles(400, factor=0.5, noise=0.05, shuffle=False, random_state=0)
    >>> bool((KernelKMeans(2).fit_predict(X) == ring).all())
    True
    """

    def __init__(
        self,
        n_clusters: int = 8,
        kernel: Any = None,
        *,
        init: str = "auto",
        n_init: int = 10,
        max_iter: int = 300,
        centers: int | None = None,
        memory: float = 1e9,
        n_threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. `y` is ignored."""
        self._check_parameters()
        with unchanged_on_failure(self), threads.using(self.n_threads):
            self._fit(X, sample_weight)
        return self

    def _fit(self, X: Any, sample_weight: Any) -> None:
        kernel = kernels.as_kernel(self.kernel)
        objects = read_objects(self, kernel, X, reset=True)
        weights = inputs.row_weights(sample_weight, objects)
        rows = np.flatnonzero(weights)
        if len(rows) < self.n_clusters:
            raise ValueError(
                f"n_clusters={self.n_clusters} needs as many rows with weight, but n_samples={len(rows)}."
            )
        random = check_random_state(0 if self.random_state is None else self.random_state)
        shuffled = random.permutation(len(rows))
        sample, shares = rows[shuffled[:_SAMPLE]], weights / weights.max()

        self.kernel_ = kernel.fitted(objects, weights)
        if self.kernel is None:
            self.kernel_ = self._separating(self.kernel_, objects[sample], shares[sample])
        everything = self.kernel_.points(objects)
        points = everything if len(rows) == len(weights) else everything.take(rows)
        starts = self._starts(points, shares[rows], shuffled[:_SAMPLE], random)
        if self.centers is None or self.centers >= len(rows):
            self.support_, gram = rows, k_means.KernelSums(points, points, self.memory)
        else:
            self.support_ = np.sort(rows[shuffled[: self.centers]])
            gram = k_means.ProjectedSums(points, everything.take(self.support_), self.memory)
        best = k_means.best_clustering(
            gram, shares[rows], starts, self.n_clusters, self.max_iter, self.memory
        )
        if not best.converged:
            message = f"The clusters were still changing after max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

        order = np.argsort(np.unique(best.labels, return_index=True)[1])
        labels = np.argsort(order)[best.labels]
        means = k_means.members(labels, self.n_clusters) * shares[rows, None]
        self.dual_coef_ = gram.expansion(np.arange(len(rows)), means / means.sum(axis=0)).T
        self.support_vectors_ = np.empty((0, 0)) if kernel.domain == "gram" else objects[self.support_]
        self.squared_norms_, self.n_iter_ = best.norms[order], best.iterations
        self.inertia_ = best.inertia * float(weights.max())
        self.labels_ = np.empty(len(weights), np.intp)
        self.labels_[rows] = labels
        if len(weightless := np.flatnonzero(weights == 0)):
            self.labels_[weightless] = self._offsets(everything.take(weightless), gram.basis).argmin(axis=1)

    def _separating(self, widest: Any, sample: Any, weights: Array) -> kernels.Kernel:
        for factor in _NARROWINGS:
            kernel = kernels.Gaussian(widest.gamma * float(factor))
            partition = spectral_partition(kernel.points(sample), weights, self.n_clusters)
            if partition and partition.separated:
                return kernel
        return widest

    def _starts(self, points: Points, weights: Array, sample: Array, random: Any) -> list[Array]:
        starts = []
        few = points.take(sample)
        if self.init == "auto" and (partition := spectral_partition(few, weights[sample], self.n_clusters)):
            starts.append(spread_labels(points, few, partition.labels, weights[sample]))
            if partition.separated:
                return starts
            starts.append(density_labels(points, few, weights[sample], self.n_clusters))
        return starts + [
            k_means.seeded_labels(points, weights, self.n_clusters, random) for _ in range(self.n_init)
        ]

    def _check_parameters(self) -> None:
        inputs.check_choice("init", self.init, ("auto", "k-means++"))
        inputs.check_number("memory", self.memory, strict=True)
        for name in ("n_clusters", "n_init", "max_iter", "centers", "n_threads"):
            value = getattr(self, name)
            if value is None and name in ("centers", "n_threads"):
                continue
            if not isinstance(value, Integral) or int(value) < 1:
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")

    def _offsets(self, points: Points, support: Points) -> Array:
        """The squared distance to each mean, less k(x, x)."""
        return self.squared_norms_ - 2 * points.times(support, self.dual_coef_.T)

    def _measure(self, X: Any, distances: bool) -> Array:
        check_is_fitted(self, "labels_")
        if distances and self.kernel_.domain == "gram":
            raise ValueError(
                "A distance needs k(x, x), which a precomputed kernel does not give. Use predict."
            )
        objects = read_objects(self, self.kernel_, X, reset=False)
        with threads.using(self.n_threads):
            support = support_points(self)
            points = support.alike(objects)
            offsets = self._offsets(points, support)
            return np.maximum(offsets + points.diagonal()[:, None], 0.0) if distances else offsets

    def predict(self, X: Any) -> Array:
        """The cluster with the nearest mean."""
        return self._measure(X, distances=False).argmin(axis=1)

    def transform(self, X: Any) -> Array:
        """The distance to each cluster's mean in feature space, of shape (rows, n_clusters)."""
        return np.sqrt(self._measure(X, distances=True))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of `X`, so that higher is better."""
        nearest = self._measure(X, distances=True).min(axis=1)
        return -float(inputs.row_weights(sample_weight, nearest) @ nearest)

    @property
    def _n_features_out(self) -> int:
        return len(self.squared_norms_)

    def __sklearn_tags__(self) -> Tags:
        return tag_input(super().__sklearn_tags__(), self.kernel)
