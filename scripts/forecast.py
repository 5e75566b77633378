"""`queuegym forecast`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from queuegym.io.formatting import format_column
from queuegym.scripts import console, options

if TYPE_CHECKING:
    import pandas as pd

    from queuegym.report.forecast import ForecastReport

MAX_PRINTED_PATTERNS = 10


@options.add_load_options(exclude=(*options.SIMULATION_OPTIONS, "queue_order"))
def forecast(
    workload: options.WorkloadArgument = None,
    architecture: Annotated[str, typer.Option(help="The network: a, b, c or d in Table 1 of the DAP paper.")] = "b",
    online: Annotated[bool, typer.Option(help="Whether to continue training during the test split.")] = True,
    seed: Annotated[int, typer.Option(min=0, help="The random seed for training.")] = 0,
    out: Annotated[Path | None, typer.Option(help="The output directory for metrics, patterns and plots.")] = None,
    overwrite: options.OverwriteOption = False,
    as_json: options.JsonOption = False,
    **load_options: Any,
) -> None:
    """Find a log's recurring jobs, and evaluate DAP's forecasts on its last 30%."""
    problem_spec, log = options.load_problem("cluster", workload, **load_options)

    from queuegym.io.output import create_output_directory
    from queuegym.report.forecast import ForecastReport

    if out:
        create_output_directory(out, overwrite)
    for warning in problem_spec.get_warnings(log):
        console.stderr.print(warning)
    with console.show_progress("Forecasting"):
        report = ForecastReport(log, architecture=architecture.lower(), online=online, seed=seed)
    if as_json:
        print(json.dumps(report.summary, indent=2))
    else:
        _print_report(report)
    if out:
        report.save(out)
        console.stderr.print(f"Wrote the metrics, patterns and plots to {out}.")


def _print_report(report: ForecastReport) -> None:
    import pandas as pd

    summary = report.summary
    hurst_title = f"{summary['workload']}: Hurst exponents. Above 0.5, a series has long-term memory"
    pattern_title = (
        f"{summary['patterns']:,} patterns, {summary['steady_patterns']:,} of them periodic, contain "
        f"{summary['share_in_patterns']:.0%} of the jobs. The longest patterns"
    )
    deviations = pd.Series(summary["mean_absolute_deviation"]).to_frame("mean absolute deviation")
    tables = {
        hurst_title: pd.Series(summary["hurst"]).to_frame("H"),
        pattern_title: _format_patterns(report.pattern_table.head(MAX_PRINTED_PATTERNS)),
        f"Accuracy of job arrival forecasts, for {summary['candidates']:,} candidates in the test split": report.scores,
        "Calibration": report.calibration,
        "Forecasts of the CPU-hours requested in the next hour": deviations,
    }
    for title, table in tables.items():
        if len(table):
            console.stdout.print(title, style="bold")
            console.stdout.print(console.make_frame_table(table))
            console.stdout.print()


def _format_patterns(patterns: pd.DataFrame) -> pd.DataFrame:
    """Return `patterns` indexed by user name, or by user id if the log has no names, with formatted durations."""
    users = patterns.get("user_name", patterns["user"]).replace([-1, ""], "unknown").astype(str)
    durations = {name: format_column(patterns[name], "duration") for name in ("period", "request", "run")}
    columns = ["jobs", "period", "steady", "cpus", "request", "run"]
    return patterns.assign(user=users, **durations).set_index("user")[columns]
