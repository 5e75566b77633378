"""Agents by name: built-in ones, registered ones, saved ones, and those in a user's file."""

import inspect
import os
import re
from collections import defaultdict
from copy import copy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from queuegym.agents.agent_file import SETTINGS_FILE
from queuegym.agents.saved import SavedAgent
from queuegym.baselines.agent_spec import AgentOption, AgentSpec, make_optional_parser, parse_count
from queuegym.baselines.policy import EnvAgent, Policy
from queuegym.envs.single import get_simulator
from queuegym.errors import InputError, make_unknown_name_error
from queuegym.evaluation.adapters import UserPolicy, is_policy
from queuegym.evaluation.binding import TrainedAgent, adapt_policy
from queuegym.evaluation.problem_spec import ProblemSpec
from queuegym.evaluation.problems import PROBLEM_NAMES, get_problem_spec
from queuegym.evaluation.rebinding import is_sb3_instance
from queuegym.evaluation.user_files import FILE_AGENT_PATTERN, FileAgent, load_file_agent
from queuegym.protocols import Agent

_registered: defaultdict[str, dict[str, AgentSpec]] = defaultdict(dict)  # by problem name
_SEED_OPTION = AgentOption(make_optional_parser(parse_count), "none", "the seed of its random generators")


class AgentName(str):
    """An agent's name, with its metadata as attributes."""

    env: str
    description: str
    source: str
    options: dict[str, str]  # with their defaults


def make_agent(name: Any, env: Any) -> Agent:
    """Create an agent that selects actions for `env`.

    Args:
        name: Anything that `simulate` accepts as an agent.
        env: A single or vector environment, with or without wrappers.

    Returns:
        An object with `act(observation)` and Stable-Baselines3's `predict`.

    Raises:
        InputError: The agent is unknown, or requires other options than those of `env`.
    """
    simulator = get_simulator(env)
    policy = make_policy(name, get_problem_spec(simulator.problem_name))
    if conflicts := simulator.config.find_conflicting_options(policy.env_options):
        arguments = ", ".join(f"{option}={policy.env_options[option]!r}" for option in conflicts)
        raise InputError(f"{name} requires options that this environment lacks. Create it with {arguments}.")
    return policy.make_agent(env)


def list_agents(env: str | None = None) -> list[AgentName]:
    """List the built-in and registered agents.

    Args:
        env: A problem's name or an environment id. By default, the agents of all environments are listed.

    Returns:
        The names. Each is a string with the attributes `env`, `options`, `description` and `source`.

    Raises:
        InputError: `env` is unknown.
    """
    names = []
    for problem_spec in map(get_problem_spec, [env] if env else PROBLEM_NAMES):
        for agent_spec in get_agent_specs(problem_spec).values():
            name = AgentName(agent_spec.name)
            name.env, name.description, name.source = problem_spec.env_id, agent_spec.description, agent_spec.source
            name.options = {key: option.default for key, option in agent_spec.options.items()}
            names.append(name)
    return names


def register_agent(name: str, agent: Any, env: str | None = None) -> None:
    """Register `agent` under `name`, replacing any earlier registration of that name.

    Args:
        name: Letters, digits, `+` and `-`.
        agent: A scoring function, a class or object with `act` or `predict`, or a result of `bind_agent`.
        env: A problem's name or an environment id. The default is the agent's training environment, or Cluster-v0.

    Raises:
        InputError: `name` is invalid or belongs to a built-in agent, or `agent` is not an agent.
    """
    agent = load_agent(agent)
    problem_spec = get_problem_spec(env or get_trained_problem_name(agent) or "cluster")
    reserved_names = {"all", *(_normalize_name(spec.name) for spec in problem_spec.agents)}
    if not re.fullmatch(r"[A-Za-z][\w+-]*", name) or _normalize_name(name) in reserved_names:
        raise InputError(f"'{name}' cannot be registered. Choose an unused name of letters, digits, + and -.")
    _registered[problem_spec.name][_normalize_name(name)] = _make_user_spec(name, agent, problem_spec)


def get_agent_specs(problem_spec: ProblemSpec) -> dict[str, AgentSpec]:
    return {
        agent_spec.name: agent_spec for agent_spec in (*problem_spec.agents, *_registered[problem_spec.name].values())
    }


def find_agent_spec(text: str, problem_spec: ProblemSpec) -> AgentSpec | None:
    """Return the spec for a name with or without options, ignoring letter case, hyphens and underscores."""
    key = _normalize_name(text.partition(":")[0])
    return next(
        (agent_spec for name, agent_spec in get_agent_specs(problem_spec).items() if _normalize_name(name) == key), None
    )


def load_agent(agent: Any) -> Any:
    """Perform the problem-independent part of resolution: read a saved agent, execute a user's file, or bind a model.

    A registered name and any other object are returned unchanged. `make_policy` accepts every result.
    """
    if is_sb3_instance(agent, "base_class", "BaseAlgorithm"):
        return adapt_policy(agent)
    if not isinstance(agent, str | os.PathLike):
        return agent
    text = os.fspath(agent)
    if isinstance(agent, str) and any(find_agent_spec(text, get_problem_spec(name)) for name in PROBLEM_NAMES):
        return agent
    if match := FILE_AGENT_PATTERN.fullmatch(text):
        loaded = load_file_agent(match)
        is_path = isinstance(loaded.value, str | os.PathLike)
        return loaded if is_path else loaded._replace(value=load_agent(loaded.value))
    directory = Path(text).expanduser()
    if os.path.exists(directory) or len(directory.parts) > 1:  # noqa: PTH110 (Path.exists raises on overlong names)
        return SavedAgent.load(directory.parent if directory.name == SETTINGS_FILE else directory)
    return text


def get_trained_problem_name(loaded_agent: Any) -> str | None:
    """Return the name of the problem that a result of `load_agent` was trained for, if it was trained."""
    agent = loaded_agent.value if isinstance(loaded_agent, FileAgent) else loaded_agent
    if isinstance(agent, TrainedAgent):
        return agent.problem_name
    return agent.family if isinstance(agent, SavedAgent) else None


def make_policy(agent: Any, problem_spec: ProblemSpec, label: str = "The agent") -> Policy:
    """Return the policy for a name, a directory or a user's object. Errors refer to an object as `label`."""
    if isinstance(agent, str) and (agent_spec := find_agent_spec(agent, problem_spec)):
        return agent_spec.make_policy(agent.partition(":")[2])
    loaded = load_agent(agent)
    if (trained_for := get_trained_problem_name(loaded)) not in (None, problem_spec.name):
        label = os.fspath(agent) if isinstance(agent, str | os.PathLike) else label
        raise InputError(f"{label} was trained for --env {trained_for}, not for {problem_spec.name}.")
    if isinstance(loaded, FileAgent):
        policy = _make_user_spec(loaded.name, loaded.value, problem_spec).make_policy(loaded.options)
        if isinstance(policy, UserPolicy):
            policy.seeds_globals = True  # the caller of a command cannot seed them
        return policy
    if isinstance(loaded, Policy):
        return loaded
    if not isinstance(loaded, str):
        return _make_user_spec(label, loaded, problem_spec).make_policy()
    text = loaded
    for other in map(get_problem_spec, PROBLEM_NAMES):
        if find_agent_spec(text, other):
            raise InputError(
                f"{text} is an agent for {other.env_id} (--env {other.name}), not for {problem_spec.env_id}."
            )
    raise make_unknown_name_error("agent", text.partition(":")[0], get_agent_specs(problem_spec))


@lru_cache(maxsize=1024)
def _normalize_name(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def _make_user_spec(name: str, agent: Any, problem_spec: ProblemSpec) -> AgentSpec:
    """Make the spec for a scoring function, a `Policy`, or a class or object with `act` or `predict`."""
    description = (inspect.getdoc(agent) or "").partition("\n")[0]
    if isinstance(agent, EnvAgent):
        agent = agent.policy
    elif isinstance(agent, type) and issubclass(agent, Policy):
        agent = agent()
    elif callable(agent) and not isinstance(agent, type) and not is_policy(agent):
        if problem_spec.make_custom_agent_spec is None:
            raise InputError(f"A function cannot be an agent for {problem_spec.env_id}. Pass a class with `act`.")
        return replace(
            problem_spec.make_custom_agent_spec(agent), name=name, description=description, source="your own"
        )
    policy = agent if isinstance(agent, Policy) else adapt_policy(agent)
    if not isinstance(policy, UserPolicy):
        return AgentSpec(name, lambda: policy, description, "your own")
    return AgentSpec(name, lambda seed: apply_seed(copy(policy), seed), description, "your own", {"seed": _SEED_OPTION})


def apply_seed(policy: Policy, seed: int | None) -> Policy:
    """Seed a user's policy in place, unless it has a seed already, and return `policy`."""
    if isinstance(policy, UserPolicy) and seed is not None and policy.seed is None:
        policy.seed, policy.seeds_globals = seed, True
    return policy
