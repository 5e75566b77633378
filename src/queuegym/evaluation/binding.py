"""`bind_agent`: evaluate a user's policy with the options, wrappers and statistics that it was trained with."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from queuegym.agents.fingerprints import compute_fingerprint
from queuegym.envs.single import QueueEnv
from queuegym.errors import InputError
from queuegym.evaluation.adapters import UserPolicy
from queuegym.evaluation.problems import get_problem_spec
from queuegym.evaluation.rebinding import is_sb3_instance
from queuegym.evaluation.training_env import apply_wrappers, inspect_env
from queuegym.protocols import Agent


def bind_agent(policy: Any, training_env: Any) -> TrainedAgent:
    """Return an agent that `simulate` and `compare` evaluate as it was trained.

    The environment's options, wrappers and normalisation statistics are applied to every evaluation, and its
    jobs count as the agent's training jobs. Statistics are read at each evaluation and are not updated by it.

    Args:
        policy: An object with `act` or `predict`, or its class; or a `torch.nn.Module` whose `forward` maps a batch of
            observations, and of masks if it takes a second argument, to logits or to a tuple that starts with them.
        training_env: A single, Gymnasium vector or Stable-Baselines3 environment, with its wrappers.

    Returns:
        An agent for `simulate`, `compare`, `make_agent`, `register_agent` and `save_agent`.

    Raises:
        InputError: `policy` is not an agent, `training_env` contains no queuegym environment, or its
            sub-environments have different options.
    """
    return TrainedAgent(policy.target if isinstance(policy, UserPolicy) else policy, training_env)


def adapt_policy(policy: Any) -> UserPolicy:
    """Wrap a user's policy in a `Policy`. A Stable-Baselines3 model is bound to its environment."""
    if not is_sb3_instance(policy, "base_class", "BaseAlgorithm"):
        return UserPolicy(policy)
    if policy.get_env() is not None:
        return bind_agent(policy, policy.get_env())
    last_observation = policy._last_obs  # the only evidence of normalisation that `model.save` stores
    arrays = last_observation.values() if isinstance(last_observation, dict) else [last_observation]
    if last_observation is not None and any(np.min(array) < 0 for array in arrays):
        raise InputError(
            "This model was trained on normalised observations, and was loaded without their statistics. "
            "Evaluate queuegym.bind_agent(model, VecNormalize.load(path, envs))."
        )
    return UserPolicy(policy)


class TrainedAgent(UserPolicy):
    """A user's policy with its training environment. `bind_agent` creates one."""

    def __init__(self, policy: Any, training_env: Any) -> None:
        super().__init__(policy)
        self.stack = inspect_env(training_env)
        first, *others = self.stack.base_envs
        self.problem_name = first.simulator.problem_name
        self.env_options = first.config.get_options("problem", "restriction", "interface", "objective")
        self.grid_options = {
            name: value for name, value in first.config.get_options().items() if name in ("sites", "homes")
        }
        for other in others:
            if other.layout != first.layout or other.config.find_conflicting_options(vars(first.config)):
                raise InputError("The sub-environments have different options. Pass bind_agent the one to evaluate in.")
        problems = (problem for env in self.stack.base_envs for problem in env.simulator.get_workloads())
        distinct = {id(problem): problem for problem in problems}.values()
        self.fingerprint = list(dict.fromkeys(part for problem in distinct for part in compute_fingerprint(problem)))

    def __repr__(self) -> str:
        name = getattr(self.target, "__name__", type(self.target).__name__)
        return f"<{name} bound to {get_problem_spec(self.problem_name).env_id} with options {self.env_options}>"

    def make_agent(self, env: Any) -> Agent:
        """Return an agent for `env`. It applies those wrappers of the training environment that `env` lacks."""
        applied_types = [type(wrapper) for wrapper in inspect_env(env).wrappers]
        missing = [wrapper for wrapper in self.stack.wrappers if type(wrapper) not in applied_types]
        if not isinstance(env, gym.Env):
            if names := [type(wrapper).__name__ for wrapper in missing if not hasattr(wrapper, "normalize_obs")]:
                raise InputError(f"This agent was trained inside {', '.join(names)}. Pass a single environment.")
            agent = self._make_agent(env, apply_wrappers(self.stack, [], env)[1])
            return _WrappedAgent(agent, [wrapper.normalize_obs for wrapper in missing], []) if missing else agent
        wrapped, substitute = apply_wrappers(self.stack, missing, env)
        agent = self._make_agent(wrapped, substitute)
        observation_transforms: list[Callable[[Any], Any]] = []
        action_transforms: list[Callable[[Any], Any]] = []
        while wrapped is not env:
            if isinstance(wrapped, gym.ObservationWrapper) and type(wrapped).step is gym.ObservationWrapper.step:
                observation_transforms.insert(0, wrapped.observation)
            elif isinstance(wrapped, gym.ActionWrapper):
                action_transforms.append(wrapped.action)
            elif type(wrapped).step is not gym.Wrapper.step:
                raise InputError(f"This agent was trained inside {type(wrapped).__name__}. Wrap the environment in it.")
            wrapped = wrapped.env
        return _WrappedAgent(agent, observation_transforms, action_transforms) if missing else agent

    def _wrap(self, env: QueueEnv) -> tuple[Any, Callable[[Any], Any]]:
        expected = self.stack.base_envs[0].layout
        if self.stack.wrappers and env.layout != expected:
            raise InputError(
                f"The agent's wrappers are for window={expected.window} and {expected.sites} sites or machines, "
                f"but this problem has window={env.layout.window} and {env.layout.sites}."
            )
        return apply_wrappers(self.stack, self.stack.wrappers, env)


class _WrappedAgent:
    """Transforms observations before `agent` and actions after it."""

    def __init__(
        self,
        agent: Agent,
        observation_transforms: list[Callable[[Any], Any]],
        action_transforms: list[Callable[[Any], Any]],
    ) -> None:
        self._functions = [*observation_transforms, agent.act, *action_transforms]

    def act(self, observation: Any) -> Any:
        value = observation
        for function in self._functions:
            value = function(value)
        return value

    def predict(self, observation: Any, state: Any = None, *_: Any, **__: Any) -> tuple[Any, Any]:
        """Return `(action, state)`, as a Stable-Baselines3 model does."""
        return np.asarray(self.act(observation)), state
