"""Detection of an overlap between training jobs and evaluation jobs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import queuegym
from queuegym.agents.fingerprints import compute_fingerprint, overlaps_fingerprint
from queuegym.mapping.generator import generate_etc
from queuegym.mapping.instance import Instance
from queuegym.workloads.formats.writing import save_workload

LOG = queuegym.generate_workload(3000)
TRAIN_JOB_COUNT = len(LOG.split("train"))
FINGERPRINT = compute_fingerprint(LOG.split("train"))


def reload_jobs(jobs, cpus=LOG.cpus, columns=("submit", "run", "request", "cpus", "user")):
    return queuegym.load_workload(jobs[list(columns)], cpus)


def find_missed_slices(workload, fingerprint, slice_length, step):
    starts = range(0, len(workload) - slice_length + 1, step)
    return [start for start in starts if not overlaps_fingerprint(workload[start : start + slice_length], fingerprint)]


TRANSFORMS = {
    "unchanged": lambda log: log,
    "load scaled": lambda log: log.scale_load(1.7),
    "renumbered": lambda log: replace(log, jobs=log.jobs.assign(user=99 - log.jobs["user"], job_id=7)),
    "no job ids, shifted clock": lambda log: reload_jobs(log.jobs.assign(submit=log.jobs["submit"] + 12_345)),
    "no requests": lambda log: reload_jobs(log.jobs, columns=("submit", "run", "cpus")),
    "run times truncated": lambda log: replace(log, jobs=log.jobs.assign(run=log.jobs["run"].clip(upper=4 * 3600))),
    "smaller machine": lambda log: reload_jobs(log.jobs, cpus=LOG.cpus // 2),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_short_slices_are_detected_and_the_test_split_is_not(name):
    slice_length = 50 if name in ("unchanged", "load scaled", "renumbered") else 200
    assert find_missed_slices(TRANSFORMS[name](LOG.split("train")), FINGERPRINT, slice_length, step=23) == []
    assert not overlaps_fingerprint(TRANSFORMS[name](LOG.split("test")), FINGERPRINT)


def test_slices_are_detected_whether_overruns_are_truncated_or_requests_are_scaled():
    table = LOG.jobs[["submit", "run", "request", "cpus"]].copy()
    table.loc[np.random.default_rng(0).random(len(table)) < 0.2, "request"] = (table["run"] // 3).clip(lower=1)
    scaled, truncated = (queuegym.load_workload(table, LOG.cpus, requests=mode) for mode in ("logged", "rounded"))
    assert (scaled.jobs["run"] != truncated.jobs["run"]).mean() > 0.15
    for trained, evaluated in ((scaled, truncated), (truncated, scaled)):
        assert find_missed_slices(evaluated, compute_fingerprint(trained), 200, step=50) == []


@pytest.mark.parametrize("suffix", [".swf", ".parquet"])
def test_converted_slice_is_detected(tmp_path, suffix):
    save_workload(LOG[1000:1050].scale_load(0.8), tmp_path / f"slice{suffix}")
    assert overlaps_fingerprint(queuegym.load_workload(tmp_path / f"slice{suffix}"), FINGERPRINT)


def test_other_seeds_do_not_overlap_until_their_fingerprint_is_appended():
    for seed in range(1, 6):
        other_workload = queuegym.generate_workload(3000, seed=seed)
        assert not overlaps_fingerprint(other_workload, FINGERPRINT)
        assert overlaps_fingerprint(other_workload, FINGERPRINT + compute_fingerprint(other_workload))
    assert not overlaps_fingerprint(LOG, [])


@pytest.mark.parametrize("interarrival_time", [0, 1, 600])
def test_bursts_of_identical_jobs_are_distinguished_by_submit_time(interarrival_time):
    submit = np.arange(2000) // 500 * 10**6 + np.arange(2000) % 500 * interarrival_time
    log = queuegym.load_workload(pd.DataFrame({"submit": submit, "run": 60, "request": 600, "cpus": 1}), 8)
    fingerprint = compute_fingerprint(log.split("train"))  # which ends within the third burst
    assert find_missed_slices(log[:1000].scale_load(0.9), fingerprint, 200, step=40) == []
    assert not overlaps_fingerprint(log.split("test"), fingerprint)


@pytest.mark.parametrize("run_time_count", [2, 10, 1000])
def test_logs_with_regular_arrivals_are_distinguished_by_run_time(run_time_count):
    def generate_log(seed):
        run = 1000 + 500 * np.random.default_rng(seed).integers(run_time_count, size=2000)
        return queuegym.load_workload(pd.DataFrame({"submit": 60 * np.arange(2000), "run": run, "cpus": 1}), 8)

    fingerprint = compute_fingerprint(generate_log(0))
    assert find_missed_slices(generate_log(0), fingerprint, 200, step=100) == []
    assert not overlaps_fingerprint(generate_log(1), fingerprint)


def test_mapping_slices_are_detected_in_a_long_instance():
    instance = Instance(np.random.default_rng(0).integers(1, 100, (100_000, 3)))
    fingerprint = compute_fingerprint(instance.split("train"))
    assert all(
        overlaps_fingerprint(instance.slice_tasks(start, start + 100), fingerprint) for start in range(0, 69_900, 997)
    )
    assert not overlaps_fingerprint(instance.split("test"), fingerprint)
    assert not overlaps_fingerprint(generate_etc(seed=1), compute_fingerprint(generate_etc(seed=0)))


def test_fingerprint_has_under_a_third_of_a_byte_per_job():
    assert len("".join(compute_fingerprint(queuegym.generate_tasks(100_000)))) < 100_000 / 3


def test_corrupt_fingerprint_raises_input_error():
    for entry in (FINGERPRINT[0][:-1], "not hexadecimal"):
        with pytest.raises(queuegym.InputError, match="fingerprint is corrupt"):
            overlaps_fingerprint(LOG, [entry])


@pytest.mark.parametrize("name", ["KTH-SP2", "NASA-iPSC", "LLNL-Thunder"])
def test_slices_of_real_logs_are_detected_and_their_test_splits_are_not(load_real_log, name):
    train = load_real_log(name).split("train")
    fingerprint = compute_fingerprint(train)
    assert find_missed_slices(train.scale_load(1.2), fingerprint, 200, step=len(train) // 50) == []
    assert not overlaps_fingerprint(load_real_log(name).split("test"), fingerprint)
    assert not overlaps_fingerprint(LOG, fingerprint)
