"""A `Policy` is an algorithm with its parameters. It creates an `EnvAgent` for a given environment."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from queuegym.envs.layout import Observation
from queuegym.envs.single import QueueEnv, get_simulator
from queuegym.errors import InputError
from queuegym.protocols import Agent, Result


class Policy(ABC):
    # The environment arguments that the policy requires. `simulate` applies them.
    env_options: Mapping[str, Any] = MappingProxyType({})

    @abstractmethod
    def make_agent(self, env: Any) -> Agent:
        """Return an agent for a single or vector environment."""

    def replay(self, env: QueueEnv, episode_seed: int = 0) -> Result:
        """Run the episode of `reset(seed=episode_seed)`. An override must return the same result."""
        with env.simulator.lock:
            observation, _ = env.reset(seed=episode_seed)
            act, step, terminated = self.make_agent(env).act, env.step, False
            while not terminated:
                observation, _, terminated, _, _ = step(act(observation))
            return env.result()


class EnvAgent(ABC):
    """An agent that reads the observable state and the masks of one environment."""

    def __init__(self, policy: Policy, env: Any) -> None:
        self.policy = policy
        self.simulator = get_simulator(env)
        self._num_envs = self.simulator.num_envs

    @abstractmethod
    def select_action(self, env_index: int, observation: Observation) -> int:
        """Return the action for the sub-environment `env_index`."""

    def select_actions(self, observations: Observation) -> NDArray[np.int64]:
        return np.array([self.select_action(env_index, row) for env_index, row in enumerate(observations)])

    def act(self, observation: Observation) -> Any:
        """Return the action for an observation, or an array of actions for a vector environment's batch."""
        if observation.ndim == 1 and self._num_envs == 1:
            return self.select_action(0, observation)
        if observation.shape[:-1] != (self._num_envs,):
            raise InputError(
                f"This agent was created for {self._num_envs} episodes at once, but the observations have the shape "
                f"{observation.shape}. Create it with the environment that it will step."
            )
        return self.select_actions(observation)

    def predict(
        self,
        observation: Observation,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[NDArray[np.int64], Any]:
        """Return `(action, state)`, as a Stable-Baselines3 model does. `action_masks` is ignored."""
        return np.asarray(self.act(observation)), state
