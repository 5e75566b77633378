from dataclasses import replace

import numpy as np
import pandas as pd

import queuegym
from queuegym.workloads.machine_size import compute_peak_cpus


def make_problem(seed, task_count=80, cpus=8, ends_early=True):
    """Return an overloaded task stream with simultaneous events and ties."""
    rng = np.random.default_rng(seed)
    work = rng.integers(1, 20, task_count)
    table = {
        "submit": rng.integers(0, 6, task_count).cumsum(),
        "width": np.minimum(cpus, rng.geometric(min(1, 2.5 / cpus), task_count)),
        "work": work,
        "limit": rng.integers(0, 25, task_count),
        "run": np.minimum(work, rng.integers(1, 30, task_count)) if ends_early else work,
    }
    return queuegym.load_tasks(pd.DataFrame(table), cpus)


def check_runs(cpus, runs):
    """Assert that the runs of a task do not overlap, and that at most `cpus` CPUs are busy."""
    assert (runs["end"] > runs["start"]).all()
    assert not (runs.groupby("task")["end"].shift() > runs["start"]).any()
    assert compute_peak_cpus(runs["start"], runs["end"], runs["cpus"]) <= cpus


def check_result(stream, result, checkpoint_cost=0):
    tasks, runs = result.jobs, result.schedule
    input_columns = [name for name in ("job_id", "submit", "cpus", "request", "run", "limit") if name in stream.jobs]
    pd.testing.assert_frame_equal(tasks[input_columns], stream.jobs[input_columns])
    assert (runs["cpus"] == tasks["cpus"].to_numpy()[runs["task"]]).all()
    check_runs(stream.cpus, runs)
    assert (runs["start"] >= tasks["submit"].to_numpy()[runs["task"]]).all()
    assert (runs["end"] <= tasks["end"].to_numpy()[runs["task"]]).all()

    by_task = runs.assign(busy_seconds=runs["end"] - runs["start"]).groupby("task")
    busy_seconds, run_counts = (
        series.reindex(tasks.index, fill_value=0) for series in (by_task["busy_seconds"].sum(), by_task.size())
    )
    served, refused, lost = (tasks["outcome"] == outcome for outcome in ("served", "refused", "lost"))
    assert tasks["start"].dropna().to_dict() == by_task["start"].min().to_dict()
    assert (tasks["interruptions"] == run_counts - served).all()
    assert (tasks["wait"] == tasks["end"] - tasks["submit"] - busy_seconds).all()
    overhead = checkpoint_cost * tasks["interruptions"]
    assert (busy_seconds == tasks["run"] + overhead)[served].all()
    assert (tasks["end"] <= tasks["submit"] + tasks["run"] + tasks["limit"])[served].all()
    assert (tasks["end"] == tasks["submit"])[refused].all()
    assert (busy_seconds < tasks["run"] + overhead)[lost].all()
    # A task is lost when its waiting limit expires, or when a checkpoint makes it exceed the limit.
    assert (tasks["wait"] + overhead - tasks["limit"]).between(0, checkpoint_cost)[lost].all()


def perturb_future(stream, result, time):
    tasks, rng = stream.jobs.copy(), np.random.default_rng(0)
    is_unsubmitted = tasks["submit"] >= time
    tasks.loc[is_unsubmitted, ["submit", "request", "limit"]] += [7, 10, 3]
    tasks.loc[is_unsubmitted, "cpus"] = 1
    # A longer run time is not observable before the original end time.
    is_hidden = (result.jobs["end"] >= time) | (result.jobs["outcome"] != "served")
    tasks.loc[is_hidden, "run"] = rng.integers(tasks["run"], tasks["request"] + 1)[is_hidden]
    return replace(stream, jobs=tasks)
