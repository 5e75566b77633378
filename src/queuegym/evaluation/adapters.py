"""Adapt users' classes, objects and Stable-Baselines3 models to the `Policy` interface."""

import inspect
import logging
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding

from queuegym.agents.module_agent import ModuleAgent, get_mask_function, is_logit_module
from queuegym.baselines.policy import EnvAgent, Policy
from queuegym.envs.simulator import BatchedSimulator
from queuegym.envs.single import QueueEnv
from queuegym.errors import InputError
from queuegym.evaluation.rebinding import replace_references
from queuegym.protocols import Agent, Result


def is_policy(policy: object) -> bool:
    """Return whether `policy` is an object with `act` or `predict`, the class of one, or a PyTorch module."""
    return hasattr(policy, "act") or hasattr(policy, "predict") or is_logit_module(policy)


class UserPolicy(Policy):
    """A user's policy, evaluated through `env.step`.

    `seed` is passed to a constructor parameter of that name, and seeds the action space and `env.np_random`.
    With `seeds_globals`, it also seeds the global generators of `random`, NumPy and PyTorch.
    """

    def __init__(self, policy: Any) -> None:
        if not is_policy(policy):
            raise InputError(
                f"{policy!r} is not an agent. Pass a name, a saved agent's directory, a function, "
                "a class or object with `act` or `predict`, or a PyTorch module that returns logits."
            )
        self.target, self.seeds_globals = policy, False
        self.seed: int | None = None

    def make_agent(self, env: Any) -> Agent:
        return self._make_agent(env, lambda value: value)

    def replay(self, env: QueueEnv, episode_seed: int = 0) -> Result:
        seed = self.seed or 0
        with _seed_global_generators(seed) if self.seeds_globals else nullcontext():
            wrapped_env, substitute = self._wrap(env)
            observation, _ = wrapped_env.reset(seed=episode_seed)
            wrapped_env.action_space.seed(seed)
            if seed:
                env.np_random = seeding.np_random(seed)[0]
            act, terminated = self._make_agent(wrapped_env, substitute).act, False
            while not terminated:
                observation, _, terminated, _, _ = wrapped_env.step(act(observation))
        if masked_count := env.simulator.get_episode(0).progress["masked_actions"][0]:
            logging.getLogger("queuegym").warning(
                "The agent sent %d masked actions, which were replaced. If it was trained with other options or "
                "wrappers, evaluate queuegym.bind_agent(policy, training_env).",
                masked_count,
            )
        return env.result()

    def _wrap(self, env: QueueEnv) -> tuple[Any, Callable[[Any], Any]]:
        """Return the environment that the policy steps, and the replacements for environments that it refers to."""
        return env, lambda value: value

    def _make_agent(self, env: Any, substitute: Callable[[Any], Any]) -> Agent:
        if isinstance(self.target, EnvAgent):
            return self.target.policy.make_agent(env)
        if isinstance(self.target, type):
            policy = _construct_policy(self.target, env, self.seed)
        else:
            policy = self._redirect_references(env, substitute)
        if is_logit_module(policy):
            return ModuleAgent(policy, env)
        return policy if isinstance(policy, Agent) else _ModelAgent(policy, env)

    def _redirect_references(self, env: Any, substitute: Callable[[Any], Any]) -> Any:
        """Return `self.target` with its environment references replaced, so that it reads the state of `env`."""

        def substitute_or_raise(value: Any) -> Any:
            replacement = substitute(value)
            is_other_env = isinstance(value, gym.Env | gym.vector.VectorEnv | BatchedSimulator) and (
                getattr(value, "unwrapped", value) not in (env.unwrapped, env.unwrapped.simulator)
            )
            if replacement is value and is_other_env:
                raise InputError(
                    f"This {type(self.target).__name__} holds an environment of its own, and would read that "
                    "one's state. Pass its class, or queuegym.bind_agent(agent, that_environment)."
                )
            return replacement

        return replace_references(self.target, substitute_or_raise)


def _construct_policy(policy_class: type, env: Any, seed: int | None) -> Any:
    """Pass `seed` to a parameter of that name, and `env` to `env` or else to the first other parameter."""
    parameters = dict(inspect.signature(policy_class).parameters)
    keywords: dict[str, Any] = {}
    if (seed_parameter := parameters.pop("seed", None)) and (
        seed is not None or seed_parameter.default in (None, inspect.Parameter.empty)
    ):
        keywords["seed"] = seed or 0
    target = parameters.get("env") or next(iter(parameters.values()), None)
    if target is None or target.kind is target.VAR_KEYWORD:
        return policy_class(**keywords)
    if target.name != "env" and target.default not in (None, target.empty):  # such as `epsilon=0.1`
        return policy_class(**keywords)
    if target.kind in (target.POSITIONAL_ONLY, target.VAR_POSITIONAL):
        return policy_class(env, **keywords)
    return policy_class(**{target.name: env}, **keywords)


@contextmanager
def _seed_global_generators(seed: int) -> Iterator[None]:
    """Seed the generators, and restore their states afterwards."""
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch:
        torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if torch:
            torch.set_rng_state(states[2])


class _ModelAgent:
    """Calls `predict` deterministically, with masks and a recurrent state if it takes them."""

    def __init__(self, model: Any, env: Any) -> None:
        _check_observation_space(model, env)
        self.predict, self._state = model.predict, None
        self._parameters = set(inspect.signature(model.predict).parameters)
        self._get_masks = get_mask_function(env)

    def act(self, observation: Any) -> Any:
        keywords: dict[str, Any] = {"deterministic": True} if self._parameters & {"deterministic", "kwargs"} else {}
        if "action_masks" in self._parameters:
            keywords["action_masks"] = self._get_masks()
        if self._state is not None and "state" in self._parameters:
            keywords["state"] = self._state
        prediction = self.predict(observation, **keywords)
        action, self._state = prediction if isinstance(prediction, tuple) else (prediction, None)
        return action


def _check_observation_space(model: Any, env: Any) -> None:
    expected = getattr(model, "observation_space", None)
    actual = getattr(env, "single_observation_space", env.observation_space)
    if isinstance(expected, gym.Space) and (type(expected), expected.shape) != (type(actual), actual.shape):
        raise InputError(
            f"The model's observation space is {expected}, but this environment's is {actual}. "
            "Evaluate queuegym.bind_agent(model, training_env), on a workload with the same number of sites."
        )
