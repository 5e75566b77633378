"""The validator of batch schedules."""

import pandas as pd
import pytest

from queuegym import InvalidScheduleError, Site, validate_schedule

from helpers import make_workload

# Under FCFS: job 1 runs 0-20, job 2 runs 20-25, the machine is idle until 100, and job 3 runs 100-140.
LOG = make_workload(4, (0, 20, 20, 3, 1), (5, 5, 6, 2, 2), (100, 40, 50, 1, 1))
SCHEDULE = pd.DataFrame({"job_id": [1, 2, 3], "start": [0, 20, 100], "end": [20, 25, 140]})


def test_valid_schedule_is_accepted_in_any_row_order():
    assert validate_schedule(LOG, SCHEDULE[::-1]) is None


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (SCHEDULE[:2], "Job 3 is missing"),
        (pd.concat([SCHEDULE, SCHEDULE[:1]]), "Job 1 is scheduled twice"),
        (SCHEDULE.assign(start=[0, 20, 99], end=[20, 25, 139]), "Job 3 starts before"),
        (SCHEDULE.assign(end=[20, 24, 140]), "Job 2 does not run for its run time"),
        (SCHEDULE.assign(start=[0, 19, 100], end=[20, 24, 140]), "5 are busy at time 19"),
        (SCHEDULE.assign(site=[0, 1, 0]), "Job 2 runs at a site that does not exist"),
    ],
)
def test_invalid_schedule_error_names_the_violation(schedule, message):
    with pytest.raises(InvalidScheduleError, match=message):
        validate_schedule(LOG, schedule)


def test_run_times_are_scaled_by_site_speed():
    sites = [Site("slow", 4), Site("fast", 4, speed=2)]
    validate_schedule(LOG, SCHEDULE.assign(site=[0, 1, 0], end=[20, 23, 140]), sites)
    with pytest.raises(InvalidScheduleError, match="Job 2 does not run"):
        validate_schedule(LOG, SCHEDULE.assign(site=[0, 1, 0]), sites)
