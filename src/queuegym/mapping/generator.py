"""Instance generators. Each function derives its own random stream, so they can all be given the same seed."""

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from queuegym.errors import InputError, make_unknown_name_error, validate_integer, validate_positive
from queuegym.mapping.instance import Floats, Instance, Qos, validate_size

# Consistent, inconsistent or semi-consistent; then the heterogeneity of the tasks and of the machines.
ETC_CLASSES = tuple(f"{kind}_{tasks}{machines}" for kind, tasks, machines in product("cis", ("hi", "lo"), ("hi", "lo")))
_TASK_RANGE = {"hi": 3000, "lo": 100}
_MACHINE_RANGE = {"hi": 1000, "lo": 10}

# Samples task sizes or interarrival times, with a mean of 1.
_Distribution = Callable[[np.random.Generator, int], Floats]
_COMMON_DISTRIBUTIONS: dict[str, _Distribution] = {
    "uniform": lambda rng, count: rng.uniform(0, 2, count),
    "normal": lambda rng, count: np.abs(rng.normal(1, 1 / 3, count)),
}
SIZE_DISTRIBUTIONS: dict[str, _Distribution] = _COMMON_DISTRIBUTIONS | {
    "poisson": lambda rng, count: rng.poisson(10, count) / 10,
    "periodic": lambda rng, count: np.resize(rng.permutation(np.linspace(0.2, 1.8, 9)), count),
}
ARRIVAL_DISTRIBUTIONS: dict[str, _Distribution] = _COMMON_DISTRIBUTIONS | {
    "poisson": lambda rng, count: rng.exponential(1, count),
    "periodic": lambda rng, count: np.ones(count),
}

# The ranges of budget / median cost, and of deadline / estimated completion time.
QOS_REQUIREMENTS = {"loose": ((1.0, 2.0), (1.5, 3.0)), "tight": ((0.5, 1.0), (0.5, 1.5))}
_RAM_SIZES = (4.0, 8.0, 16.0)


def generate_etc(kind: str = "i_hihi", tasks: int = 512, machines: int = 16, seed: int = 0) -> Instance:
    """Generate an instance of one of Braun et al.'s twelve classes, by their range-based method.

    Args:
        kind: The class, such as "s_hilo": consistent (c), inconsistent (i) or semi-consistent (s), followed by the
            task heterogeneity and the machine heterogeneity (hi or lo).
        tasks: The number of tasks.
        machines: The number of machines.
        seed: The random seed.

    Returns:
        An instance in which all tasks arrive at time 0.

    Raises:
        InputError: If `kind` is unknown, or a count or the seed is out of range.
    """
    name = re.sub(r"^u_|\.\d+$", "", str(kind).lower())
    if name not in ETC_CLASSES:
        raise make_unknown_name_error("class", kind, ETC_CLASSES)
    validate_size(validate_integer("tasks", tasks, 1), validate_integer("machines", machines, 1))
    rng = _make_rng(seed, name)
    etc = rng.uniform(1, _MACHINE_RANGE[name[4:]], (tasks, machines))
    etc *= rng.uniform(1, _TASK_RANGE[name[2:4]], (tasks, 1))
    if name[0] != "i":
        etc[:, :: 1 if name[0] == "c" else 2].sort(axis=1)
    return Instance(etc, name=f"generated u_{name}")


def generate_by_rates(
    tasks: int = 512,
    rates: int | Sequence[float] = 16,
    *,
    sizes: str = "uniform",
    mean_size: float = 100.0,
    seed: int = 0,
) -> Instance:
    """Generate an instance in which each expected time is the task's size divided by the machine's rate.

    Args:
        tasks: The number of tasks.
        rates: The rate of each machine, or a number of machines whose rates are sampled uniformly from 1 to 10.
        sizes: The size distribution: "uniform", "normal", "poisson" or "periodic".
        mean_size: The mean task size.
        seed: The random seed.

    Returns:
        An instance in which all tasks arrive at time 0.

    Raises:
        InputError: If `sizes` is unknown, or a number is out of range.
    """
    rng = _make_rng(seed, "sizes")
    is_machine_count = np.ndim(rates) == 0
    validate_size(
        validate_integer("tasks", tasks, 1),
        validate_integer("rates", rates, 1) if is_machine_count else int(np.size(rates)),
    )
    work = _get_distribution(SIZE_DISTRIBUTIONS, sizes)(rng, tasks) * validate_positive("mean_size", mean_size)
    speeds = (
        rng.uniform(1, 10, np.ravel(rates)[0])
        if is_machine_count
        else [validate_positive("Each value of rates", rate) for rate in np.ravel(rates)]
    )
    return Instance(work[:, None] / np.asarray(speeds), name=f"generated, {sizes} sizes")


def with_arrivals(instance: Instance, pattern: str = "poisson", *, mean_gap: float, seed: int = 0) -> Instance:
    """Add generated arrival times to an instance.

    Args:
        instance: The instance to copy.
        pattern: The arrival process: "poisson", "uniform", "normal" or "periodic".
        mean_gap: The mean interarrival time.
        seed: The random seed.

    Returns:
        A copy whose tasks arrive in row order, starting at time 0.

    Raises:
        InputError: If `pattern` is unknown, or `mean_gap` is not positive.
    """
    interarrival_times = _get_distribution(ARRIVAL_DISTRIBUTIONS, pattern)(
        _make_rng(seed, "arrivals"), len(instance) - 1
    )
    return replace(
        instance, arrivals=np.append(0, interarrival_times.cumsum()) * validate_positive("mean_gap", mean_gap)
    )


def with_noise(instance: Instance, spread: float = 0.2, seed: int = 0) -> Instance:
    """Add actual run times that differ from the expected times.

    Args:
        instance: The instance to copy.
        spread: The standard deviation of the noise factors, which are gamma-distributed with mean 1.
        seed: The random seed.

    Returns:
        A copy whose `actual` is `etc` multiplied by the noise factors.

    Raises:
        InputError: If `spread` is not positive.
    """
    variance = validate_positive("spread", spread) ** 2
    factors = _make_rng(seed, "noise").gamma(1 / variance, variance, instance.etc.shape)
    return replace(instance, actual=instance.etc * np.maximum(factors, 1e-9))


def with_qos(instance: Instance, requirements: str = "loose", seed: int = 0) -> Instance:
    """Add generated prices, RAM sizes, budgets and deadlines. Faster machines have higher prices.

    Args:
        instance: The instance to copy.
        requirements: "loose" or "tight", which selects the ranges of the budgets and deadlines.
        seed: The random seed.

    Returns:
        A copy with `qos` set.

    Raises:
        InputError: If `requirements` is unknown, or all of a machine's expected times are 0.
    """
    if requirements not in QOS_REQUIREMENTS:
        raise make_unknown_name_error("requirements", requirements, QOS_REQUIREMENTS)
    rng, (task_count, machine_count) = _make_rng(seed, "qos"), instance.etc.shape
    budget_range, deadline_range = QOS_REQUIREMENTS[requirements]
    etc = np.ma.masked_invalid(instance.etc)
    mean_times = etc.mean(axis=0).filled(etc.mean())
    if not mean_times.all():
        raise InputError(f"Cannot price a machine of {instance.name} whose expected times are all 0. Pass a Qos.")
    speed = mean_times.mean() / mean_times
    price = speed**1.25
    machine_ram = rng.choice(_RAM_SIZES, machine_count)
    # 20% of the tasks need more RAM than the smallest size, capped at the maximum of their eligible machines.
    ram = np.where(
        rng.random(task_count) < 0.2,
        rng.uniform(_RAM_SIZES[0], _RAM_SIZES[-1], task_count),
        rng.uniform(2, _RAM_SIZES[0], task_count),
    )
    ram = np.minimum(ram, np.where(np.isfinite(instance.etc), machine_ram, 0).max(axis=1))
    budget = np.nanmedian((etc * price).filled(np.nan), axis=1) * rng.uniform(*budget_range, task_count)
    # The minimum total work divided by the total speed, minus the duration of the arrivals.
    backlog = max(0.0, (etc * speed).min(axis=1).sum() / speed.sum() - np.ptp(instance.arrivals))
    deadline = (backlog + etc.min(axis=1)) * rng.uniform(*deadline_range, task_count)
    return replace(instance, qos=Qos(price, machine_ram, np.asarray(budget), ram, np.asarray(deadline)))


def sample_etc(rng: np.random.Generator, tasks: int = 512, machines: int = 16) -> Instance:
    """Sample an instance of a random class. Its seed is at least 2**32, which reserves lower seeds for evaluation."""
    return generate_etc(ETC_CLASSES[rng.integers(len(ETC_CLASSES))], tasks, machines, int(rng.integers(2**32, 2**62)))


def _make_rng(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(purpose.encode()), validate_integer("seed", seed, 0)])


def _get_distribution(distributions: dict[str, _Distribution], name: str) -> _Distribution:
    if name not in distributions:
        raise make_unknown_name_error("pattern", name, distributions)
    return distributions[name]
