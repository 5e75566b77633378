"""Splits, load scaling and table edits of a workload."""

from dataclasses import replace

import pandas as pd
import pytest

import queuegym
from queuegym import InputError
from queuegym.units import HOUR, WEEK

from helpers import make_random_workload, make_workload


@pytest.mark.parametrize(
    ("name", "start", "stop"), [("train", 0, 72), ("fit", 0, 57), ("validation", 57, 72), ("test", 72, 103)]
)
def test_split_has_the_earlier_jobs_as_history(name, start, stop):
    split = make_random_workload(0, job_count=103).split(name)
    assert split.jobs["job_id"].tolist() == list(range(start + 1, stop + 1))
    assert split.history["job_id"].tolist() == list(range(1, start + 1))


def test_only_the_train_split_can_be_split_again():
    log = make_random_workload(0)
    pd.testing.assert_frame_equal(log.split("train").split("validation").jobs, log.split("validation").jobs)
    with pytest.raises(InputError, match="already the test split"):
        log.split("test").split("fit")
    with pytest.raises(InputError, match="Did you mean 'test'"):
        log.split("tests")
    with pytest.raises(InputError, match="too few jobs"):
        log[:1].split("train")


def test_scale_load_divides_interarrival_times():
    log = make_workload(2, (100, 10, 10, 1), (140, 10, 10, 2), (200, 10, 10, 1))
    assert log.offered_load == 0.2
    assert log.scale_load(2).jobs["submit"].tolist() == [100, 120, 150]
    assert log.scale_load(2).offered_load == 0.4
    assert log[1:].scale_load(2).jobs["submit"].tolist() == [120, 150]


def test_week_offset_uses_local_time():
    log = replace(make_workload(1, (0, 1, 1, 1)), unix_start=1_704_067_200)  # a Monday, 00:00 UTC
    assert log.week_offset == 0
    assert replace(log, timezone="US/Pacific").week_offset == WEEK - 8 * HOUR


def test_table_edits_are_validated_and_affect_only_later_simulations():
    log = make_workload(2, (0, 10, 10, 2), (0, 10, 10, 2))
    earlier_result = queuegym.simulate(log, "fcfs")
    log.jobs.loc[0, "run"] = 4
    assert queuegym.simulate(log, "fcfs").jobs["start"].tolist() == [0, 4]
    assert earlier_result.jobs["end"].tolist() == [10, 20]
    log.jobs.loc[1, "cpus"] = 3
    with pytest.raises(InputError, match="cannot be replayed on 2 CPUs"):
        queuegym.simulate(log, "fcfs")
