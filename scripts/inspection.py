"""`queuegym inspect`. The name inspect.py would shadow the standard library's module for scripts in this directory."""

import json
from typing import Any

from queuegym.scripts import console, options
from queuegym.scripts.text_table import TextTable
from queuegym.units import format_duration


@options.add_load_options(exclude=(*options.SIMULATION_OPTIONS, "queue_order"))
def inspect(
    workload: options.WorkloadArgument = None,
    as_json: options.JsonOption = False,
    **load_options: Any,
) -> None:
    """Show a log's job count, time span and load, and the rows that loading dropped or changed."""
    _, log = options.load_problem("cluster", workload, **load_options)

    from queuegym.report.workload_statistics import compute_workload_statistics

    if log.summary.headings:
        console.stderr.print("Columns read: " + ", ".join(map("=".join, log.summary.headings.items())))
    if log.summary.ignored_columns:
        console.stderr.print("Columns ignored: " + ", ".join(log.summary.ignored_columns))
    statistics = compute_workload_statistics(log)
    if as_json:
        print(json.dumps(statistics, indent=2))
    else:
        _print_statistics(statistics)


def _print_statistics(statistics: dict[str, Any]) -> None:
    from queuegym.workloads.load_summary import format_share

    table = TextTable(statistics["name"], "")
    if statistics["non_job_records"]:
        table.add_row("Records that are not jobs", f"{sum(statistics['non_job_records'].values()):,}")
    for kind, count in statistics["non_job_records"].items():
        table.add_row(f"  {kind}", f"{count:,}")
    table.add_row("Rows", f"{statistics['rows']:,}")
    for reason, count in statistics["dropped"].items():
        table.add_row(f"  dropped: {reason}", f"{count:,}")
    table.add_row("Jobs", f"{statistics['jobs']:,}")
    for reason, count in statistics["changed"].items():
        table.add_row(f"  {reason}", f"{count:,}")
    table.add_row("CPUs", f"{statistics['cpus']:,}")
    table.add_row("Users", f"{statistics['users']:,}")
    table.add_row("Span", format_duration(statistics["span"]))
    table.add_row("Offered load", f"{statistics['load']:.1%}")
    table.add_row("Work cut at requests", format_share(statistics["cut_work_share"]))
    table.add_row("Time zone", statistics["timezone"] or "none")
    console.stdout.print(table)
    if statistics["timezone"] is None:
        console.stdout.print(
            "The log's times have no time zone, so UTC is assumed, and a wait that spans a daylight saving transition "
            "may be wrong by one hour. Set the site's time zone with --timezone."
        )
    for warning in statistics["warnings"]:
        if "queuegym inspect" not in warning:  # the table already lists the dropped rows
            console.stdout.print(warning)
