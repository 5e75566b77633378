"""Validated snapshots of workloads. Users may edit a workload's tables, and the kernels check no bounds."""

import numbers
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.errors import InputError, validate_integer
from queuegym.units import MAX_CPUS, MAX_DURATION, MAX_TIME
from queuegym.workloads.sites import validate_sites
from queuegym.workloads.workload import GridWorkload, Workload

_INT64_RANGE = (-(2**63), 2**63 - 1)
_RANGES = {
    "submit": (0, MAX_TIME),
    "run": (1, MAX_DURATION),
    "request": (1, MAX_DURATION),
    "cpus": (1, MAX_CPUS),
    "limit": (0, MAX_DURATION),
    "wait": (-MAX_TIME, MAX_TIME),  # negative if unknown
    "priority": _INT64_RANGE,
    "user": _INT64_RANGE,
}
_BOOL_COLUMNS = ("priority", "user", "home")  # a comparison is a valid way to define two classes of jobs
_UNPARSED_COLUMNS = ("job_id", "group", "request_guessed")  # required, in any dtype


def copy_workload[AnyWorkload: Workload](workload: AnyWorkload) -> AnyWorkload:
    """Return a copy-on-write copy: an edit to the tables of either workload does not affect the other."""
    return replace(workload, jobs=workload.jobs.copy(deep=False), history=workload.history.copy(deep=False))


def snapshot_workload[AnyWorkload: Workload](workload: AnyWorkload, *, check_capacity: bool = True) -> AnyWorkload:
    """Return a copy-on-write copy of `workload` in which the columns that the simulators read are valid int64.

    With `check_capacity=False`, jobs may exceed the machine and need no `home`: sites are assigned later.

    Raises:
        InputError: A column is missing or has an invalid value. The message names the column, job and value.
    """
    capacities = [validate_integer(f"{workload.name}: cpus", workload.cpus, 1)]
    ranges = {name: bounds for name, bounds in _RANGES.items() if name != "limit"}
    if check_capacity and isinstance(workload, GridWorkload):
        validate_sites(workload.sites)
        capacities = [site.cpus for site in workload.sites]
        ranges["home"] = (0, len(capacities) - 1)

    has_limits = "limit" in getattr(workload.jobs, "columns", ())
    jobs = _ValidatedTable(workload, "jobs", ranges | {"limit": _RANGES["limit"]} if has_limits else ranges)
    if check_capacity:
        capacity = np.array(capacities)[jobs.columns["home"]] if "home" in ranges else capacities[0]
        machine = "its home site" if "home" in ranges else "the machine"
        jobs.reject_rows("cpus", jobs.columns["cpus"] > capacity, f"must not exceed the CPU count of {machine}")
    if isinstance(workload.history, pd.DataFrame) and len(workload.history) == 0:
        return replace(workload, jobs=jobs.frame, history=jobs.frame.iloc[:0])
    history, first_submit = _ValidatedTable(workload, "history", ranges), jobs.columns["submit"][0]
    requirement = f"must not exceed the first submit time in jobs, {first_submit}"
    history.reject_rows("submit", history.columns["submit"] > first_submit, requirement)
    return replace(workload, jobs=jobs.frame, history=history.frame)


class _ValidatedTable:
    """The `jobs` or `history` of a workload: a copy in `frame`, and its int64 arrays in `columns`."""

    def __init__(self, workload: Workload, table_name: str, ranges: dict[str, tuple[int, int]]) -> None:
        self._prefix = f"{workload.name} cannot be replayed on {workload.cpus:,} CPUs:"
        self._table_name = table_name
        self.frame = self._copy_frame(getattr(workload, table_name), [*ranges, *_UNPARSED_COLUMNS])
        self.columns = {name: self._convert_column(name, *bounds) for name, bounds in ranges.items()}
        submit = self.columns["submit"]
        is_unsorted = np.concatenate([[False], submit[1:] < submit[:-1]])
        remedy = "Sort the table with sort_values('submit', kind='stable')."
        self.reject_rows("submit", is_unsorted, "must not be less than that of the previous row", remedy)
        self.reject_rows("run", self.columns["run"] > self.columns["request"], "must not exceed the job's request")

    def reject_rows(self, column: str, is_invalid: NDArray[np.bool_], requirement: str, remedy: str = "") -> None:
        """Raise an InputError for the first row where `is_invalid` is true, if there is one."""
        if not is_invalid.any():
            return
        row = int(is_invalid.argmax())
        job_id, value = (self.frame[name].iloc[row : row + 1].tolist()[0] for name in ("job_id", column))
        remedy = remedy or "Correct the value, or remove the row."
        raise InputError(
            f"{self._prefix} {self._table_name}['{column}'] is {value!r:.60} for job {job_id!r:.60} (row {row}), "
            f"but {requirement}. {remedy}"
        )

    def _copy_frame(self, frame: object, required: Collection[str]) -> pd.DataFrame:
        subject = f"{self._prefix} {self._table_name}"
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"{subject} must be a DataFrame, got {type(frame).__name__}.")
        if len(frame) == 0:
            raise InputError(f"{subject} has no rows. Keep at least one job.")
        column_names = frame.columns.tolist()
        for name in required:
            if name not in column_names:
                raise InputError(f"{subject} has no column '{name}'. Restore it, or pass the table to load_workload.")
            if column_names.count(name) > 1:
                raise InputError(f"{subject} has {column_names.count(name)} columns named '{name}'. Keep one.")
        return frame.reset_index(drop=True)

    def _convert_column(self, name: str, minimum: int, maximum: int) -> NDArray[np.int64]:
        """Validate a column, store it in `frame` as int64, and return its values."""
        column = self.frame[name]
        values, requirement = column.to_numpy(), f"must be an integer in [{minimum:,}, {maximum:,}]"
        if column.dtype == np.int64:
            if (minimum, maximum) != _INT64_RANGE and (values.min() < minimum or values.max() > maximum):
                self.reject_rows(name, (values < minimum) | (values > maximum), requirement)
            return values
        if values.dtype.kind == "b" and name in _BOOL_COLUMNS:
            values = values.astype(np.int64)
        self.reject_rows(name, ~_find_integers_in_range(values, minimum, maximum), requirement)
        self.frame[name] = converted = values.astype(np.int64)
        return converted


def _find_integers_in_range(values: NDArray[Any], minimum: int, maximum: int) -> NDArray[np.bool_]:
    """Return a mask of the values that are integers in [minimum, maximum]. Strings, bools and dates are not."""
    if values.dtype.kind in "iu":
        return (values >= minimum) & (values <= maximum)
    if values.dtype.kind == "f":
        values = values.astype(np.float64)
        # 2**63 - 1 rounds up as a float, so the upper bound is exclusive.
        return np.asarray((values >= minimum) & (values < maximum + 1) & (values == np.floor(values)))
    if values.dtype.kind == "O":
        return np.array([_is_real(value) and minimum <= value <= maximum and value % 1 == 0 for value in values])
    return np.zeros(len(values), np.bool_)


def _is_real(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool | np.timedelta64)
