from dataclasses import replace

import numpy as np
import pytest

from queuegym.mapping.generator import with_qos
from queuegym.mapping.instance import Instance


def make_problem(seed, task_count=40, machine_count=4):
    """Return a loaded instance with ties, ineligible machines, inexact estimates and availability changes."""
    rng = np.random.default_rng(seed)
    etc = rng.integers(1, 16, (task_count, machine_count)).astype(float)
    etc[:, 1:][rng.random((task_count, machine_count - 1)) < 0.2] = np.inf
    changes = [(0, 1, 0.0), (9, 1, 1.0)]
    changes += [(time, int(rng.integers(machine_count)), rng.choice([0, 0, 0.5, 1])) for time in range(5, 60, 6)]
    changes += [(70 + machine, machine, 1.0) for machine in range(machine_count)]
    instance = Instance(etc, rng.integers(0, 30, task_count) * 2, etc * rng.choice([0.5, 1, 1.5], etc.shape), changes)
    return with_qos(instance, "loose", seed) if seed % 2 else instance


def compute_share_intervals(instance, machine, start, end):
    """Return the lengths within [start, end] of the intervals between changes of `machine`, and their shares."""
    changes = [
        (0, 1.0),
        *((time, share) for time, changed_machine, share in instance.changes if changed_machine == machine),
    ]
    times, shares = np.array(changes).T
    return np.diff(np.clip([*times, np.inf], start, end)), shares


def check_result(instance, result):
    jobs = result.jobs
    actual = instance.etc if instance.actual is None else instance.actual
    assert jobs["job_id"].tolist() == list(range(len(instance)))
    assert (jobs["start"] >= instance.arrivals).all()
    for task, start, end, machine in jobs[["start", "end", "machine"]].itertuples():
        lengths, shares = compute_share_intervals(instance, machine, start, end)
        assert lengths @ shares == pytest.approx(actual[task, machine])
        assert not lengths[shares == 0].any()
        assert instance.qos is None or instance.qos.ram[task] <= instance.qos.machine_ram[machine]
    for _, machine_jobs in jobs.sort_values(["start", "end"]).groupby("machine"):
        assert (machine_jobs["start"].to_numpy()[1:] >= machine_jobs["end"].to_numpy()[:-1]).all()


def perturb_future(instance, result, time):
    jobs, is_future = result.jobs, instance.arrivals >= time
    etc = np.where(is_future[:, None], instance.etc + 3, instance.etc)
    # Only increase actual times, so that a running task still ends after `time`.
    actual = np.where((jobs["end"] >= time).to_numpy()[:, None], instance.actual + 5, instance.actual)
    changes = [change._replace(time=change.time + 2 * (change.time >= time)) for change in instance.changes]
    qos = instance.qos and replace(instance.qos, deadline=instance.qos.deadline + 7 * is_future)
    return Instance(etc, instance.arrivals + is_future, actual, changes, qos)
