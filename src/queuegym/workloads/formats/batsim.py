"""The reader of Batsim workloads: JSON with `jobs`, their run time `profiles`, and the CPU count `nb_res`."""

import json
import math
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from queuegym.errors import InputError, validate_integer
from queuegym.io.text import MIB, read_text
from queuegym.units import MAX_CPUS
from queuegym.workloads.formats.column import TEXT_DTYPE
from queuegym.workloads.formats.headings import ColumnMatch
from queuegym.workloads.formats.raw import RawLog, add_counts
from queuegym.workloads.formats.table import read_cells

MAX_JSON_BYTES = 128 * MIB  # parsed, JSON can take 25 times its size
_KEYS = {"job_id": "id", "submit": "subtime", "request": "walltime", "cpus": "res", "user": "user"}
_REQUIRED_KEYS = ("subtime", "res", "profile")
# Batsim's profile types, by their older and newer names.
_DELAY_PROFILES = ("delay", "delayprofile")
_SEQUENCE_PROFILES = ("composed", "sequentialcompositionprofile")
_PLATFORM_DEPENDENT_PROFILE = re.compile(
    r"(parallel|ptask|msg_par|data_staging|smpi|trace|usage|forkjoin|send|recv|scheduler)\w*"
)


def read_batsim(path: Path) -> RawLog:
    try:
        contents = json.loads(read_text(path, MAX_JSON_BYTES))
        if not isinstance(contents, dict) or not (
            isinstance(contents.get("jobs"), list) and isinstance(contents.get("profiles"), dict)
        ):
            raise InputError(
                f"{path} is JSON, but lacks the list `jobs` or the object `profiles` of a Batsim workload. "
                "Save other tables as CSV or Parquet, and run sacct with --parsable2 instead of --json."
            )
        run_times = _compute_run_times(path, contents["jobs"], contents["profiles"])
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}). Correct it.") from None
    except RecursionError, ValueError, OverflowError:
        raise InputError(
            f"{path} is nested too deeply, has an out-of-range number, or has a profile that contains itself."
        ) from None

    numbered_jobs = enumerate(contents["jobs"], start=1)
    timed_jobs = {job_number: job for job_number, job in numbered_jobs if not math.isnan(run_times[job_number - 1])}
    cells = pd.DataFrame(
        {
            name: pd.array([ascii(job.get(key)).strip("'") for job in timed_jobs.values()], TEXT_DTYPE)
            for name, key in _KEYS.items()
        },
        index=pd.Index(list(timed_jobs), dtype="int64", name="job"),
    ).assign(run=[run_times[job_number - 1] for job_number in timed_jobs])
    cells["user"] = [None if job.get("user") is None else str(job["user"]) for job in timed_jobs.values()]
    field_columns = {name: ColumnMatch(-1, _KEYS.get(name, "delay"), "s") for name in map(str, cells)}
    keys = dict.fromkeys(key for job in contents["jobs"] for key in job)
    ignored_keys = [key for key in keys if key not in (*_KEYS.values(), *_REQUIRED_KEYS)]
    log = read_cells(str(path), cells, field_columns, ignored_keys, has_steps=False)
    dropped = (
        {"its profile has no fixed run time": len(run_times) - len(timed_jobs)}
        if len(timed_jobs) < len(run_times)
        else {}
    )
    return replace(log, cpus=_read_cpu_count(path, contents), dropped=add_counts(dropped, log.dropped), headings={})


def _compute_run_times(path: Path, jobs: list[Any], profiles: dict[str, Any]) -> list[float]:
    """Return each job's run time in seconds, or NaN if it depends on the Batsim platform."""

    @cache
    def compute_run_time(name: str) -> float:
        profile = profiles.get(name)
        if not isinstance(profile, dict):
            raise InputError(f"{path} has no profile {name[:60]!r}, which it references. Add it to `profiles`.")
        profile_type = str(profile.get("type")).strip().lower()
        if profile_type in _DELAY_PROFILES:
            return parse_number(name, "delay", profile.get("delay"))
        if profile_type in _SEQUENCE_PROFILES and isinstance(profile.get("seq"), list):
            key = "repeat" if "repeat" in profile else "nb"  # its name before March 2018
            return parse_number(name, key, profile.get(key, 1)) * sum(
                compute_run_time(str(part)) for part in profile["seq"]
            )
        if _PLATFORM_DEPENDENT_PROFILE.fullmatch(profile_type):
            return math.nan
        raise InputError(
            f"{path}, profile {name[:60]!r}: the type {str(profile.get('type'))[:60]!r} is unknown, or lacks its "
            "`seq`. Give the type DelayProfile, with a `delay` in seconds."
        )

    def parse_number(name: str, key: str, value: Any) -> float:
        try:
            if not isinstance(value, bool) and math.isfinite(float(value)):
                return float(value)
        except TypeError, ValueError:
            pass
        raise InputError(f"{path}, profile {name[:60]!r}: {key} is {str(value)[:60]!r}. Give a number.")

    for job_number, job in enumerate(jobs, start=1):
        if missing_keys := [key for key in _REQUIRED_KEYS if not isinstance(job, dict) or key not in job]:
            raise InputError(
                f"{path}, job {job_number}: it lacks `{missing_keys[0]}`. Give {', '.join(_REQUIRED_KEYS)} for each."
            )
    return [compute_run_time(str(job["profile"])) for job in jobs]


def _read_cpu_count(path: Path, contents: dict[str, Any]) -> int | None:
    cpu_count = contents.get("nb_res")
    if (
        isinstance(cpu_count, float | str)
        and (digits := str(cpu_count).removesuffix(".0")).isdecimal()
        and len(digits) < 20
    ):
        cpu_count = int(digits)
    return None if cpu_count is None else validate_integer(f"{path}: nb_res", cpu_count, 1, MAX_CPUS)
