"""`queuegym benchmark`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from queuegym.io.formatting import format_column, format_ratio
from queuegym.scripts import console, options

if TYPE_CHECKING:
    import pandas as pd

    from queuegym.evaluation.problem_spec import ProblemSpec


def benchmark(
    agents: Annotated[
        str | None, typer.Option(help="Additional agents to evaluate, in the format of `compare --agents`.")
    ] = None,
    tasks: Annotated[
        str | None,
        typer.Option(
            help="Comma-separated task names, `generated`, `logs` or `all`. Default: generated, or all with --logs."
        ),
    ] = None,
    logs: Annotated[
        Path | None, typer.Option(help="The directory of the five archive logs. Default: download them.")
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Compare agents with the best heuristics and the pretrained agents on fixed tasks."""
    from queuegym.evaluation.benchmark import (
        VERSION,
        compute_leaderboard,
        get_tasks,
        group_agents_by_problem,
        summarize_leaderboards,
    )
    from queuegym.evaluation.comparison import parse_agent_names
    from queuegym.evaluation.problems import get_problem_spec

    selected_tasks = get_tasks([name.strip() for name in (tasks or ("all" if logs else "generated")).split(",")])
    agents_by_problem = group_agents_by_problem(
        parse_agent_names(agents, get_problem_spec(selected_tasks[0].problem_name)) if agents else [], selected_tasks
    )
    leaderboards, notes = {}, {}
    with console.show_progress("Scoring") as update_progress:
        for task_index, task in enumerate(selected_tasks):
            update_progress(completed=task_index, total=len(selected_tasks))
            leaderboards[task.name], notes[task.name] = compute_leaderboard(
                task, agents_by_problem[task.problem_name], logs
            )
        update_progress(completed=len(selected_tasks))
    summary = summarize_leaderboards(leaderboards)
    if as_json:
        tables = {name: leaderboard.to_dict("index") for name, leaderboard in leaderboards.items()}
        print(json.dumps({"version": VERSION, "tasks": tables, "overall": summary.to_dict("index"), "notes": notes}))
        return
    for task in selected_tasks:
        console.stdout.print(f"{task.name} (benchmark version {VERSION})", style="bold")
        console.stdout.print(
            console.make_frame_table(_format_scores(leaderboards[task.name], get_problem_spec(task.problem_name)))
        )
        console.stdout.print(*notes[task.name], "", sep="\n")
    if len(summary):
        console.stdout.print("All logs: bounded slowdown relative to the best heuristic", style="bold")
        console.stdout.print(console.make_frame_table(summary.rename(columns=lambda name: name.replace("_", " "))))


def _format_scores(leaderboard: pd.DataFrame, problem_spec: ProblemSpec) -> pd.DataFrame:
    formatted = leaderboard[[]].copy()
    for metric, heading, style in problem_spec.columns:
        formatted[heading] = format_column(leaderboard[metric], style)
    if "ratio" in leaderboard:
        intervals = zip(leaderboard["ratio"], leaderboard["ratio_low"], leaderboard["ratio_high"], strict=True)
        formatted[f"vs {problem_spec.baseline} (95%)"] = [format_ratio(*interval) for interval in intervals]
    formatted["vs best heuristic"] = leaderboard["vs_best_heuristic"].map("{:.2f}".format)
    if "max_wait" in leaderboard:
        formatted["Guard"] = leaderboard["starves"].map({True: "broken", False: "kept"})
    return formatted.rename(
        index={name: f"{name} (clairvoyant)" for name in leaderboard.index[leaderboard["partly_clairvoyant"]]}
    )
