"""One sub-environment of a vector environment, with the interface of a single environment."""

from collections.abc import Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from queuegym.envs.arguments import Seed, validate_action, validate_seed
from queuegym.envs.layout import Observation
from queuegym.envs.public_state import PublicState
from queuegym.protocols import Result


class SubEnvOwner(Protocol):
    """The part of `QueueVectorEnv` that a `SubEnv` delegates to."""

    sub_env_attributes: list[dict[str, Any]]

    def reset_sub_env(
        self, env_index: int, observation: Observation, seed: int | None, options: dict[str, Any] | None
    ) -> float: ...

    def step_sub_env(self, env_index: int, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]: ...

    def render_sub_env(self, env_index: int) -> Any: ...

    def get_state(self, index: int) -> PublicState: ...

    def result(self, index: int) -> Result: ...


def _forward_attribute(name: str) -> Any:
    """Return a read-only property for the vector environment's attribute `name`."""
    return property(lambda sub_env: getattr(sub_env._vector_env, name))


class SubEnv(gym.Env[Observation, Any]):
    """The target of `call`, `get_attr`, `set_attr` and `env_method`.

    Instances are created on demand, which avoids a reference cycle with the vector environment. Their `__dict__`
    belongs to the vector environment, so `np_random` and the user's attributes persist.
    """

    __slots__ = ("_index", "_vector_env")

    observation_space = _forward_attribute("single_observation_space")
    action_space = _forward_attribute("single_action_space")
    simulator = _forward_attribute("simulator")
    layout = _forward_attribute("layout")
    metadata = _forward_attribute("single_metadata")
    render_mode = _forward_attribute("render_mode")
    config = _forward_attribute("config")
    spec = _forward_attribute("spec")

    def __init__(self, vector_env: SubEnvOwner, index: int) -> None:
        self._vector_env, self._index = vector_env, index
        self.__dict__ = vector_env.sub_env_attributes[index]

    def reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Observation, dict[str, Any]]:
        observation = np.empty(self.layout.observation_size, np.float32)
        with self.simulator.lock:
            time = self._vector_env.reset_sub_env(self._index, observation, validate_seed(seed), options)
        return observation, {"time": time, "masked_actions": 0}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        return self._vector_env.step_sub_env(self._index, validate_action(action, self.layout.action_count))

    def set_load(self, load: float | Sequence[float] | None) -> None:
        """Change the option `load` of all sub-environments, which share one distribution of episodes."""
        self.simulator.set_load(load)

    def action_masks(self) -> NDArray[np.bool_]:
        """Return the mask of this environment's legal actions."""
        mask: NDArray[np.bool_] = self.simulator.get_episode(self._index).mask.copy()
        return mask

    def get_state(self) -> PublicState:
        """Return a snapshot of this environment's jobs and sites."""
        return self._vector_env.get_state(self._index)

    def result(self) -> Result:
        """Return the schedule and metrics of the episode that the last step terminated."""
        return self._vector_env.result(self._index)

    def render(self) -> Any:
        return self._vector_env.render_sub_env(self._index)

    def set_attribute(self, name: str, value: Any) -> None:
        """Set `np_random` or a user-defined attribute. Other names raise, as assigning them would have no effect."""
        is_fixed = hasattr(type(self), name) or name in ("workload", *self.config.get_option_names())
        if is_fixed and name != "np_random":
            raise AttributeError(f"{name} is fixed at construction. Create a new environment to change it.")
        setattr(self, name, value)
