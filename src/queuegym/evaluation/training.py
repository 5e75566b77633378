"""`train`: train a built-in algorithm on a workload, and save the best checkpoint."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from queuegym.agents.agent_file import ALGORITHMS, RESUME_FILE, AgentFile
from queuegym.agents.training_data import TrainingData
from queuegym.errors import InputError, make_unknown_name_error, validate_integer, validate_positive
from queuegym.evaluation.problem_spec import Problem, ProblemSpec
from queuegym.evaluation.registry import make_policy
from queuegym.evaluation.resolution import get_presets, infer_problem_spec, resolve_problem
from queuegym.io.output import create_output_directory

if TYPE_CHECKING:
    from queuegym.agents.training import TrainingRun

DEFAULT_MINUTES = 10
MAX_SEED = 2**31
EPISODE_SETTINGS = ("episode_jobs", "load", "warm_start")  # they apply to PPO's training episodes, not to validation


@dataclass(frozen=True)
class TrainingResult:
    """The state of a training run. `simulate` and `compare` accept it as an agent."""

    output_directory: Path
    workload_name: str
    options: Mapping[str, Any]  # the environment arguments that the agent is saved with
    steps: int
    progress: float  # the used fraction of the budget
    baseline: str
    baseline_loss: float  # its objective on the validation split
    # The saved checkpoint. `best_steps` is None until there is one.
    best_steps: int | None = None
    best_loss: float = float("nan")
    starves: bool = False  # whether it breaks the starvation guard on the validation split

    def __fspath__(self) -> str:
        return str(self.output_directory.absolute())


def train(
    workload: Problem | Sequence[Problem] = None,
    *,
    output_directory: str | os.PathLike[str],
    algo: str = "ppo",
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    env: str | None = None,
    also: Sequence[Problem] = (),
    device: str = "cpu",
    resume: bool = False,
    overwrite: bool = False,
    command: str | None = None,
    on_progress: Callable[[TrainingResult], object] = lambda result: None,
    **settings: Any,
) -> TrainingResult:
    """Train on the `fit` split of `workload`, and save the checkpoint that is best on its `validation` split.

    Args:
        workload: A loaded workload, the path of a log, or None for the built-in workload. The further items of a
            list are added to `also`.
        output_directory: A new or empty directory for the agent.
        algo: "ppo", "es" or "dap".
        minutes: The time budget, without compiling. The default is 10.
        steps: A budget in steps instead, which makes the run reproducible.
        seed: The seed of the initial weights and of the episodes.
        env: A problem's name or an environment id. By default it follows from `workload`.
        also: Additional training workloads.
        device: The PyTorch device.
        resume: Continue the interrupted run in `output_directory`.
        overwrite: Replace an agent in `output_directory`.
        command: A command line to record in `agent.json`.
        on_progress: Called with the current state after each update and checkpoint.
        **settings: Environment arguments, such as `starvation_limit`, and the algorithm's hyperparameters.

    Returns:
        The final state of the run.

    Raises:
        InputError: An argument is invalid, or `output_directory` cannot be used. Nothing has been written then.
    """
    algo, directory = algo.lower(), Path(output_directory)
    if minutes is not None and steps is not None:
        raise InputError("Pass either --minutes or --steps, not both.")
    if steps is None:
        minutes = validate_positive("--minutes", DEFAULT_MINUTES if minutes is None else minutes)
    else:
        steps = validate_integer("--steps", steps, 1)
    seed = validate_integer("--seed", seed, 0, MAX_SEED)
    if isinstance(workload, list | tuple) and workload:
        workload, also = workload[0], [*workload[1:], *also]
    if callable(workload):
        raise InputError("train needs a validation split, which a workload function does not have. Pass a list.")
    problem_spec = infer_problem_spec(workload, [], env, settings)
    trainer = _import_trainer(algo, problem_spec)
    if also and (algo == "dap" or not problem_spec.is_batch):
        raise InputError(f"--algo {algo} trains on one workload with --env {problem_spec.name}. Remove --also.")
    load_options: dict[str, Any] = {name: settings.pop(name) for name in ("cpus", "sites", "homes") if name in settings}
    for name in settings.keys() - trainer.setting_names:
        raise make_unknown_name_error("setting", name, trainer.setting_names)
    problems = [resolve_problem(source, problem_spec, dict(load_options)) for source in (workload, *also)]
    data = _make_training_data(problem_spec, problems, get_presets(env), settings)
    parent = make_policy(str(settings["start_from"]), problem_spec) if settings.get("start_from") else None

    from queuegym.agents.training import Budget, TrainingRun, validate_device

    validate_device(device)
    if resume and not (directory / RESUME_FILE).exists():
        raise InputError(f"{directory} contains no interrupted run. Remove --resume.")
    if not resume and not overwrite and (directory / RESUME_FILE).exists():
        raise InputError(f"{directory} is not empty: it contains an interrupted run. Add --resume or --overwrite.")
    create_output_directory(directory, overwrite or resume)

    def report_progress(run: TrainingRun) -> None:
        on_progress(_summarize_run(run))

    parent_file = parent if isinstance(parent, AgentFile) else None
    budget = Budget(minutes, steps)
    run = TrainingRun(
        problem_spec, data, directory, budget, seed, report_progress, device=device, command=command, parent=parent_file
    )
    try:
        if resume:
            run.resume(algo)
        trainer.train(run)
    finally:
        run.close()
        report_progress(run)
    return _summarize_run(run)


class _Trainer(NamedTuple):
    train: Callable[[TrainingRun], None]
    setting_names: tuple[str, ...]


def _import_trainer(algo: str, problem_spec: ProblemSpec) -> _Trainer:
    if algo not in ALGORITHMS:
        raise make_unknown_name_error("algorithm", algo, ALGORITHMS)
    if algo == "ppo":
        from queuegym.agents import ppo

        episode_options = set(EPISODE_SETTINGS).intersection(problem_spec.config_class.get_option_names())
        return _Trainer(ppo.train, (*problem_spec.trainable_options, *sorted(episode_options)))
    if problem_spec.name not in ("cluster", "grid"):
        raise InputError(f"--algo {algo} does not apply to --env {problem_spec.name}. Use --algo ppo.")
    if algo == "es":
        from queuegym.agents import es

        return _Trainer(es.train, es.SETTING_NAMES)
    from queuegym.agents import dap

    return _Trainer(dap.train, dap.SETTING_NAMES)


def _make_training_data(
    problem_spec: ProblemSpec, problems: Sequence[Problem], presets: Mapping[str, Any], settings: Mapping[str, Any]
) -> TrainingData:
    options = {name: settings[name] for name in problem_spec.trainable_options if name in settings}
    data, *others = (problem_spec.make_training_data(problem, {**presets, **options}) for problem in problems)
    for other in others:
        data = data.merge(other)
    data = replace(
        data,
        settings={name: value for name, value in settings.items() if name not in options},
        episode_options={
            **data.episode_options,
            **{name: settings[name] for name in EPISODE_SETTINGS if name in settings},
        },
    )
    problem_spec.make_evaluation_env(data.validation[0], **data.options)  # validates the options
    problem_spec.config_class(**problem_spec.config_class.select_options({**data.episode_options, **data.options}))
    return data


def _summarize_run(run: TrainingRun) -> TrainingResult:
    data, baseline = run.data, run.problem_spec.baseline
    result = TrainingResult(
        run.directory, data.name, data.options, run.steps, run.progress, baseline, run.baseline_loss
    )
    return (
        replace(result, best_steps=run.best.steps, best_loss=run.best.loss, starves=run.best.starves)
        if run.best
        else result
    )
