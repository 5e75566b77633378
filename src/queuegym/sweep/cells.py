"""Expansion of a plan into cells, one per log, agent, load and seed. Invalid input raises before any task runs."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from queuegym.agents.fingerprints import overlaps_fingerprint
from queuegym.errors import InputError
from queuegym.evaluation.problem_spec import Problem, ProblemSpec
from queuegym.evaluation.registry import find_agent_spec
from queuegym.sweep.payloads import SerializedAgent, SerializedProblem, serialize_agent
from queuegym.sweep.plan import EvaluatedAgentConfig, LogConfig, Plan, TrainedAgentConfig, add_error_context
from queuegym.sweep.tasks import EvaluationTask, TrainingTask, get_training_record


@dataclass(frozen=True, eq=False)
class Cell:
    labels: Mapping[str, Any]  # the first columns of the cell's row in the table
    problem: SerializedProblem
    evaluation: EvaluationTask
    training: TrainingTask | None = None  # the agent that it produces replaces `evaluation.agent`


def build_cells(plan: Plan) -> list[Cell]:
    serialized_agents: dict[str, SerializedAgent] = {}
    fingerprints: list[str] = []
    for agent in plan.agents:
        if isinstance(agent, EvaluatedAgentConfig):
            with add_error_context(f"{plan.path}, agent {agent.name}"):
                serialized_agents[agent.name] = serialize_agent(agent, plan.problem_spec, plan.path.parent)
                record = get_training_record(serialized_agents[agent.name], plan.env)
                _validate_problem_options(record.problem_options, plan)
                fingerprints += record.fingerprint
    return [cell for log in plan.logs for cell in _build_log_cells(log, plan, serialized_agents, fingerprints)]


def _build_log_cells(
    log: LogConfig, plan: Plan, serialized_agents: Mapping[str, SerializedAgent], fingerprint: list[str]
) -> Iterator[Cell]:
    problem_spec, serialized_problems = plan.problem_spec, {}
    with add_error_context(f"{plan.path}, log {log.name}"):
        for load in plan.loads:
            source = replace(log.source, load=None if load == 1 else load)
            try:
                problem = problem_spec.load(source)
            except InputError as error:
                hint = ' In a sweep, set a log\'s options in a table: { path = "FILE", cpus = 128 }.'
                raise InputError(f"{error}{hint * ('--cpus' in str(error))}") from None
            serialized_problems[load] = SerializedProblem.from_problem(problem, source)
        split = plan.split or _get_default_split(plan, problem, fingerprint)
        evaluated_problem = problem if split == "all" else problem.split(split)
        problem_spec.make_evaluation_env(evaluated_problem, **plan.problem_options)
    for warning in problem_spec.get_warnings(evaluated_problem):
        logging.getLogger("queuegym").info("%s: %s", log.name, warning)

    for agent in plan.agents:
        if isinstance(agent, TrainedAgentConfig):
            with add_error_context(f"{plan.path}, agent {agent.name}"):
                problem_spec.make_evaluation_env(evaluated_problem, **plan.problem_options, **agent.options)
        for load, seed in product(plan.loads, plan.seeds):
            labels = {"log": log.name, "agent": agent.name, "load": load, "seed": seed, "split": split}
            evaluation = EvaluationTask(plan.env, split, agent.name, seed, plan.problem_options)
            if isinstance(agent, TrainedAgentConfig):
                options = {**plan.problem_options, **agent.options}
                training = TrainingTask(plan.env, agent.algo, agent.minutes, agent.steps, seed, options)
                yield Cell(labels, serialized_problems[load], evaluation, training)
            elif isinstance(serialized_agent := serialized_agents[agent.name], str):
                # With seed=0, all cells of a deterministic heuristic have the same key and share one task.
                yield Cell(
                    labels,
                    serialized_problems[load],
                    replace(evaluation, agent=_add_seed_option(serialized_agent, seed, problem_spec), seed=0),
                )
            else:
                yield Cell(labels, serialized_problems[load], replace(evaluation, agent=serialized_agent))


def _get_default_split(plan: Plan, problem: Problem, fingerprint: list[str]) -> str:
    has_overlap = bool(fingerprint) and overlaps_fingerprint(problem, fingerprint)
    return "test" if has_overlap or any(isinstance(agent, TrainedAgentConfig) for agent in plan.agents) else "all"


def _validate_problem_options(problem_options: Mapping[str, Any], plan: Plan) -> None:
    """Raise InputError if an agent was trained with `problem_options` that `plan` does not set for all agents."""
    for name, value in problem_options.items():
        if name not in plan.problem_options:
            raise InputError(f"The agent was trained with {name}={value}. Add {name} to the top-level `set`.")


def _add_seed_option(name: str, seed: int, problem_spec: ProblemSpec) -> str:
    agent_spec = find_agent_spec(name, problem_spec)
    has_seed = "seed=" in name.lower().replace(" ", "")
    return f"{name}:seed={seed}" if agent_spec and "seed" in agent_spec.options and not has_seed else name
