"""`queuegym check-queue`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from queuegym.errors import InputError
from queuegym.scripts import console, options

VERDICT_LABELS = {True: "Servable", False: "Refused", None: "Undecided"}


def check_queue(
    table: Annotated[Path, typer.Argument(help="A table of tasks with the columns width, work and limit.")],
    cpus: Annotated[int | None, typer.Option("--cpus", "--processors", help="The CPU count.")] = None,
    method: Annotated[str, typer.Option(help="exact, or paper to use only the published algorithm.")] = "exact",
    as_json: options.JsonOption = False,
) -> None:
    """Check whether a queue of tasks with waiting limits can be served, and print a feasible schedule."""
    from queuegym.preemptive import check

    if cpus is None:
        raise InputError("The CPU count is missing. Set it with --cpus N.")
    result = check.check_queue(cpus, table, method.lower())
    if as_json:
        runs = None if result.schedule is None else result.schedule.to_dict("records")
        print(json.dumps({"servable": result.servable, "reason": result.reason, "schedule": runs}, indent=2))
        return
    console.stdout.print(f"{VERDICT_LABELS[result.servable]}. {result.reason}")
    if result.schedule is not None and len(result.schedule):
        schedule = result.schedule.set_index("name").rename_axis("Task")[["start", "end", "width"]]
        console.stdout.print(console.make_frame_table(schedule.rename(columns=str.title)))


if __name__ == "__main__":
    console.run_cli(check_queue)
