"""The tasks that workers run: an evaluation or a training run."""

import random
import re
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from queuegym.agents.saved import SavedAgent
from queuegym.errors import InputError
from queuegym.evaluation.problem_spec import Problem, ProblemSpec
from queuegym.evaluation.problems import get_problem_spec
from queuegym.evaluation.registry import apply_seed
from queuegym.evaluation.resolution import resolve_agent
from queuegym.evaluation.simulation import simulate
from queuegym.evaluation.training import train
from queuegym.sweep.digest import compute_package_digest, read_files
from queuegym.sweep.isolation import CrashError, call_in_new_process
from queuegym.sweep.payloads import SerializedAgent, SerializedProblem, UserCode, write_files

type Metrics = dict[str, Any]


@dataclass(frozen=True)
class Failure:
    message: str  # one line, for the table
    details: str = ""

    @classmethod
    def from_exception(cls, error: BaseException) -> Failure:
        message = str(error) if isinstance(error, InputError | CrashError) else f"{type(error).__name__}: {error}"
        return cls(" ".join(message.split()), "".join(traceback.format_exception(error)))


@dataclass(frozen=True)
class EvaluationTask:
    env: str
    split: str
    agent: SerializedAgent
    seed: int  # for the random control agent and for user code
    problem_options: Mapping[str, Any]

    @property
    def needs_isolation(self) -> bool:
        """Whether to use a subprocess: user code may crash, or leave stale modules in `sys.modules`."""
        return isinstance(self.agent, UserCode)

    def run(self, problem_spec: ProblemSpec, full_problem: Problem) -> Metrics:
        problem = full_problem if self.split == "all" else full_problem.split(self.split)
        source = _write_user_code(self.agent, self.seed) if isinstance(self.agent, UserCode) else self.agent
        agent = resolve_agent(source, problem_spec, self.env, self.problem_options).remove_restrictions()
        apply_seed(agent.policy, self.seed)
        result = agent.replay(problem)
        baseline = simulate(
            problem, problem_spec.baseline, env=problem_spec.name, **problem_spec.get_problem_options(agent.options)
        )
        metrics = {**result.metrics, **problem_spec.compare_to_baseline(result, baseline)}
        metrics["partly_clairvoyant"] = result.partly_clairvoyant
        if agent.needs_control:
            control = agent.make_control(self.seed)[1].replay(problem)
            metrics["objective"] = problem_spec.compute_loss(result.metrics, agent.options)
            metrics["objective_of_random"] = problem_spec.compute_loss(control.metrics, agent.options)
            metrics["trained_on_these_jobs"] = agent.was_trained_on(problem)
        return {name: np.asarray(value).item() for name, value in metrics.items()}


def _write_user_code(code: UserCode, seed: int) -> str:
    """Write `code` to the working directory, seed the global generators with `seed`, and return `code.text`."""
    write_files(code.files, Path.cwd())
    sys.path.append(str(Path.cwd()))
    random.seed(seed)
    np.random.seed(seed)
    if any(re.search(rb"\b(torch|stable_baselines3|sb3_contrib)\b", content) for content in code.files.values()):
        import_module("torch").manual_seed(seed)
    return code.text


class TrainingRecord(NamedTuple):
    """The fingerprint of an agent's training jobs, and the problem options that it was trained with."""

    fingerprint: Sequence[str] = ()
    problem_options: Mapping[str, Any] = {}


def get_training_record(agent: SerializedAgent, env: str) -> TrainingRecord:
    """Return the record of `agent`. User code runs in a subprocess; if that crashes, its cells report the error."""
    if not isinstance(agent, UserCode):
        return _read_training_record(agent, env)
    try:
        record: TrainingRecord = call_in_new_process(_read_training_record, agent, env)
    except CrashError:
        return TrainingRecord()
    return record


def _read_training_record(agent: SerializedAgent, env: str) -> TrainingRecord:
    problem_spec = get_problem_spec(env)
    resolved = resolve_agent(
        _write_user_code(agent, 0) if isinstance(agent, UserCode) else agent, problem_spec, env, {}
    )
    return TrainingRecord(
        resolved.fingerprint, problem_spec.get_problem_options(resolved.options) if resolved.is_trained else {}
    )


@dataclass(frozen=True)
class TrainingTask:
    env: str
    algo: str
    minutes: float | None
    steps: int | None
    seed: int
    options: Mapping[str, Any]

    # Trainers seed PyTorch's global generator, which a worker's threads would share.
    needs_isolation = True

    def run(self, problem_spec: ProblemSpec, problem: Problem) -> dict[str, bytes]:
        """Train in the working directory, and return the contents of the saved agent's files."""
        directory = Path.cwd()
        train(
            problem,
            output_directory=directory,
            algo=self.algo,
            minutes=self.minutes,
            steps=self.steps,
            seed=self.seed,
            env=self.env,
            **self.options,
        )
        SavedAgent.load(directory)  # raises if the trainer saved nothing
        return read_files(directory)


type SweepTask = EvaluationTask | TrainingTask


def run_task(task: SweepTask, serialized_problem: SerializedProblem, client_package_digest: str) -> Any:
    """Run `task` and return its result or a `Failure`."""
    if compute_package_digest() != client_package_digest:
        return Failure("The worker's queuegym code differs from the client's. Install the same code and restart it.")
    try:
        return (
            call_in_new_process(_try_task, task, serialized_problem)
            if task.needs_isolation
            else _try_task(task, serialized_problem)
        )
    except CrashError as error:
        return Failure.from_exception(error)


def _try_task(task: SweepTask, serialized_problem: SerializedProblem) -> Any:
    try:
        problem_spec = get_problem_spec(task.env)
        return task.run(problem_spec, serialized_problem.deserialize(problem_spec))
    except Exception as error:
        return Failure.from_exception(error)
