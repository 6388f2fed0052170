"""Groups that a kernel hardly links, such as concentric rings, from the eigenvectors of a sample's graph."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from thalweg._runtime.arrays import EPSILON, TINY, Array
from thalweg.kernels.points import Points
from thalweg.solvers.kernel.k_means import members

# The next cut costs 4 times as much on a uniform line, and less on a disc or a ring: more takes a real gap.
_CLEAR_RATIO = 5.0
_CHEAP_CUT = 1e-9  # below this the graph is falling apart, and ratios of costs are down to chance
_SMALLEST_SHARE, _FEWEST_ROWS = 0.2, 10  # of the average group, and outright; any smaller may be outliers


class NormalisedCut(NamedTuple):
    labels: Array
    separated: bool  # whether the graph falls into just this many groups, with few links between them


def spectral_partition(sample: Points, weights: Array, clusters: int) -> NormalisedCut | None:
    """An approximate normalised cut. None if the kernel's values cannot be a graph's weights."""
    links = sample.gram(sample) * weights * weights[:, None]
    np.fill_diagonal(links, 0.0)
    degrees = links.sum(axis=1)
    if not 1 < clusters < len(sample) or links.min() < 0 or not degrees.max() > 0:
        return None
    scales = 1 / np.sqrt(np.maximum(degrees, TINY))
    links *= scales * scales[:, None]
    links[links < EPSILON] = 0.0  # subnormal numbers would slow the factoring many times over
    costs, vectors = scipy.linalg.eigh(np.eye(len(sample)) - links, subset_by_index=(0, clusters))
    # Rows of one group point the same way, and pivoting picks a row from each (Damle et al., 2019).
    embedding = vectors[:, :clusters]
    pivots = scipy.linalg.qr(embedding.T, mode="r", pivoting=True)[1][:clusters]
    labels = np.abs(embedding @ scipy.linalg.polar(embedding[pivots].T)[0]).argmax(axis=1)
    smallest = np.bincount(labels, minlength=clusters).min()
    sizeable = smallest >= max(_FEWEST_ROWS, _SMALLEST_SHARE * len(sample) / clusters)
    return NormalisedCut(labels, bool(sizeable and costs[-1] > _CLEAR_RATIO * max(costs[-2], _CHEAP_CUT)))


def spread_labels(points: Points, sample: Points, labels: Array, weights: Array) -> Array:
    """For each point, the sample's group to which it has the strongest links."""
    return points.times(sample, members(labels, labels.max() + 1) * weights[:, None]).argmax(axis=1)


def density_labels(points: Points, sample: Points, weights: Array, clusters: int) -> Array:
    """Equal groups from the sparsest points to the densest. A narrow kernel's inertia favours such layers."""
    densities = points.times(sample, weights[:, None])[:, 0]
    return np.argsort(np.argsort(densities, kind="stable")) * clusters // len(points)
