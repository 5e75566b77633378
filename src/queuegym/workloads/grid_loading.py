"""Loading of a grid from a workload and from sites given as objects or in a file."""

import os
import tomllib
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypedDict, Unpack

import pandas as pd

from queuegym.errors import InputError, make_unknown_name_error, validate_integer
from queuegym.io.text import read_numbered_lines
from queuegym.units import MAX_CPUS
from queuegym.workloads.formats.headings import Columns
from queuegym.workloads.generator import generate_workload
from queuegym.workloads.grid import assign_home_sites, make_partition_sites
from queuegym.workloads.grid_generator import combine_logs, generate_grid
from queuegym.workloads.loading import load_workload, reject_load_options
from queuegym.workloads.period import TimeBound
from queuegym.workloads.sites import MAX_SITES, Site, read_machines, validate_sites
from queuegym.workloads.snapshot import snapshot_workload
from queuegym.workloads.workload import GridWorkload, Workload

type SitesSource = Sequence[Site] | str | os.PathLike[str] | None

BY_PARTITION = "partitions"
MAX_LINES = 100 * MAX_SITES
_KEYS = (*(site_field.name for site_field in fields(Site)), "log")
_SYNTAX_HINT = 'Write each site as [[site]], followed by name = "..." and cpus = N on separate lines.'


class LogOptions(TypedDict, total=False):
    """The keywords of `load_workload` that also apply to the logs named in a sites file."""

    columns: Columns
    queue_order: Sequence[int | str]
    requests: str | None
    since: TimeBound
    until: TimeBound
    timezone: str | None
    cluster: str | None


def load_grid(
    workload: Workload | str | os.PathLike[str] | pd.DataFrame | None = None,
    sites: SitesSource = None,
    homes: str | None = None,
    *,
    cpus: int | None = None,
    columns: Columns = None,
    queue_order: Sequence[int | str] = (),
    requests: str | None = None,
    since: TimeBound = None,
    until: TimeBound = None,
    timezone: str | None = None,
    cluster: str | None = None,
) -> GridWorkload:
    """Load a workload and assign each job to a home site.

    The keywords of `load_workload`, except `cpus`, also apply to the logs that a sites file names.

    Args:
        workload: A `Workload`, or a source for `load_workload`. If None, the jobs are generated or come from the logs
            in the sites file.
        sites: A sequence of `Site`, the path of a TOML or `.machines` file, or "partitions" for one site per partition.
            Defaults to the workload's sites, or to the built-in grid if `workload` is None.
        homes: "user" or "partition". Defaults to "partition" if any site has a partition.
        cpus: The CPU count of the log's machine. Used only if `sites` is None or "partitions".
        columns: See `load_workload`.
        queue_order: See `load_workload`.
        requests: See `load_workload`.
        since: See `load_workload`.
        until: See `load_workload`.
        timezone: See `load_workload`.
        cluster: See `load_workload`.

    Returns:
        The workload with its `sites` and a `home` column.

    Raises:
        InputError: The log or the sites are invalid, or the arguments conflict.
    """
    log_options = LogOptions(
        columns=columns,
        queue_order=tuple(queue_order),
        requests=requests,
        since=since,
        until=until,
        timezone=timezone,
        cluster=cluster,
    )

    def load_log(source: Workload | str | os.PathLike[str] | pd.DataFrame, machine_cpus: int | None) -> Workload:
        if isinstance(source, Workload):
            return source
        return load_workload(source, machine_cpus, **log_options)

    if isinstance(workload, Workload):
        reject_load_options(f"the loaded workload {workload.name}", log_options)
        if not isinstance(workload, GridWorkload) or sites is not None or homes is not None:
            workload = snapshot_workload(workload, check_capacity=False)  # homes are assigned from its tables
    elif workload is None and sites is None:
        reject_load_options("the built-in grid", log_options)
    if sites is None and homes is None and (workload is None or isinstance(workload, GridWorkload)):
        return generate_grid() if workload is None else workload
    if sites is None or str(sites).lower() == BY_PARTITION:
        if workload is None:
            raise InputError("The built-in grid has fixed sites and homes. Pass a workload or a sites file.")
        log = load_log(workload, cpus)
        return assign_home_sites(log, log.sites if sites is None else make_partition_sites(log), homes)
    if isinstance(sites, str | os.PathLike):
        path = Path(sites).expanduser()
        sites, logs = read_sites(path, **log_options)
        if logs and (workload is not None or homes is not None):
            raise InputError(f"{path} names a log for each site. Omit workload and homes.")
        if logs:
            return combine_logs(dict(zip(sites, logs, strict=True)))
    validate_sites(tuple(sites))
    if workload is None:
        reject_load_options("the built-in workload", log_options)
        max_cpus, total_cpus = max(site.cpus for site in sites), sum(site.cpus for site in sites)
        workload = generate_workload(cpus=max_cpus, load=0.7 * total_cpus / max_cpus)
    # MAX_CPUS keeps every job, so that assign_home_sites drops those that exceed every site.
    return assign_home_sites(load_log(workload, MAX_CPUS), sites, homes)


def read_sites(path: Path, **log_options: Unpack[LogOptions]) -> tuple[list[Site], list[Workload]]:
    """Return the sites of a TOML or `.machines` file, and the logs that it names, loaded with `log_options`."""
    machines = read_machines(path) if ".machines" in path.name.lower() else []
    entries = [] if machines else _read_toml_entries(path)
    try:
        parsed = [
            _parse_site_entry(entry, site_number, path.parent, log_options)
            for site_number, entry in enumerate(entries, start=1)
        ]
        sites, logs = machines or [site for site, _ in parsed], [log for _, log in parsed if log is not None]
        validate_sites(tuple(sites))
        if logs and len(logs) < len(sites):
            name = next(site.name for site, log in parsed if log is None)
            raise InputError(f"Site '{name}' has no log. Set `log` for every site or for none.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return sites, logs


def _read_toml_entries(path: Path) -> list[dict[str, Any]]:
    lines: list[str] = []
    for line_number, line in read_numbered_lines(path):
        validate_integer(f"{path}: the number of lines", line_number, 1, MAX_LINES)
        lines += [""] * (line_number - 1 - len(lines)) + [line]
    try:
        document = tomllib.loads("\n".join(lines))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML: {error}. {_SYNTAX_HINT}") from None
    entries = []
    for key, value in document.items():
        if key.lower() not in ("site", "sites"):
            raise InputError(f"{path}: the key '{key}' is outside any [[site]] table. {_SYNTAX_HINT}")
        if isinstance(value, dict) and all(isinstance(entry, dict) for entry in value.values()):
            value = [{"name": name, **entry} for name, entry in value.items()]  # written as [site.NAME]
        entries += value if isinstance(value, list) else [value]
    if not entries or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path} lists no site. {_SYNTAX_HINT}")
    validate_integer(f"{path}: the number of sites", len(entries), 1, MAX_SITES)
    return entries


def _parse_site_entry(
    entry: dict[str, Any], site_number: int, directory: Path, log_options: LogOptions
) -> tuple[Site, Workload | None]:
    canonical_keys = {key.replace("_", ""): key for key in _KEYS}
    arguments = {
        canonical_keys.get(key.lower().replace("_", "").replace("-", ""), key): value for key, value in entry.items()
    }
    label = f"Site '{arguments['name']}'" if "name" in arguments else f"Site {site_number}"
    for key in arguments.keys() - _KEYS:
        raise InputError(f"{label}: {make_unknown_name_error('key', key, _KEYS)}")
    if len(arguments) < len(entry):
        raise InputError(f"{label} has a duplicate key with two spellings. Remove one.")
    log = None
    if "log" in arguments:
        log = load_workload(
            directory / Path(str(arguments.pop("log"))).expanduser(), arguments.get("cpus"), **log_options
        )
    arguments = {"cpus": log.cpus, **arguments} if log else arguments
    if missing := [key for key in ("name", "cpus") if key not in arguments]:
        raise InputError(f"{label} has no {missing[0]}. {_SYNTAX_HINT}")
    if isinstance(arguments.get("partition"), list | dict):
        raise InputError(f"{label}: partition must be one number or name.")
    return Site(str(arguments.pop("name")), **arguments), log
