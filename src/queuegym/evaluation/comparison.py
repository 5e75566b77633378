"""`compare`: evaluate several agents on the same jobs."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import replace
from statistics import fmean
from textwrap import shorten
from types import MappingProxyType
from typing import Any, Unpack

import numpy as np
import pandas as pd

from queuegym.baselines.policy import Policy
from queuegym.batch.result import BatchResult
from queuegym.envs.config import EnvOptions, Role
from queuegym.envs.simulator import draw_first_job
from queuegym.errors import InputError, validate_integer
from queuegym.evaluation.adapters import UserPolicy
from queuegym.evaluation.comparison_result import Comparison as Comparison
from queuegym.evaluation.episodes import (
    aggregate_metrics,
    describe_episodes,
    validate_episode_length,
    validate_episodes,
)
from queuegym.evaluation.problem_spec import Problem, ProblemSpec
from queuegym.evaluation.ranking import rank
from queuegym.evaluation.recorded_schedule import SITE_ROW, build_recorded_schedule
from queuegym.evaluation.registry import get_agent_specs, load_agent
from queuegym.evaluation.resolution import (
    ResolvedAgent,
    get_presets,
    infer_problem_spec,
    resolve_agent,
    resolve_problem,
)
from queuegym.jit.interrupts import InterruptibleExecutor
from queuegym.protocols import Result
from queuegym.workloads.snapshot import snapshot_workload
from queuegym.workloads.workload import GridWorkload, Workload

_CONTROL_ROLES: tuple[Role, ...] = ("restriction", "interface")  # the options that distinguish two controls


def compare(
    workload: Problem = None,
    agents: str | Sequence[str] | Mapping[str, Any] | None = None,
    *,
    env: str | None = None,
    episodes: int | None = None,
    workers: int | None = None,
    **options: Unpack[EnvOptions],
) -> Comparison:
    """Replay `workload` under each agent, and rank the agents by the objective.

    Each agent runs under its own options and wrappers, and heuristics run unrestricted. A trained agent gets a
    `random` control row, and if it was trained on `workload`, all agents run on the test split.

    Args:
        workload: A loaded workload, mapping instance or task stream; a path; or None for the built-in one.
        agents: A list of names, or a dictionary from names of your choice to anything that `simulate` accepts.
        env: A problem's name or an environment id. By default it follows from `workload` and `agents`.
        episodes: Evaluate on the episodes of `reset(seed=0)` to `reset(seed=episodes - 1)`, each of `episode_jobs`
            jobs (default 1,024), instead of the whole split. Metrics are then means, and `max_wait` is the maximum.
        workers: The number of concurrent replays. The default is the number of cores.
        **options: The environment's arguments, such as `split`, `sites` or `objective`.

    Returns:
        The results, metrics and ranks.

    Raises:
        InputError: An argument is invalid, or the agents were trained on different problems.
    """
    env_options: dict[str, Any] = dict(options)
    split = env_options.pop("split", None)
    if not (agents is None or isinstance(agents, str)) and not (
        agents and all(isinstance(name, str) for name in agents)
    ):
        raise InputError("Pass agents as a list of names, or as a dictionary such as {'mine': agent}.")
    loaded = {} if agents is None or isinstance(agents, str) else load_agents(agents)
    problem_spec = infer_problem_spec(workload, loaded.values(), env, env_options)
    if not env_options.keys() & {"sites", "homes"} and not isinstance(workload, GridWorkload):
        env_options |= next(filter(None, (getattr(agent, "grid_options", None) for agent in loaded.values())), {})
    workload = resolve_problem(workload, problem_spec, env_options)
    if agents is None or isinstance(agents, str):
        loaded = load_agents(problem_spec.default_agents if agents is None else parse_agent_names(agents, problem_spec))
    workers = None if workers is None else validate_integer("workers", workers, 1)
    return compare_agents(
        problem_spec,
        workload,
        loaded,
        env=env,
        split=split,
        episodes=episodes,
        with_extras=True,
        workers=workers,
        options=env_options,
    )


def load_agents(agents: Sequence[str] | Mapping[str, Any]) -> dict[str, Any]:
    """Return the result of `load_agent` for each agent, by name."""
    requested = agents if isinstance(agents, Mapping) else {name: name for name in agents}
    return {name: load_agent(agent) for name, agent in requested.items()}


def parse_agent_names(text: str, problem_spec: ProblemSpec) -> list[str]:
    """Split a list such as `easy,tabu:draws=50,seed=1` into names. `all` expands to every heuristic."""
    names: list[str] = []
    for part in filter(None, (part.strip() for part in text.split(","))):
        if names and ":" in names[-1] and re.fullmatch(r"[\w-]+=[^/\\]*", part):
            names[-1] += f",{part}"
        elif part.lower() == "all":
            names += [name for name, spec in get_agent_specs(problem_spec).items() if spec.is_heuristic]
        else:
            names.append(part)
    if not names:
        raise InputError("--agents names no agent. `queuegym agents` lists them.")
    return list(dict.fromkeys(names))


def compare_agents(
    problem_spec: ProblemSpec,
    problem: Problem,
    agents: Sequence[str] | Mapping[str, Any],
    *,
    env: str | None = None,
    split: str | None = None,
    episodes: int | None = None,
    with_extras: bool = False,
    options: Mapping[str, Any] = MappingProxyType({}),
    workers: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Comparison:
    """Compare agents on a loaded problem. `with_extras` adds the `random` controls and the recorded schedule."""
    episode_count = 1
    if episodes is not None:
        episode_count, episode_jobs = validate_episodes(problem_spec, episodes, options)
        options = {**options, "episode_jobs": episode_jobs}
    requested = load_agents(agents)
    for name, agent in requested.items():
        if name == SITE_ROW or (name == problem_spec.baseline and agent != name):
            raise InputError(f"The name '{name}' is reserved. Choose another name for that agent.")
    resolved, notes = _resolve_agents(
        problem_spec, {problem_spec.baseline: problem_spec.baseline} | requested, env, options
    )
    if isinstance(problem, Workload):
        snapshot_workload(problem)  # validates tables that the user may have edited
    problem, split_notes = _select_split(problem_spec, problem, split, resolved)
    controls = _make_controls(resolved) if with_extras else {}
    if episode_count > 1:
        validate_episode_length(problem, options["episode_jobs"])
    results = _replay_resolved(problem, resolved | controls, episode_count, workers, on_progress)
    baseline_results = results[problem_spec.baseline]
    if episode_count == 1:
        problem = _get_replayed_problem(problem, baseline_results[0], options)
    else:
        split_notes += describe_episodes(baseline_results)
    results = {name: results[name] for name in [*requested, *controls]}
    metrics = {name: aggregate_metrics(problem_spec, results[name], baseline_results) for name in results}
    shows_site = with_extras and episode_count == 1
    recorded, site_notes = build_recorded_schedule(baseline_results[0]) if shows_site else (None, [])
    if recorded:
        results[SITE_ROW] = [recorded.recorded]
        metrics[SITE_ROW] = aggregate_metrics(problem_spec, results[SITE_ROW], [recorded.simulated])
    if isinstance(baseline_results[0], BatchResult):
        scores = rank(pd.DataFrame([metrics[name] for name in requested], list(requested)))
        for name in requested:
            metrics[name]["score"] = float(scores[name])
    for name, episode_results in results.items():
        if not callable(options.get("objective")):  # an agent's own objective is not comparable
            metrics[name].pop("objective", None)
        if any(result.partly_clairvoyant for result in episode_results):
            metrics[name]["partly_clairvoyant"] = True
    losses = {
        name: fmean(problem_spec.compute_loss(result.metrics, options) for result in results[name])
        for name in requested
    }
    ranks = _compute_ranks({name: (metrics[name].get("starves", False), losses[name]) for name in requested})
    notes = [*split_notes, *notes, *problem_spec.get_warnings(problem)]
    site_row = SITE_ROW if recorded else None
    return Comparison(
        problem_spec, problem, notes, results, metrics, baseline_results, ranks, list(controls), site_row, site_notes
    )


def replay_all(
    problem_spec: ProblemSpec,
    problem: Problem,
    policies: Mapping[str, Policy | str],
    workers: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Result]:
    """Replay each policy under its own options."""
    resolved = {name: resolve_agent(policy, problem_spec, None, {}) for name, policy in policies.items()}
    return {name: results[0] for name, results in _replay_resolved(problem, resolved, 1, workers, on_progress).items()}


def _replay_resolved(
    problem: Problem,
    agents: Mapping[str, ResolvedAgent],
    episode_count: int,
    workers: int | None,
    on_progress: Callable[[int, int], None],
) -> dict[str, list[Result]]:
    """Return the episode results of `agents`, by name. Compiled replays release the GIL and run in threads.

    Users' policies may share objects and global random generators, so they run in order in the calling thread.
    """

    def replay_agent(name: str) -> list[Result]:
        episode_results = agents[name].replay_episodes(problem, episode_count)
        _ = [result.metrics for result in episode_results]
        return episode_results

    sequential = [name for name, agent in agents.items() if isinstance(agent.policy, UserPolicy)]
    results: dict[str, list[Result]] = {}
    with InterruptibleExecutor(workers or os.cpu_count()) as pool:
        on_progress(0, len(agents))
        for name in sequential:
            results[name] = replay_agent(name)
            on_progress(len(results), len(agents))
        futures = {pool.submit(replay_agent, name): name for name in agents if name not in sequential}
        for future in as_completed(futures):
            results[futures[future]] = future.result()
            on_progress(len(results), len(agents))
    return {name: results[name] for name in agents}


def _compute_ranks(sort_keys: Mapping[str, tuple[bool, float]]) -> dict[str, int]:
    """Rank from 1, lowest key first. Equal keys share a rank."""
    ordered_keys = sorted(sort_keys.values())
    return {name: 1 + ordered_keys.index(sort_keys[name]) for name in sorted(sort_keys, key=sort_keys.__getitem__)}


def _resolve_agents(
    problem_spec: ProblemSpec, agents: Mapping[str, Any], env: str | None, options: Mapping[str, Any]
) -> tuple[dict[str, ResolvedAgent], list[str]]:
    """Return `agents` resolved with shared problem options and unrestricted heuristics, and notes on the options."""
    resolved = {
        name: resolve_agent(agent, problem_spec, env, options).remove_restrictions() for name, agent in agents.items()
    }
    trained = {name: agent.get_options("problem") for name, agent in resolved.items() if agent.is_trained}
    problem_options, *others = list(trained.values()) or [{}]
    if any(other != problem_options for other in others):
        raise InputError(f"{', '.join(trained)} were trained on different problems. Compare them one at a time.")
    notes = [
        f"Every agent runs with {name}={problem_options[name]}, as in training."
        for name in problem_options
        if name not in options
    ]
    for name, value in {**get_presets(env), **options}.items():
        subject = "Every agent runs"
        if name in problem_spec.config_class.get_option_names("restriction"):
            subject = f"Heuristics run unrestricted. {'Other' if name in options else 'Untrained'} agents run"
        notes.append(f"{subject} with {name}={shorten(_describe_option(value), 300)}.")
    return {
        name: replace(agent, options={**agent.options, **problem_options}) for name, agent in resolved.items()
    }, notes


def _describe_option(value: Any) -> str:
    if isinstance(value, list | tuple) and any(map(callable, value)):
        return f"[{', '.join(map(_describe_option, value))}]"
    return str(getattr(value, "__name__", value))


def _select_split(
    problem_spec: ProblemSpec, problem: Problem, split: str | None, agents: Mapping[str, ResolvedAgent]
) -> tuple[Problem, list[str]]:
    """Return the jobs to compare on, and notes on their overlap with the agents' training jobs."""

    def list_trained_agents(part: Problem) -> str:
        return ", ".join(name for name, agent in agents.items() if agent.was_trained_on(part))

    notes = []
    if split is None and getattr(problem, "part", "all") == "all" and (names := list_trained_agents(problem)):
        split = "test"
        notes.append(f"Using the test split, because {names} trained on this workload.")
    if split is not None:
        problem = problem.split(split.lower())
    if names := list_trained_agents(problem):
        notes.append(f"Not a fair test: {names} trained on some of these jobs.")
    return problem, notes


def _get_replayed_problem(problem: Problem, baseline: Result, options: Mapping[str, Any]) -> Problem:
    """Return the jobs of the episode that `reset(seed=0)` draws, which is the one that every replay runs."""
    if isinstance(baseline, BatchResult) and options.keys() & {"episode_jobs", "load", "warm_start"}:
        return baseline.workload
    if (episode_jobs := options.get("episode_jobs")) is None:
        return problem
    first_job = draw_first_job(np.random.default_rng(0), len(problem), episode_jobs)
    return problem[first_job : first_job + episode_jobs]


def _make_controls(agents: Mapping[str, ResolvedAgent]) -> dict[str, ResolvedAgent]:
    """Return `random` under the options of each agent that needs a control, unless that row exists."""
    controls: dict[str, ResolvedAgent] = {}
    for agent_name, agent in agents.items():
        if agent.needs_control:
            name, control = agent.make_control()
            existing = agents.get(name) or controls.get(name)
            if existing and existing.get_options(*_CONTROL_ROLES) != control.get_options(*_CONTROL_ROLES):
                name, existing = f"{name} (options of {agent_name})", None
            if not existing:
                controls[name] = control
    return controls
