"""UPGMA on Mahalanobis distance, with the paper's stopping rule (Section 2.3)."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from queuegym.jit import Kernel

type Floats = NDArray[np.float64]
type Indices = NDArray[np.int64]

MAX_HEIGHT_RATIO = 2.0  # the maximum ratio of a merge's height to the height of either cluster


def compute_whitening_matrix(features: Floats) -> Floats:
    """Return the matrix that turns Mahalanobis into Euclidean distance. Directions of zero variance map to 0."""
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(features, rowvar=False, bias=True)))
    has_variance = variances > 1e-9
    return np.asarray(directions * np.where(has_variance, 1 / np.sqrt(np.where(has_variance, variances, 1)), 0))


def cluster_upgma(points: Floats, min_height: float, weights: Floats | None = None) -> tuple[Indices, Floats]:
    """Return each point's cluster index, and the sorted heights of the merges.

    Two clusters whose merge would exceed `MAX_HEIGHT_RATIO` are final. `min_height` is the height of a single point;
    infinity disables the stopping rule. `weights` is the multiplicity of each point.
    """
    point_count = len(points)
    sizes = np.ones(point_count) if weights is None else weights.astype(float)
    clusters, merges = np.arange(point_count), np.empty(point_count)
    merge_count = _merge_clusters(
        cdist(points, points),
        sizes,
        np.full(point_count, min_height),
        clusters,
        merges,
        np.empty(point_count, np.int64),
    )
    return clusters, np.sort(merges[:merge_count])


@Kernel
def _merge_clusters(
    distances: Floats, sizes: Floats, heights: Floats, clusters: Indices, merges: Floats, chain: Indices
) -> int:
    """Run the nearest-neighbour chain algorithm, in quadratic time, and return the number of merges."""
    active_count, chain_length, merge_count = len(sizes), 0, 0
    while active_count > 1:
        if chain_length == 0:
            chain[0], chain_length = sizes.argmax(), 1
        last = chain[chain_length - 1]
        nearest = previous = chain[chain_length - 2] if chain_length > 1 else -1
        for other in range(len(sizes)):
            if (
                other != last
                and sizes[other] > 0
                and (nearest < 0 or distances[last, other] < distances[last, nearest])
            ):
                nearest = other
        if nearest != previous:
            chain[chain_length] = nearest
            chain_length += 1
            continue
        chain_length -= 2
        height = distances[last, nearest]
        if height > MAX_HEIGHT_RATIO * min(heights[last], heights[nearest]):
            sizes[last] = sizes[nearest] = 0
            active_count -= 2
            continue
        fraction = sizes[nearest] / (sizes[last] + sizes[nearest])
        for other in range(len(sizes)):
            mean = (1 - fraction) * distances[last, other] + fraction * distances[nearest, other]
            distances[last, other] = distances[other, last] = mean
            if clusters[other] == nearest:
                clusters[other] = last
        sizes[last], sizes[nearest] = sizes[last] + sizes[nearest], 0
        heights[last], merges[merge_count] = max(height, heights[last]), height
        merge_count += 1
        active_count -= 1
    return merge_count
