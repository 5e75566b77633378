"""`queuegym compare`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from queuegym.scripts import console, options


@options.add_load_options()
def compare(
    workload: options.WorkloadArgument = None,
    agents: Annotated[
        str | None, typer.Option(help="Comma-separated agent names, agent directories and FILE.py:NAME, or `all`.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="The split to evaluate on: all, train, fit, validation or test.")
    ] = None,
    env: options.EnvOption = None,
    objective: Annotated[
        str | None, typer.Option(help="The objective to rank by: a name such as mean_wait, or FILE.py:NAME.")
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(help="Evaluate on this many sampled episodes of the split, and report their means.")
    ] = None,
    episode_jobs: Annotated[
        int | None, typer.Option(help="The number of consecutive jobs per episode. Default with --episodes: 1024.")
    ] = None,
    warm_start: Annotated[
        bool,
        typer.Option("--warm-start", help="Start each episode with the running and waiting jobs of EASY's replay."),
    ] = False,
    backfill: Annotated[
        bool | None,
        typer.Option(
            "--backfill/--no-backfill",
            help="Whether jobs are backfilled while the selected job waits; by default they are. Implies --env select.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The output directory for the HTML report, schedules and metrics.")
    ] = None,
    overwrite: options.OverwriteOption = False,
    workers: Annotated[
        int | None, typer.Option(min=1, help="The number of parallel simulations. Default: one per core.")
    ] = None,
    as_json: options.JsonOption = False,
    **load_options: Any,
) -> None:
    """Replay a workload under several agents, and print their metrics."""
    from queuegym.evaluation.comparison import compare_agents, parse_agent_names
    from queuegym.evaluation.user_files import load_option_functions
    from queuegym.io.output import create_output_directory
    from queuegym.scripts.tables import print_comparison

    env_options: dict[str, Any] = {"episode_jobs": episode_jobs, "warm_start": warm_start or None, "backfill": backfill}
    env_options["objective"] = load_option_functions("objective", objective)
    if env is None and backfill is not None:
        env = "select"
    problem_spec, problem = options.load_problem(env, workload, **load_options)
    names = problem_spec.default_agents if agents is None else parse_agent_names(agents, problem_spec)
    if out:
        create_output_directory(out, overwrite)
    with console.show_progress("Replaying") as update_progress:
        comparison = compare_agents(
            problem_spec,
            problem,
            names,
            env=env,
            split=split,
            episodes=episodes,
            options={name: value for name, value in env_options.items() if value is not None},
            with_extras=bool(out) or not as_json,
            workers=workers,
            on_progress=lambda completed, total: update_progress(completed=completed, total=total),
        )
    if as_json:
        print(json.dumps({name: comparison.metrics[name] for name in names}, indent=2))
        for note in comparison.notes:
            console.stderr.print(note)
    else:
        print_comparison(comparison)
    if out:
        from queuegym.report.page import REPORT_FILE, Report

        Report(comparison).save_all(out, overwrite=True)  # create_output_directory checked `out` above
        console.stderr.print(f"Wrote the schedules and metrics to {out}. The report is {out / REPORT_FILE}.")


if __name__ == "__main__":
    console.run_cli(compare)
