"""`queuegym train`."""

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from queuegym.errors import InputError
from queuegym.scripts import console, options

if TYPE_CHECKING:
    from queuegym.evaluation.training import TrainingResult


@options.add_load_options()
def train(
    out: Annotated[Path, typer.Option(help="The output directory for the agent.", show_default=False)],
    workload: options.WorkloadArgument = None,
    algo: Annotated[str, typer.Option(help="The algorithm: ppo, es (evolution strategies) or dap.")] = "ppo",
    minutes: Annotated[float | None, typer.Option(help="The time budget in minutes. Default: 10.")] = None,
    steps: Annotated[
        int | None, typer.Option(help="A step budget, instead of --minutes. It makes training reproducible.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The random seed for the initial weights and the episodes.")] = 0,
    env: options.EnvOption = None,
    also: Annotated[
        list[Path] | None, typer.Option(help="An additional training log, for ppo or es. May be repeated.")
    ] = None,
    device: Annotated[str, typer.Option(help="The PyTorch device, such as cpu or cuda.")] = "cpu",
    resume: Annotated[bool, typer.Option("--resume", help="Resume the interrupted run in --out.")] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="For ppo, an environment option, such as starvation_limit=36h, warm_start=yes or "
            "objective=mean_wait; objective and job_features also take FILE.py:NAME. "
            "For es and dap, a hyperparameter of the algorithm. May be repeated.",
        ),
    ] = None,
    overwrite: options.OverwriteOption = False,
    **load_options: Any,
) -> None:
    """Train an agent on a workload's train split. Ctrl-C stops and keeps the best checkpoint."""
    from queuegym.evaluation import training

    problem_spec, problem = options.load_problem(env, workload, **load_options)
    shared_options = {name: load_options.get(name) for name in (*options.SIMULATION_OPTIONS, "requests")}
    results: list[TrainingResult] = []
    with console.show_progress("Starting") as update_progress:

        def report_progress(result: TrainingResult) -> None:
            if not results:
                console.stderr.print(f"Training on {result.workload_name}.")
            results[:] = [result]
            update_progress(completed=result.progress, total=1, description=_format_status(result))

        try:
            training.train(
                problem,
                output_directory=out,
                algo=algo,
                minutes=minutes,
                steps=steps,
                seed=seed,
                env=env or problem_spec.name,
                also=[options.load_problem(env, path, **shared_options)[1] for path in also or ()],
                device=device,
                resume=resume,
                overwrite=overwrite,
                command=shlex.join(["queuegym", "train", *sys.argv[1 + (sys.argv[1:2] == ["train"]) :]]),
                on_progress=report_progress,
                **dict(map(_parse_setting, settings or ())),
            )
        except KeyboardInterrupt:
            _print_summary(results[0] if results else None)
            raise
    _print_summary(results[0])


def _parse_setting(text: str) -> tuple[str, Any]:
    from queuegym.evaluation import training
    from queuegym.evaluation.user_files import load_option_functions

    name, _, value = (part.strip() for part in text.partition("="))
    name = name.lower().replace("-", "_")
    if name in training.train.__kwdefaults__ or name in ("workload", "output_directory"):  # type: ignore[operator]
        raise InputError(f"{name} is not a setting for --set. `queuegym train --help` lists the options.")
    literals = {"none": None, "yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
    try:
        return name, literals[value.lower()] if value.lower() in literals else json.loads(value)
    except ValueError:
        return name, load_option_functions(name, value)


def _format_status(result: TrainingResult) -> str:
    best_text = f", best on validation {result.best_loss:.4g} ({result.baseline} {result.baseline_loss:.4g})"
    return f"{result.steps:,} steps{best_text if result.best_steps is not None else ''}"


def _print_summary(result: TrainingResult | None) -> None:
    if result is None or result.best_steps is None:
        console.stderr.print("Stopped before the first checkpoint, so nothing was saved.")
        return
    console.stdout.print(
        f"Saved {result.output_directory}: the checkpoint at {result.best_steps:,} of {result.steps:,} steps. Its "
        f"objective on validation is {result.best_loss:.4g}, against {result.baseline_loss:.4g} for {result.baseline}."
    )
    if result.options:
        text = json.dumps(dict(result.options), default=lambda function: getattr(function, "__name__", "function"))
        console.stdout.print(f"Its environment options are {text}.")
    if result.progress < 1:
        console.stdout.print("To continue, run the same command with --resume.")
    if result.starves:
        console.stdout.print("Every checkpoint, including this one, breaks the starvation guard on validation.")


if __name__ == "__main__":
    console.run_cli(train)
