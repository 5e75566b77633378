"""The multi-criteria eigenvector ranking of Gritsenko et al. (2015)."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.errors import InputError

# The paper's Table 2. A negative weight marks a metric that is minimised.
WEIGHTS = {"makespan": -0.5, "resource_usage": 1.0, "slowdown": -1.5}


def rank(table: pd.DataFrame) -> pd.Series[float]:
    """Compute the DAP paper's eigenvector score of each algorithm.

    The method is defined only on the Pareto front. Dominated rows score 0 and are ordered by the later fronts.

    Args:
        table: One row per algorithm, with the columns `makespan`, `resource_usage` and `slowdown`.

    Returns:
        The scores, best first.

    Raises:
        InputError: A column is missing, or a value is not finite.
    """
    if missing := [name for name in WEIGHTS if name not in table]:
        raise InputError(f"The table lacks the column {', '.join(missing)}. It needs: {', '.join(WEIGHTS)}.")
    values = table[list(WEIGHTS)].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"The {list(WEIGHTS)[column]} of {table.index[row]} is not a finite number.")
    criteria, unique_indices = np.unique(values * np.sign(list(WEIGHTS.values())), axis=0, return_inverse=True)

    fronts, scores = np.full(len(criteria), -1), np.zeros(len(criteria))
    while len(unranked := np.flatnonzero(fronts < 0)):
        weakly_dominates = (criteria[unranked, None] >= criteria[None, unranked]).all(axis=2)
        front = unranked[weakly_dominates.sum(axis=0) == 1]
        fronts[front], scores[front] = fronts.max() + 1, _compute_eigenvector(criteria[front])
    fronts, scores = fronts[unique_indices.ravel()], scores[unique_indices.ravel()]
    order = np.lexsort((-scores, fronts))
    scores = np.where(fronts == 0, scores, 0.0)
    return pd.Series(scores / (np.linalg.norm(scores) or 1), table.index, name="score").iloc[order]


def _compute_eigenvector(criteria: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the principal eigenvector. The rows must be distinct and non-dominated, so that all advantages are > 0."""
    spread = np.ptp(criteria, axis=0)
    scaled = (criteria - criteria.min(axis=0)) / np.where(spread > 0, spread, 1)
    advantages = np.maximum(scaled[:, None] - scaled[None], 0) @ np.abs(list(WEIGHTS.values()))
    np.fill_diagonal(advantages, 1)
    values, vectors = np.linalg.eig(advantages / advantages.T)
    return np.asarray(np.abs(vectors[:, values.real.argmax()]))
