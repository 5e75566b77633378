"""Inspect the environment that a user trained in, and apply its wrappers to an evaluation environment."""

import copy
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorObservationWrapper, VectorRewardWrapper, VectorWrapper

from queuegym.envs import wrappers as own_wrappers
from queuegym.envs.single import QueueEnv
from queuegym.envs.vector import QueueVectorEnv
from queuegym.errors import InputError
from queuegym.evaluation.rebinding import is_sb3_instance, replace_references

# These change neither observations nor actions. They record, check, scale rewards or end episodes.
_PASSIVE_WRAPPERS = frozenset(
    "Autoreset DictInfoToList HumanRendering Monitor NormalizeReward OrderEnforcing PassiveEnvChecker "  # noqa: SIM905
    "RecordEpisodeStatistics RecordVideo RenderCollection TimeLimit VecCheckNan VecMonitor VecVideoRecorder "
    "DataCollector".split()
)


class EnvStack(NamedTuple):
    """The components of a user's environment."""

    base_envs: list[QueueEnv | QueueVectorEnv]  # one for each sub-environment of a generic vector environment
    wrappers: list[Any]  # innermost first, without the passive ones
    members: list[Any]  # every environment and wrapper of the stack


def inspect_env(env: Any) -> EnvStack:
    """Return the components of a single, Gymnasium vector or Stable-Baselines3 environment.

    Raises:
        InputError: `env` contains no queuegym environment, or its wrappers cannot be read.
    """
    if isinstance(env, QueueEnv | QueueVectorEnv):
        return EnvStack([env], [], [env])
    if isinstance(env, gym.Wrapper | VectorWrapper) or is_sb3_instance(env, "vec_env", "VecEnvWrapper"):
        inner = inspect_env(env.env if isinstance(env, gym.Wrapper | VectorWrapper) else env.venv)
        return EnvStack(inner.base_envs, inner.wrappers + [env] * (not _is_passive(env)), [*inner.members, env])
    if not isinstance(env, VectorEnv) and not is_sb3_instance(env, "vec_env", "VecEnv"):
        raise InputError(f"{env!r} is not a queuegym environment. Create one with gym.make or gym.make_vec.")
    if isinstance(env, SyncVectorEnv) or hasattr(env, "envs"):
        sub_envs = env.envs if isinstance(env.envs, list) else [env.envs]
    else:
        sub_envs = _copy_from_subprocesses(env)
    stacks = [inspect_env(sub_env) for sub_env in sub_envs]
    if len({tuple(map(type, stack.wrappers)) for stack in stacks}) > 1:
        raise InputError("The sub-environments have different wrappers. Pass bind_agent the one to evaluate in.")
    base_envs = [base_env for stack in stacks for base_env in stack.base_envs]
    return EnvStack(base_envs, stacks[0].wrappers, [*(member for stack in stacks for member in stack.members), env])


def _is_passive(wrapper: Any) -> bool:
    if is_sb3_instance(wrapper, "vec_env", "VecNormalize"):
        return not wrapper.norm_obs
    return type(wrapper).__name__ in _PASSIVE_WRAPPERS or isinstance(wrapper, gym.RewardWrapper | VectorRewardWrapper)


def _copy_from_subprocesses(envs: Any) -> list[Any]:
    """Return copies of the sub-environments of `envs`. Custom wrappers raise: a pickling error ends the worker."""
    descriptions = (envs.call if hasattr(envs, "call") else envs.env_method)("__str__")
    names = {name for text in descriptions for name in re.findall(r"<(\w+)(?=<\w+(?:<[\w/-]+>| instance)|<\w+<)", text)}
    if unknown_names := sorted(name for name in names - _PASSIVE_WRAPPERS if not hasattr(own_wrappers, name)):
        raise InputError(
            f"The wrapper {unknown_names[0]} of this {type(envs).__name__} is in another process and cannot be copied. "
            "Call bind_agent with the same wrappers in a DummyVecEnv or SyncVectorEnv."
        )
    copies = []
    for env, spec in zip(envs.get_attr("unwrapped"), envs.get_attr("spec"), strict=True):
        for wrapper in spec.additional_wrappers if spec else ():
            if wrapper.name not in _PASSIVE_WRAPPERS:
                env = load_env_creator(wrapper.entry_point)(env=env, **wrapper.kwargs)
        copies.append(env)
    return copies


def apply_wrappers(stack: EnvStack, wrappers: Sequence[Any], env: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Wrap `env` in copies of `wrappers`, with their statistics frozen. `stack` is not modified.

    Returns:
        The wrapped environment, and a function that maps each member of `stack` to its counterpart in it.
    """
    counterparts = {id(base_env): env.unwrapped for base_env in stack.base_envs}
    counterparts |= {id(base_env.simulator): env.unwrapped.simulator for base_env in stack.base_envs}
    member_ids = {id(member) for member in stack.members if isinstance(member, gym.Wrapper | VectorEnv)}

    def substitute(value: Any) -> Any:
        return counterparts.get(id(value), env if id(value) in member_ids else value)

    for wrapper in wrappers:
        if isinstance(wrapper, gym.Wrapper):
            memo = dict.fromkeys(member_ids, env) | counterparts
            env = counterparts[id(wrapper)] = _copy_wrapper(wrapper, memo, substitute)
        else:
            env = _convert_vector_wrapper(wrapper, env)
    return env, substitute


def _copy_wrapper(wrapper: Any, memo: dict[int, Any], substitute: Callable[[Any], Any]) -> Any:
    duplicate = memo[id(wrapper)] = copy.copy(wrapper)
    for name, value in (vars(wrapper) | {"_cached_spec": None}).items():
        try:
            value = copy.deepcopy(value, memo)
        except TypeError:  # an open file or a lock stays shared
            continue
        is_copied_env = isinstance(getattr(value, "__self__", value), gym.Env)
        vars(duplicate)[name] = value if is_copied_env else replace_references(value, substitute)
    if hasattr(duplicate, "update_running_mean"):
        duplicate.update_running_mean = False
    return duplicate


def _convert_vector_wrapper(wrapper: Any, env: Any) -> Any:
    """Return `env` in a single-environment wrapper that transforms observations as the vector `wrapper` does."""
    if is_sb3_instance(wrapper, "vec_env", "VecFrameStack"):
        return _FrameStack(env, wrapper)
    if is_sb3_instance(wrapper, "vec_env", "VecNormalize"):
        return gym.wrappers.TransformObservation(env, wrapper.normalize_obs, wrapper.observation_space)
    if is_sb3_instance(wrapper, "vec_env", "VecExtractDictObs"):
        return gym.wrappers.TransformObservation(env, lambda value: value[wrapper.key], wrapper.observation_space)
    if isinstance(wrapper, VectorObservationWrapper) and isinstance(env.observation_space, gym.spaces.Box):
        frozen: Any = copy.copy(wrapper)
        frozen.update_running_mean = False

        def transform_observation(observation: Any) -> Any:
            return np.array(frozen.observations(np.stack([observation] * wrapper.num_envs))[0])

        return gym.wrappers.TransformObservation(env, transform_observation, wrapper.single_observation_space)
    raise InputError(
        f"The vector wrapper {type(wrapper).__name__} cannot be applied to a single environment. "
        "Call bind_agent with an environment that has an equivalent gym.Wrapper."
    )


class _FrameStack(gym.Wrapper[Any, Any, Any, Any]):
    """Stable-Baselines3's `VecFrameStack` for one environment."""

    def __init__(self, env: Any, vector_wrapper: Any) -> None:
        super().__init__(env)
        self.observation_space, stacked = vector_wrapper.observation_space, vector_wrapper.stacked_obs
        self._frames = type(stacked)(1, stacked.n_stack, env.observation_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return _remove_batch_axis(self._frames.reset(_add_batch_axis(observation))), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        frames, _ = self._frames.update(_add_batch_axis(observation), np.zeros(1, bool), [{}])
        return _remove_batch_axis(frames), reward, terminated, truncated, info


def _add_batch_axis(observation: Any) -> Any:
    return (
        {key: value[None] for key, value in observation.items()} if isinstance(observation, dict) else observation[None]
    )


def _remove_batch_axis(batch: Any) -> Any:
    return {key: value[0].copy() for key, value in batch.items()} if isinstance(batch, dict) else batch[0].copy()
