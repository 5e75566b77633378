"""Validation of the arguments of `reset` and `step`, for single and vector environments."""

from collections.abc import Sequence
from numbers import Integral
from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

from queuegym.errors import InputError

type Seed = int | np.integer[Any] | None
type Seeds = Seed | Sequence[Seed] | NDArray[np.integer[Any]]


def validate_seed(seed: object) -> int | None:
    """Return `seed` as the Python int that Gymnasium requires. NumPy integers are accepted."""
    if seed is None:
        return None
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"seed must be a non-negative integer or None, got {seed!r}.")
    return int(seed)


def validate_seeds(seeds: Seeds, num_envs: int) -> list[int | None]:
    """Return one seed per environment. A single integer gives environment i the seed `seeds + i`."""
    values: Any = seeds.tolist() if isinstance(seeds, np.ndarray) else seeds
    if not isinstance(values, Sequence):
        first = validate_seed(values)
        return [None] * num_envs if first is None else list(range(first, first + num_envs))
    if len(values) != num_envs:
        raise InputError(f"A list of seeds must have num_envs={num_envs} entries, got {len(values)}.")
    return [validate_seed(seed) for seed in values]


def validate_reset_mask(reset_mask: Any, num_envs: int) -> NDArray[np.bool_]:
    """Return `reset_mask` as an array. Integers are rejected, since they could be meant as indices."""
    mask = np.asarray(reset_mask)
    if mask.dtype != np.bool_ or mask.shape != (num_envs,):
        raise InputError(
            f"reset_mask must have dtype bool and shape ({num_envs},), got dtype {mask.dtype} and shape {mask.shape}."
        )
    return mask


def validate_action(action: Any, action_count: int) -> int:
    """Return `action` as an int in [0, action_count). Floats are rejected, not truncated."""
    try:
        action_index = index(action)
    except TypeError:
        raise TypeError(f"action must be an integer, got {action!r:.60} of type {type(action).__name__}.") from None
    if not 0 <= action_index < action_count:
        raise ValueError(f"action must be in [0, {action_count}), got {action_index}.") from None
    return action_index


def validate_actions(actions: Any, num_envs: int, action_count: int) -> NDArray[np.int64]:
    """Return a contiguous int64 copy of `actions`. Floats are rejected, not truncated."""
    array = np.asarray(actions)
    if array.dtype.kind not in "iu":
        raise TypeError(f"actions must have an integer dtype, got {array.dtype}.")
    converted = array.astype(np.int64, order="C")
    if converted.shape != (num_envs,) or converted.view(np.uint64).max() >= action_count:
        raise ValueError(f"actions must be {num_envs} integers in [0, {action_count}), got {array!r:.200}.")
    return converted
