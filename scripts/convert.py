"""`queuegym convert`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from queuegym.scripts import console, options


@options.add_load_options(exclude=(*options.SIMULATION_OPTIONS, "requests"))
def convert(
    workload: Annotated[Path, typer.Argument(help=options.LOG_HELP, show_default=False)],
    target: Annotated[Path, typer.Argument(help="The output file: .swf, .swf.gz or .parquet.", show_default=False)],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output file if it exists.")] = False,
    **load_options: Any,
) -> None:
    """Convert a log to SWF or Parquet, replacing user and group names with numeric ids."""
    from queuegym.workloads.conversion import convert_log

    load_options["queue_order"] = options.parse_queue_order(load_options.get("queue_order")) or ()
    log = convert_log(workload, target, overwrite=overwrite, **load_options)
    console.stdout.print(f"Wrote {len(log):,} jobs, of {log.summary.rows:,} rows, to {target}.", soft_wrap=True)
    for reason, count in log.summary.dropped.items():
        console.stdout.print(f"  dropped: {reason}: {count:,}")
    for kind, count in log.summary.non_job_records.items():
        console.stdout.print(f"  not a job: {kind}: {count:,}")
    if log.summary.ignored_columns:
        console.stdout.print("Columns not written: " + ", ".join(log.summary.ignored_columns))
    if log.summary.changed:
        console.stdout.print("Run times and requests are written as logged. Jobs that reading or loading changes:")
    for reason, count in log.summary.changed.items():
        console.stdout.print(f"  {reason}: {count:,}")


if __name__ == "__main__":
    console.run_cli(convert)
