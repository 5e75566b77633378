"""Resolve agents to policies and environment options. Every command evaluates through this module."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from queuegym.agents.fingerprints import overlaps_fingerprint
from queuegym.agents.saved import SavedAgent
from queuegym.baselines.policy import Policy
from queuegym.baselines.random_policy import RandomPolicy
from queuegym.envs.config import Role
from queuegym.envs.single import QueueEnv
from queuegym.errors import InputError
from queuegym.evaluation.adapters import UserPolicy
from queuegym.evaluation.binding import TrainedAgent
from queuegym.evaluation.problem_spec import Problem, ProblemSource, ProblemSpec
from queuegym.evaluation.problems import PROBLEM_NAMES, find_problem_spec, get_problem_spec
from queuegym.evaluation.registry import find_agent_spec, get_agent_specs, get_trained_problem_name, make_policy
from queuegym.protocols import Result
from queuegym.units import HOUR
from queuegym.workloads.grid_loading import load_grid
from queuegym.workloads.workload import GridWorkload


@dataclass(frozen=True)
class ResolvedAgent:
    """A policy with the arguments of the environment that it is evaluated in."""

    problem_spec: ProblemSpec
    policy: Policy
    options: Mapping[str, Any]

    @property
    def is_trained(self) -> bool:
        return isinstance(self.policy, SavedAgent | TrainedAgent)

    @property
    def is_heuristic(self) -> bool:
        """Whether the policy defines its own schedule, which a restriction would change."""
        if isinstance(self.policy, SavedAgent):
            return not self.policy.accepts_restrictions
        return not isinstance(self.policy, RandomPolicy | UserPolicy)

    @property
    def needs_control(self) -> bool:
        """Whether a result could be due to training or to the options alone, so that `random` is shown beside it."""
        return self.is_trained or (isinstance(self.policy, UserPolicy) and bool(self.get_options("restriction")))

    @property
    def fingerprint(self) -> Sequence[str]:
        """The fingerprint of the training jobs, if there are any."""
        if isinstance(self.policy, SavedAgent):
            return list(self.policy.training.get("fingerprint", ()))
        return self.policy.fingerprint if isinstance(self.policy, TrainedAgent) else ()

    def get_options(self, *roles: Role) -> dict[str, Any]:
        """Return the normalised, non-default options that have one of `roles`."""
        config_class = self.problem_spec.config_class
        return config_class(**config_class.select_options(self.options)).get_options(*roles)

    def was_trained_on(self, problem: Problem) -> bool:
        return bool(self.fingerprint) and overlaps_fingerprint(problem, self.fingerprint)

    def remove_restrictions(self) -> ResolvedAgent:
        """Return a heuristic without the restrictions that it does not set itself, and any other agent unchanged."""
        if not self.is_heuristic:
            return self
        removed = set(self.problem_spec.config_class.get_option_names("restriction"))
        options = {name: value for name, value in self.options.items() if name not in removed}
        return replace(self, options={**self.policy.env_options, **options})

    def make_control(self, seed: int = 0) -> tuple[str, ResolvedAgent]:
        """Return the name of `random` under this agent's options, and that agent."""
        values = {name: self.options.get(name) for name in get_agent_specs(self.problem_spec)["random"].options}
        if isinstance(limit := values.get("starvation_limit"), int) and limit % HOUR == 0:
            values["starvation_limit"] = f"{limit // HOUR}h"
        suffixes = [
            f":{name}={'yes' if value is True else value}"
            for name, value in values.items()
            if value is not None and value is not False
        ]
        return "random" + "".join(suffixes), replace(self, policy=RandomPolicy(seed))

    def replay(self, problem: Problem) -> Result:
        return self.policy.replay(self._make_env(problem))

    def replay_episodes(self, problem: Problem, episode_count: int) -> list[Result]:
        """Return the results on the episodes of `reset(seed=0)` to `reset(seed=episode_count - 1)`."""
        env = self._make_env(problem)
        return [self.policy.replay(env, seed) for seed in range(episode_count)]

    def _make_env(self, problem: Problem) -> QueueEnv:
        options = dict(self.options)
        if (
            isinstance(self.policy, SavedAgent | TrainedAgent)
            and not isinstance(problem, GridWorkload)
            and "sites" not in options
        ):
            options = self.policy.grid_options | options
        return self.problem_spec.make_evaluation_env(problem, **options)


def resolve_agent(agent: Any, problem_spec: ProblemSpec, env: str | None, options: Mapping[str, Any]) -> ResolvedAgent:
    """Combine the presets of the id `env`, the agent's own options and `options`, in rising order of precedence.

    A bound agent has all its options from its training environment, so presets do not apply to it.
    """
    policy = make_policy(agent, problem_spec)
    presets = {} if isinstance(policy, TrainedAgent) else get_presets(env)
    return ResolvedAgent(problem_spec, policy, {**presets, **policy.env_options, **options})


def resolve_problem(workload: Problem, problem_spec: ProblemSpec, options: dict[str, Any]) -> Problem:
    """Load `workload` if it is a path or None, and assign its sites. Remove the options used from `options`."""
    if grid_options := {name: options.pop(name) for name in ("sites", "homes") if name in options}:
        workload = load_grid(workload, **grid_options, cpus=options.pop("cpus", None))
    if workload is None or isinstance(workload, str | os.PathLike):
        return problem_spec.load(
            ProblemSource(None if workload is None else Path(workload), cpus=options.pop("cpus", None))
        )
    if isinstance(workload, pd.DataFrame | np.ndarray) or not problem_spec.accepts(workload):
        raise InputError(
            f"A {type(workload).__name__} cannot be used with {problem_spec.env_id}. "
            "Pass a path, or the result of load_workload, load_etc or load_tasks."
        )
    return workload


def get_presets(env: str | None) -> dict[str, Any]:
    """Return the arguments that an environment id is registered with. A problem's name has none."""
    return dict(gym.spec(env).kwargs) if env in gym.registry else {}


def infer_problem_spec(
    workload: Problem, loaded_agents: Iterable[Any], env: str | None, options: Iterable[str]
) -> ProblemSpec:
    """Return the spec that `env`, the options, the agents or else the workload's type imply."""
    if env or {"sites", "homes", "confined"}.intersection(options):
        return get_problem_spec(env or "grid")
    if "backfill" in options:
        return get_problem_spec("select")
    default = find_problem_spec(workload)
    for agent in loaded_agents:
        if trained_for := get_trained_problem_name(agent):
            return get_problem_spec(trained_for)
        if isinstance(agent, str) and not find_agent_spec(agent, default):
            for problem_spec in map(get_problem_spec, PROBLEM_NAMES):
                if problem_spec.accepts(workload) and find_agent_spec(agent, problem_spec):
                    return problem_spec
    return default
