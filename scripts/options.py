"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from queuegym.evaluation.problem_spec import Problem, ProblemSpec

LOG_HELP = "A log file (SWF, sacct, PBS, Batsim, CSV or Parquet), or the name of an archive log, such as kth-sp2."
WorkloadArgument = Annotated[
    Path | None, typer.Argument(help=f"{LOG_HELP} Default: the built-in workload.", show_default=False)
]
EnvOption = Annotated[
    str | None,
    typer.Option(
        help="The environment: cluster, select, grid, mapping or preemptive. Default: cluster, or grid with --sites."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Write into --out even if it is not empty.")]

# The type and help text of the option for each field of `ProblemSource` except `path`.
_LOAD_OPTIONS: dict[str, tuple[type, str]] = {
    "cpus": (int, "The cluster's CPU count. Default: the count in the log."),
    "columns": (
        str,
        "For a table without a header, its column names in order: JobID,User,Submit,... "
        "For a table with custom names, FIELD=COLUMN pairs: submit=queued_at,run=seconds.",
    ),
    "sites": (Path, "A grid's sites: a TOML file, an Alea .machines file, or `partitions`."),
    "homes": (str, "On a grid, the field that determines a job's home site: user or partition."),
    "load": (float, "Multiply the job arrival rate by this factor."),
    "queue_order": (str, "The log's queues or partitions, comma-separated, highest priority first."),
    "requests": (
        str,
        "The time limits that agents observe. logged (default): the log's limits, and one common limit for jobs "
        "without one. rounded: a missing limit is the run time rounded up. exact: every limit is the run time. "
        "rounded and exact are clairvoyant.",
    ),
    "since": (str, "Use only jobs submitted at or after this date (2024-03-01) or time on the log's clock (30d)."),
    "until": (str, "Use only jobs submitted before this date (2024-04-01) or time on the log's clock (60d)."),
    "timezone": (str, "The time zone of timestamps that have no UTC offset, such as Europe/Oslo."),
    "cluster": (str, "The cluster to load from an export that contains several."),
}
SIMULATION_OPTIONS = ("sites", "homes", "load")  # these apply only to commands that simulate


def add_load_options[Command: Callable[..., None]](*, exclude: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Return a decorator that presents a command's `**load_options` to Typer as the options not in `exclude`."""

    def extend_signature(command: Command) -> Command:
        signature = inspect.signature(command)
        *parameters, _ = signature.parameters.values()
        for name, (value_type, help_text) in _LOAD_OPTIONS.items():
            if name not in exclude:
                annotation = Annotated[value_type | None, typer.Option(help=help_text)]  # type: ignore[valid-type]
                parameters.append(
                    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
                )
        vars(command)["__signature__"] = signature.replace(parameters=parameters)
        return command

    return extend_signature


def load_problem(
    env: str | None, workload: Path | None, *, queue_order: str | None = None, **load_options: Any
) -> tuple[ProblemSpec, Problem]:
    """Return the problem spec for `env` and the loaded `workload`. `load_options` are fields of `ProblemSource`."""
    from queuegym.evaluation.problem_spec import ProblemSource
    from queuegym.evaluation.problems import get_problem_spec

    problem_spec = get_problem_spec(env or ("grid" if load_options.get("sites") else "cluster"))
    source = ProblemSource(workload, queue_order=parse_queue_order(queue_order), **load_options)
    return problem_spec, problem_spec.load(source)


def parse_queue_order(queue_order: str | None) -> tuple[str, ...] | None:
    return tuple(queue.strip() for queue in queue_order.split(",")) if queue_order else None
