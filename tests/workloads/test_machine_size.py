import pandas as pd

from queuegym.workloads.machine_size import compute_busy_cpus, compute_peak_cpus


def test_cpus_released_at_a_time_are_available_to_jobs_that_start_then():
    start, end, cpus = pd.Series([10, 0, 5]), pd.Series([20, 10, 12]), pd.Series([4, 3, 1])
    assert compute_busy_cpus(start, end, cpus).to_dict() == {0: 3, 5: 4, 10: 5, 12: 4, 20: 0}
    assert compute_peak_cpus(start, end, cpus) == 5


def test_peak_of_an_empty_schedule_is_zero():
    assert compute_peak_cpus([], [], []) == 0
