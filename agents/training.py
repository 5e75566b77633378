"""The logic that all trainers share: the budget, TensorBoard curves, checkpoint selection and resuming."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

import torch

from queuegym.agents.agent_file import RESUME_FILE as RESUME_FILE
from queuegym.agents.agent_file import AgentFile, Weights
from queuegym.agents.curves import CurveWriter, delete_curves
from queuegym.agents.resume import ResumeFile, RunIdentity, State
from queuegym.agents.training_data import TrainingData
from queuegym.baselines.agent_spec import AgentSpec
from queuegym.baselines.policy import Policy
from queuegym.envs.single import QueueEnv
from queuegym.errors import InputError
from queuegym.jit import get_compile_seconds
from queuegym.protocols import Result

CHECKPOINT_COUNT = 20
MAX_VALIDATION_TIME_FRACTION = 0.2  # of a budget in minutes


class TrainingProblem(Protocol):
    """The part of a `ProblemSpec` that trainers use."""

    @property
    def name(self) -> str: ...
    @property
    def env_id(self) -> str: ...
    @property
    def baseline(self) -> str: ...
    @property
    def agents(self) -> Sequence[AgentSpec]: ...
    @property
    def columns(self) -> Sequence[tuple[str, str, str]]: ...
    @property
    def compute_loss(self) -> Callable[[Mapping[str, float], Mapping[str, Any]], float]: ...
    @property
    def compare_to_baseline(self) -> Callable[[Result, Result], dict[str, Any]]: ...
    def get_problem_options(self, options: Mapping[str, Any]) -> dict[str, Any]: ...
    def make_evaluation_env(self, problem: Any, **options: Any) -> QueueEnv: ...


@dataclass(frozen=True)
class Budget:
    """Either minutes or steps. Only a budget in steps makes training reproducible."""

    minutes: float | None = None
    steps: int | None = None


@dataclass(frozen=True)
class Checkpoint:
    steps: int
    loss: float  # the objective on validation
    starves: bool


def validate_device(name: str) -> str:
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"PyTorch cannot use --device {name}: {str(error).splitlines()[0]}") from None
    return name


class TrainingRun:
    """One training run. It writes to `directory`, and calls `on_progress` after each update and checkpoint."""

    def __init__(
        self,
        problem_spec: TrainingProblem,
        data: TrainingData,
        directory: Path,
        budget: Budget,
        seed: int,
        on_progress: Callable[[TrainingRun], None] = lambda _: None,
        *,
        device: str = "cpu",
        command: str | None = None,
        parent: AgentFile | None = None,
    ) -> None:
        self.problem_spec, self.data, self.directory = problem_spec, data, directory
        self.budget, self.seed, self.device = budget, seed, device
        self.parent = parent  # the agent that provides the initial weights
        self._on_progress = on_progress
        self._start_time = time.monotonic() - get_compile_seconds()
        self.steps = 0
        self.best: Checkpoint | None = None
        self.resumed_state: State = {}  # the trainer's state at the last checkpoint, after `resume`
        self._origin: dict[str, Any] = {"workload": data.name, "seed": seed} | ({"command": command} if command else {})
        self._identity = RunIdentity.from_data(problem_spec.name, data, seed)
        self._owns_directory = False  # another run in `directory` is not modified before the first checkpoint
        self._checkpoint_index = -1  # checkpoint 0 is due immediately, so that an interrupted run has an agent
        self._validation_seconds = 0.0
        baseline = next(spec for spec in problem_spec.agents if spec.name == problem_spec.baseline).make_policy()
        self._baseline_results = self.replay_validation(baseline)
        self._baseline_metrics = [result.metrics for result in self._baseline_results]
        self.baseline_loss = self._compute_mean_loss(self._baseline_metrics)
        # Two TensorBoard runs with the same tags, so that the baseline appears in the same charts.
        self.curves = CurveWriter(directory / "tensorboard" / "agent")
        self._baseline_curves = CurveWriter(directory / "tensorboard" / problem_spec.baseline)

    @property
    def seconds(self) -> float:
        """The elapsed time, without the time that Numba spent compiling."""
        return time.monotonic() - get_compile_seconds() - self._start_time

    @property
    def progress(self) -> float:
        """The used fraction of the budget."""
        if self.budget.steps is not None:
            return min(1.0, self.steps / self.budget.steps)
        assert self.budget.minutes is not None
        return min(1.0, self.seconds / (60 * self.budget.minutes))

    def set_step_count(self, steps: int) -> None:
        self.steps = steps
        self._on_progress(self)

    def exhaust_budget(self) -> None:
        """Set the budget to the current step count, so that `progress` is 1."""
        self.budget = Budget(steps=self.steps)

    def drop_assistance_options(self) -> None:
        """Remove the options that only restrict PPO's actions, such as `work_conserving`."""
        self.data = replace(self.data, options=self.problem_spec.get_problem_options(self.data.options))

    def record_parent(self, parent: AgentFile) -> None:
        """Add the fingerprint and the origin of `parent`, which provides the initial weights, to this run's."""
        fingerprint = dict.fromkeys([*self.data.fingerprint, *parent.training.get("fingerprint", ())])
        self.data = replace(self.data, fingerprint=list(fingerprint))
        self._origin["started_from"] = {name: parent.training.get(name) for name in ("workload", "seed", "command")}

    def replay_validation(self, policy: Policy) -> list[Result]:
        objective = {name: value for name, value in self.data.options.items() if name == "objective"}
        options = {**policy.env_options, **self.problem_spec.get_problem_options(self.data.options), **objective}
        envs = (self.problem_spec.make_evaluation_env(problem, **options) for problem in self.data.validation)
        return [policy.replay(env) for env in envs]

    def is_checkpoint_due(self) -> bool:
        max_validation_seconds = MAX_VALIDATION_TIME_FRACTION * self.seconds
        is_within_limit = self.budget.steps is not None or self._validation_seconds <= max_validation_seconds
        return int(self.progress * CHECKPOINT_COUNT) > self._checkpoint_index and is_within_limit

    def save_checkpoint(
        self,
        replay: Callable[[], Sequence[Result]],
        algo: str,
        network: dict[str, Any],
        weights: Weights,
        state: State | None = None,
    ) -> None:
        """Evaluate the current weights, and save them as the agent if they are the best so far.

        `replay` returns their results on the validation problems. `state` is what the trainer needs to resume.
        """
        start_seconds = self.seconds
        self._checkpoint_index = int(self.progress * CHECKPOINT_COUNT)
        results = replay()
        metrics = [result.metrics for result in results]
        comparisons = map(self.problem_spec.compare_to_baseline, results, self._baseline_results, strict=True)
        starves = any(comparison.get("starves", False) for comparison in comparisons)
        candidate = Checkpoint(self.steps, self._compute_mean_loss(metrics), starves)
        self._write_metrics(self.curves, metrics)
        self._write_metrics(self._baseline_curves, self._baseline_metrics)
        if self.best is None or (candidate.starves, candidate.loss) < (self.best.starves, self.best.loss):
            training = self._origin | {
                "budget": {name: value for name, value in vars(self.budget).items() if value is not None},
                "steps": self.steps,
                "validation": {
                    "agent": candidate.loss,
                    self.problem_spec.baseline: self.baseline_loss,
                    "starves": starves,
                },
                "fingerprint": list(self.data.fingerprint),
            }
            agent = AgentFile(algo, self.problem_spec.name, dict(self.data.options), network, training, weights)
            agent.save(self.directory, keep_resume_file=self._owns_directory)
            self.best = candidate
        if not self._owns_directory:
            delete_curves(self.directory / "tensorboard")
            self._open_curves()
        self._validation_seconds += self.seconds - start_seconds
        if state and self.progress < 1:
            resume_file = ResumeFile(
                algo, self._identity, self._origin, self.steps, self.seconds, self.baseline_loss, state
            )
            resume_file.save(self.directory / RESUME_FILE)
        else:
            (self.directory / RESUME_FILE).unlink(missing_ok=True)
        self._on_progress(self)

    def resume(self, algo: str) -> None:
        """Continue from the checkpoint in `directory`, with its derived options and its used budget."""
        stored, training = ResumeFile.load(self.directory / RESUME_FILE), AgentFile.load(self.directory).training
        if any(training.get(name) != stored.origin.get(name) for name in ("workload", "seed", "command")):
            raise InputError(
                f"{self.directory / RESUME_FILE} and the agent in that directory are from different runs. "
                "Train again, with --overwrite."
            )
        validation, command = training["validation"], self._origin.get("command")
        if not (
            stored.matches_settings(algo, self._identity, self.data)
            and stored.matches_jobs(self.data, self.baseline_loss, command, validation[self.problem_spec.baseline])
        ):
            original_command = stored.origin.get("command")
            raise InputError(
                f"{self.directory} contains a run with other jobs, settings or seed. Resume with the original "
                f"arguments{f': {original_command}' if original_command else '.'}"
            )
        derived = {name: stored.identity.options[name] for name in self.data.derived_options}
        self.data = replace(self.data, options={**self.data.options, **derived})
        self._identity = replace(self._identity, options=stored.identity.options)
        self.resumed_state, self.steps, self._origin = stored.state, stored.steps, stored.origin
        self.best = Checkpoint(training["steps"], validation["agent"], validation["starves"])
        self._start_time -= stored.seconds
        self._checkpoint_index = int(self.progress * CHECKPOINT_COUNT)
        self._open_curves()

    def close(self) -> None:
        for writer in (self.curves, self._baseline_curves):
            writer.close()

    def _open_curves(self) -> None:
        self._owns_directory = True
        for writer in (self.curves, self._baseline_curves):
            writer.open()

    def _compute_mean_loss(self, metrics: Sequence[Mapping[str, float]]) -> float:
        """Return the mean loss. With several workloads, whose scales differ, each is divided by the baseline's."""
        compute_loss, options = self.problem_spec.compute_loss, self.data.options
        return fmean(
            compute_loss(row, options) / ((abs(compute_loss(baseline_row, options)) or 1) if self.data.also else 1)
            for row, baseline_row in zip(metrics, self._baseline_metrics, strict=True)
        )

    def _write_metrics(self, writer: CurveWriter, metrics: Sequence[Mapping[str, float]]) -> None:
        writer.add_scalar("validation/objective", self._compute_mean_loss(metrics), self.steps)
        for name, _, _ in self.problem_spec.columns:
            if name in metrics[0]:  # the other columns come from `compare_to_baseline`
                writer.add_scalar(f"validation/{name}", fmean(row[name] for row in metrics), self.steps)
