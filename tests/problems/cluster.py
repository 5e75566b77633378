from dataclasses import replace

import numpy as np

import queuegym

from helpers import make_random_workload


def make_problem(seed):
    return make_random_workload(seed, unit=600)


def check_result(workload, result):
    queuegym.validate_schedule(workload, result.jobs, result.sites)


def perturb_future(workload, result, time):
    jobs, rng = workload.jobs.copy(), np.random.default_rng(0)
    is_unfinished, is_unsubmitted = result.jobs["end"] >= time, jobs["submit"] >= time
    jobs.loc[is_unsubmitted, "submit"] += 77
    jobs.loc[is_unsubmitted, "request"] += 1000
    jobs.loc[is_unsubmitted, ["cpus", "user", "priority"]] = (1, 9, 3)
    # Only lengthen the runs of started jobs, so that they still end after `time`.
    min_run = jobs["run"].where(result.jobs["start"] < time, 1)
    jobs.loc[is_unfinished, "run"] = rng.integers(min_run, jobs["request"] + 1)[is_unfinished]
    return replace(workload, jobs=jobs)
