"""A mapping problem: expected run times, arrival times, machine rate changes and quality-of-service data."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from queuegym.errors import InputError, make_unknown_name_error, validate_integer
from queuegym.units import MAX_TIME

type Floats = NDArray[np.float64]

MAX_TASKS = 1_000_000
MAX_MACHINES = 4096
MAX_CELLS = 50_000_000

# The start and stop of each split, in percent of the tasks. They equal those of `Workload.split`.
_SPLITS = {"all": (0, 100), "train": (0, 70), "fit": (0, 56), "validation": (56, 70), "test": (70, 100)}


class Change(NamedTuple):
    """From `time` on, `machine` runs at the fraction `share` of its full rate. A `share` of 0 takes it offline."""

    time: float
    machine: int
    share: float


@dataclass(frozen=True, eq=False)
class Qos:
    """Quality-of-service data. A task's cost is its machine's price times its expected time on that machine.

    Attributes:
        price: Per machine, the price of one unit of time.
        machine_ram: Per machine, the available RAM.
        budget: Per task, the maximum cost, or infinity for none.
        ram: Per task, the required RAM.
        deadline: Per task, the maximum time from arrival to completion, or infinity for none.
    """

    price: Floats
    machine_ram: Floats
    budget: Floats
    ram: Floats
    deadline: Floats


def validate_size(task_count: int, machine_count: int, subject: str = "An instance") -> None:
    if not (
        1 <= task_count <= MAX_TASKS and 1 <= machine_count <= MAX_MACHINES and task_count * machine_count <= MAX_CELLS
    ):
        raise InputError(
            f"{subject} cannot have {task_count:,} tasks and {machine_count:,} machines. "
            f"The limits are 1 to {MAX_TASKS:,} tasks, "
            f"1 to {MAX_MACHINES:,} machines, and {MAX_CELLS:,} ETC entries."
        )


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Instance:
    """An immutable mapping problem. Use `dataclasses.replace` to derive a variant.

    Args:
        etc: `etc[task, machine]` is the expected run time at the full rate, or infinity if the task cannot run there.
        arrivals: The arrival time of each task. The default is 0.
        actual: The actual run times, with the shape of `etc`. The default is `etc`.
        changes: (time, machine, share) tuples. From `time` on, `machine` runs at the fraction `share` of its rate.
        qos: Prices, RAM sizes, budgets and deadlines.
        name: The name to show in results and error messages.

    Raises:
        InputError: If an array has an invalid shape or value, or a task has no eligible machine that stays online.
    """

    etc: Floats
    arrivals: Floats
    actual: Floats | None
    changes: tuple[Change, ...]
    qos: Qos | None
    name: str

    def __init__(
        self,
        etc: ArrayLike,
        arrivals: ArrayLike | None = None,
        actual: ArrayLike | None = None,
        changes: Sequence[tuple[float, int, float]] = (),
        qos: Qos | None = None,
        name: str = "instance",
    ) -> None:
        etc = _validate_array("etc", etc, None, allow_infinity=True)
        task_count, machine_count = etc.shape
        if actual is not None:
            actual = _validate_array("actual", actual, etc.shape, allow_infinity=True)
            if len(indices := np.argwhere(np.isinf(actual) & np.isfinite(etc))):
                raise InputError(
                    f"actual{indices[0].tolist()} is infinite, but etc is not. Set both or neither to inf."
                )
        vars(self).update(
            etc=etc,
            arrivals=_validate_array("arrivals", np.zeros(task_count) if arrivals is None else arrivals, (task_count,)),
            actual=actual,
            changes=tuple(
                sorted((_validate_change(change, machine_count) for change in changes), key=lambda change: change.time)
            ),
            qos=None if qos is None else _validate_qos(qos, task_count, machine_count),
            name=name,
        )
        self._validate_tasks_can_run()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Validate and freeze the arrays of `state`, which copying and unpickling make writable."""
        Instance.__init__(self, **{field.name: state[field.name] for field in fields(Instance)})

    def __len__(self) -> int:
        return len(self.etc)

    def __repr__(self) -> str:
        return f"<{self.name}: {len(self):,} tasks on {self.machines:,} machines>"

    @property
    def machines(self) -> int:
        """The number of machines."""
        return int(self.etc.shape[1])

    @cached_property
    def eligible_etc(self) -> Floats:
        """`etc`, with infinity wherever a machine has less RAM than the task requires."""
        if self.qos is None:
            return self.etc
        return _freeze_array(np.where(self.qos.ram[:, None] <= self.qos.machine_ram, self.etc, np.inf))

    @cached_property
    def arrival_order(self) -> NDArray[np.intp]:
        return _freeze_array(np.argsort(self.arrivals, kind="stable"))

    def slice_tasks(self, first: int, stop: int) -> Self:
        """Return the tasks `first:stop` in arrival order, with times shifted so that the first arrives at 0."""
        rows = self.arrival_order[first:stop]
        validate_size(len(rows), self.machines, f"A slice of {self.name}")
        origin, qos = self.arrivals[rows[0]], self.qos
        return replace(
            self,
            etc=self.etc[rows],
            arrivals=self.arrivals[rows] - origin,
            actual=None if self.actual is None else self.actual[rows],
            changes=tuple(change._replace(time=max(0.0, change.time - origin)) for change in self.changes),
            qos=qos and replace(qos, budget=qos.budget[rows], ram=qos.ram[rows], deadline=qos.deadline[rows]),
        )

    def split(self, name: str) -> Self:
        """Return a split: `train` is the first 70% of the tasks, `fit` its first 80% and `validation` its last 20%."""
        if name not in _SPLITS:
            raise make_unknown_name_error("split", name, _SPLITS)
        if name == "all":
            return self
        first, stop = (len(self) * percent // 100 for percent in _SPLITS[name])
        return replace(self.slice_tasks(first, stop), name=f"{self.name}, {name} split")

    def _validate_tasks_can_run(self) -> None:
        final_share = {change.machine: change.share for change in self.changes}
        is_finally_online = np.array([final_share.get(machine, 1) > 0 for machine in range(self.machines)])
        if len(unrunnable_tasks := np.flatnonzero(~(np.isfinite(self.eligible_etc) & is_finally_online).any(axis=1))):
            raise InputError(
                f"Task {unrunnable_tasks[0]} of {self.name} might never run. "
                "It needs a finite time on a machine that has enough RAM and is online after the last change."
            )


def _validate_array(
    name: str, values: ArrayLike, shape: tuple[int, ...] | None, allow_infinity: bool = False
) -> Floats:
    """Return `values` as a validated read-only array. If `shape` is None, any (tasks, machines) shape is valid."""
    try:
        uncast = np.asarray(values)
        if uncast.dtype.kind in "cmM":  # casting would discard the imaginary part or the time unit
            raise TypeError(f"got dtype {uncast.dtype}")
        array = uncast.astype(np.float64, copy=False)
        if isinstance(values, np.ma.MaskedArray):
            array = np.where(values.mask, np.nan, array)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must contain only numbers, in rows of one length: {error}.") from None
    if array.ndim != 2 if shape is None else array.shape != shape:
        raise InputError(f"{name} must have the shape {shape or '(tasks, machines)'}, not {array.shape}.")
    if shape is None:
        validate_size(*array.shape)
    is_valid = (array >= 0) & ((array <= MAX_TIME) | (np.isinf(array) & allow_infinity))
    if not is_valid.all():
        index = np.argwhere(~is_valid)[0].tolist()
        raise InputError(f"{name}{index} is {array[tuple(index)]}. It must be from 0 to {MAX_TIME:.0e}.")
    return _freeze_array(array)


def _freeze_array[Scalar: np.generic](array: NDArray[Scalar]) -> NDArray[Scalar]:
    """Return a C-contiguous copy backed by `bytes`, whose `writeable` flag cannot be set."""
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def _validate_change(change: tuple[float, int, float], machine_count: int) -> Change:
    time, _, share = _validate_array("A change's (time, machine, share)", change, (3,))
    if share > 1 or 0 < share < 1e-6:
        raise InputError(f"The change {tuple(change)} must have a share from 0.000001 to 1, or 0 for offline.")
    return Change(float(time), validate_integer("A change's machine", change[1], 0, machine_count - 1), float(share))


def _validate_qos(qos: Qos, task_count: int, machine_count: int) -> Qos:
    sizes = {field.name: task_count for field in fields(Qos)} | {"price": machine_count, "machine_ram": machine_count}
    optional = ("budget", "deadline")
    return Qos(
        **{name: _validate_array(name, getattr(qos, name), (size,), name in optional) for name, size in sizes.items()}
    )
