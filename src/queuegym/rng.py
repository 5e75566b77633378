"""Random numbers in kernels. The state is a one-element array, so it is copied and pickled with the other arrays."""

import numpy as np
from numpy.typing import NDArray

from queuegym.errors import validate_integer
from queuegym.jit import inlined

type RngState = NDArray[np.uint64]


def make_rng_state(seed: int) -> RngState:
    return np.random.SeedSequence(validate_integer("seed", seed, 0)).generate_state(1, np.uint64).astype(np.uint64)


@inlined
def draw_uniform(rng_state: RngState) -> float:
    """Return a uniform float in [0, 1), using Steele, Lea and Flood's SplitMix64."""
    rng_state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = rng_state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inlined
def draw_integer(rng_state: RngState, count: int) -> int:
    """Return a uniform integer in [0, count)."""
    return int(draw_uniform(rng_state) * count)
