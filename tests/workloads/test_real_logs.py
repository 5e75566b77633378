"""Loading of real logs: row counts, machine sizes and offered load."""

import pytest

import queuegym
from queuegym.workloads.machine_size import estimate_machine_size


@pytest.mark.parametrize(
    ("name", "row_count", "job_count", "cpus"),
    [
        ("KTH-SP2", 28_476, 28_467, 100),
        ("SDSC-SP2", 59_715, 54_034, 128),
        ("HPC2N", 202_871, 202_871, 240),
        ("CTC-SP2", 77_222, 77_205, 338),
        ("SDSC-BLUE", 243_306, 232_536, 1152),
        ("CEA-Curie", 312_826, 295_540, 93_312),
        ("NASA-iPSC", 18_239, 18_066, 128),
        ("LLNL-Thunder", 121_039, None, 4008),
        ("LCG-2005", 188_041, None, 24_515),
        ("wagap-2013", 17_900, None, 2176),
        ("lublin_256", 10_000, None, 256),
    ],
)
def test_every_row_is_counted_and_the_easy_schedule_is_valid(load_real_log, name, row_count, job_count, cpus):
    log = load_real_log(name)
    assert (log.summary.rows, log.cpus) == (row_count, cpus)
    assert len(log) + sum(log.summary.dropped.values()) == row_count
    assert job_count in (None, len(log))
    result = queuegym.simulate(log, "easy")
    queuegym.validate_schedule(log, result.jobs)
    assert not result.partly_clairvoyant
    assert log.summary.work_cut.request_factor == 1
    assert log.summary.work_cut.share < 0.02
    assert len(log.get_main_period()) == len(log)


@pytest.mark.parametrize(("name", "cpus"), [("LLNL-Thunder", 4008), ("SDSC-BLUE", 1152), ("SDSC-SP2", 128)])
def test_suggested_size_is_robust_to_overlapping_records(load_real_log, name, cpus):
    estimate = estimate_machine_size(load_real_log(name).jobs)
    assert estimate.peak_cpus > 1.5 * cpus
    assert estimate.cpus == pytest.approx(cpus, rel=0.03)


def test_offered_load_excludes_jobs_submitted_before_the_export_period(data_directory):
    log = queuegym.load_workload(data_directory / "exports" / "lumos-theta.csv.gz", 281_088)
    period_log = queuegym.load_workload(data_directory / "exports" / "lumos-theta.csv.gz", 281_088, since="2023-01-01")
    assert log.span > 1.3 * period_log.span
    assert log.offered_load == pytest.approx(period_log.offered_load, rel=0.01)
