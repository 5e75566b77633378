"""The base class of the single batch environments."""

import os
from typing import Any, Self

from queuegym.batch.result import BatchResult
from queuegym.envs.arguments import Seed, validate_seed
from queuegym.envs.cluster.fork import fork_simulator
from queuegym.envs.cluster.simulator import ClusterSimulator
from queuegym.envs.config import EnvConfig
from queuegym.envs.renderer import Renderer
from queuegym.envs.single import QueueEnv
from queuegym.errors import validate_integer

# `spec` holds the workload, and the render mode "human" overrides `reset` and `step` per instance.
_PARENT_ONLY_ATTRIBUTES = ("spec", "_np_random", "_np_random_seed", "reset", "step")


class BatchEnv[ConfigT: EnvConfig](QueueEnv[ConfigT, BatchResult]):
    """The methods that Cluster-v0, Grid-v0 and ClusterSelect-v0 share."""

    simulator: ClusterSimulator

    def fork(self, seed: Seed = None, *, max_arrivals: int = 32) -> Self:
        """Return an environment at the same decision point, whose future is sampled from the observed jobs.

        Unlike `copy.deepcopy`, it contains no true run time of an unfinished job and no future arrival, so an agent
        may search on it. Its episode consists of the waiting jobs and the sampled arrivals, and it cannot be reset.

        Args:
            seed: Determines the sampled run times and arrivals. None gives different ones at each call.
            max_arrivals: The number of arrivals to sample, at most the episode's arrival count so far.

        Returns:
            An unwrapped environment of the same class and options except `forecaster`, ready for `step`.

        Raises:
            InputError: If `seed` or `max_arrivals` is invalid.
            gymnasium.error.ResetNeeded: If no episode is running.
        """
        seed = validate_seed(seed)
        simulator = fork_simulator(
            self.simulator,
            int.from_bytes(os.urandom(8)) if seed is None else seed,
            validate_integer("max_arrivals", max_arrivals, 0),
        )
        fork = _copy_without(self, _PARENT_ONLY_ATTRIBUTES)
        fork.simulator, fork.metadata = simulator, self.metadata.copy()
        fork.action_space = _copy_without(self.action_space, ())
        fork.observation_space = _copy_without(self.observation_space, ())
        vars(fork.action_space)["_np_random"] = vars(fork.observation_space)["_np_random"] = None
        fork.render_mode = None if self.render_mode == "human" else self.render_mode
        fork._renderer = Renderer(simulator, fork.render_mode, fork.metadata)
        fork._cache_attributes()
        return fork


def _copy_without[Instance](instance: Instance, names: tuple[str, ...]) -> Instance:
    """Return a shallow copy without the attributes `names`. `copy.copy` takes several times as long."""
    result: Any = object.__new__(type(instance))
    result.__dict__ = attributes = vars(instance).copy()
    for name in names:
        attributes.pop(name, None)
    return result  # type: ignore[no-any-return]
