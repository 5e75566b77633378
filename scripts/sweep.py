"""`queuegym sweep`."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from queuegym.errors import InputError
from queuegym.io.formatting import format_column
from queuegym.scripts import console, options
from queuegym.scripts.text_table import TextTable

if TYPE_CHECKING:
    import pandas as pd

    from queuegym.evaluation.problem_spec import ProblemSpec

EXIT_CELLS_FAILED = 1
MAX_PRINTED_FAILURES = 10


def sweep(
    file: Annotated[Path, typer.Argument(help="A TOML file that lists logs, agents, loads and seeds.")],
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler to connect to, instead of starting a local cluster."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="The number of local worker processes. Default: one per core.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The output directory. Default: NAME-results for a FILE NAME.toml.")
    ] = None,
    overwrite: options.OverwriteOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Train and evaluate agents on every log, load and seed. A rerun computes only the missing results."""
    if find_spec("distributed") is None:
        raise InputError('Sweeps require Dask. In the queuegym source directory, run: pip install ".[dask]"')
    if scheduler is not None and workers is not None:
        raise InputError("--workers applies only to a local cluster. Remove --workers or --scheduler.")
    if scheduler is not None and not scheduler.strip():
        raise InputError("--scheduler is empty. Give the address that `dask scheduler` printed.")

    from queuegym.sweep.cells import build_cells
    from queuegym.sweep.plan import read_plan
    from queuegym.sweep.runner import FAILURES_FILE, SUMMARY_FILE, TABLE_FILE, Sweep
    from queuegym.sweep.store import Store

    plan = read_plan(file)
    cells = build_cells(plan)
    out = out or file.with_name(f"{file.stem}-results")
    runner = Sweep(cells, Store(out, overwrite))
    console.stderr.print(f"{runner.finished_count:,} of {len(cells):,} cells are already in {out}.")
    if runner.finished_count < len(cells):
        with console.show_progress("Sweeping") as update_progress:
            runner.run(scheduler, workers, lambda: update_progress(completed=runner.finished_count, total=len(cells)))
    runner.save()

    table = runner.build_table()
    if as_json:
        print(json.dumps(table.astype(object).where(table.notna(), None).to_dict("records"), indent=2))
    else:
        _print_summary(runner.build_summary(), plan.problem_spec)
    console.stderr.print(f"Wrote {out / TABLE_FILE} and {out / SUMMARY_FILE}.")
    if failures := runner.failures:
        for cell, failure in list(failures.items())[:MAX_PRINTED_FAILURES]:
            console.stderr.print(f"Failed: {cell}: {failure.message}")
        console.stderr.print(
            f"{len(failures):,} of {len(cells):,} cells failed; see {out / FAILURES_FILE}. Rerun to retry them."
        )
        raise typer.Exit(EXIT_CELLS_FAILED)


def _print_summary(summary: pd.DataFrame, problem_spec: ProblemSpec) -> None:
    """Print the mean of each metric over the seeds, and the standard deviation of the first metric."""
    markers = {
        "starves": ("!", "breaks the starvation guard for at least one seed."),
        "partly_clairvoyant": ("*", "is clairvoyant: it had access to future information."),
        "trained_on_these_jobs": ("^", "was trained on some of the evaluated jobs."),
    }
    markers = {column: marker for column, marker in markers.items() if column in summary and summary[column].any()}
    columns = {
        heading: format_column(summary.get(f"{metric}_mean", []), style)
        for metric, heading, style in problem_spec.columns
    }
    has_multiple_seeds = bool((summary["seed_count"] > 1).any())
    if has_multiple_seeds:
        metric, heading, style = problem_spec.columns[0]
        deviations = format_column(summary[f"{metric}_std"], style)
        columns[heading] = [
            f"{mean} ± {deviation}" if deviation else mean
            for mean, deviation in zip(columns[heading], deviations, strict=True)
        ]
    text_table = TextTable("Log", "Split", "Agent", "Load", "Seeds", *columns, name_column_count=3)
    for row, *values in zip(summary.to_dict("records"), *columns.values(), strict=True):
        agent = row["agent"] + "".join(f" {symbol}" for column, (symbol, _) in markers.items() if row[column])
        text_table.add_row(row["log"], row["split"], agent, f"{row['load']:g}", str(row["seed_count"]), *values)
    console.stdout.print(text_table)
    if has_multiple_seeds:
        console.stdout.print("Values are means over the seeds, ± the standard deviation.")
    for symbol, description in markers.values():
        console.stdout.print(f"{symbol} {description}")


if __name__ == "__main__":
    console.run_cli(sweep)
