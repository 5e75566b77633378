"""`queuegym reproduce`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from queuegym.scripts import console, options
from queuegym.scripts.text_table import TextTable

if TYPE_CHECKING:
    from queuegym.experiments.base import Experiment, ExperimentResult


def reproduce(
    name: Annotated[
        str | None, typer.Argument(help="An experiment name, or `all`. Omit it to list the experiments.")
    ] = None,
    logs: Annotated[
        Path | None, typer.Option(help="The directory of the real logs. Default: use generated workloads.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Use small inputs. The verdicts are then unreliable.")] = False,
    out: Annotated[Path | None, typer.Option(help="The output directory for tables and plots.")] = None,
    overwrite: options.OverwriteOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Rerun a paper's experiment, and print the published and measured values with a verdict on each claim."""
    from queuegym.experiments.base import ExperimentConfig
    from queuegym.experiments.output import save_result, serialize_result
    from queuegym.experiments.registry import EXPERIMENTS, select_experiments
    from queuegym.io.output import create_output_directory

    if name is None:
        table = TextTable("Experiment", "What it tests", prose_column_count=1)
        for experiment in EXPERIMENTS.values():
            table.add_row(experiment.name, experiment.title)
        console.stdout.print(table)
        return
    experiments = select_experiments(name)
    if out:
        create_output_directory(out, overwrite)
    records = {}
    for experiment in experiments:
        with console.show_progress(experiment.name) as update_progress:
            result = experiment.run(
                ExperimentConfig(
                    logs, quick, lambda completed, total: update_progress(completed=completed, total=total)
                )
            )
        if quick:
            result.notes.append("--quick uses small inputs, so these verdicts are unreliable.")
        records[experiment.name] = serialize_result(result)
        if not as_json:
            _print_result(experiment, result)
        if out:
            save_result(experiment.name, result, out)
    if as_json:
        print(json.dumps(records, indent=2))


def _print_result(experiment: Experiment, result: ExperimentResult) -> None:
    console.stdout.print(f"{experiment.name}: {experiment.title}", style="bold underline")
    for note in result.notes:
        console.stdout.print(note)
    for title, frame in result.tables.items():
        console.stdout.print(f"\n{title}", style="bold")
        console.stdout.print(console.make_frame_table(frame))
    for claim in result.claims:
        console.stdout.print(f"\n{claim.text}", style="bold")
        console.stdout.print(f"Verdict: {claim.verdict}. {claim.reason}")
    console.stdout.print()
