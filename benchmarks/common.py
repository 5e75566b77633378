"""Log loading and timing functions for the benchmarks. They use only names that release 0.1.0 exports."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import queuegym

from python_baseline import SIMULATORS, convert_jobs

DATA_DIRECTORY = Path(os.environ.get("QUEUEGYM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
BENCHMARK_LOGS = ("KTH-SP2", "SDSC-SP2", "HPC2N", "CTC-SP2", "SDSC-BLUE")


def find_log_path(name: str) -> Path:
    """Return the path of the archive log `name`, such as KTH-SP2, or raise FileNotFoundError."""
    for path in (DATA_DIRECTORY / "swf").glob(f"{name}*.swf.gz"):
        return path
    raise FileNotFoundError(f"No {name}*.swf.gz in {DATA_DIRECTORY / 'swf'}. Set QUEUEGYM_TEST_DATA to its parent.")


def load_headline_workload() -> queuegym.Workload:
    """Return KTH-SP2 if it is in `DATA_DIRECTORY`, and otherwise the built-in workload."""
    try:
        return queuegym.load_workload(find_log_path("KTH-SP2"))
    except FileNotFoundError:
        return queuegym.generate_workload()


def measure_min_seconds(function: Callable[[], object], repeat_count: int = 5, time_limit: float = 3.0) -> float:
    """Return the minimum wall-clock time of `repeat_count` calls, or of fewer if they exceed `time_limit` seconds."""
    durations: list[float] = []
    while len(durations) < repeat_count and sum(durations) < time_limit:
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def measure_replay_rate(workload: queuegym.Workload, agent: str) -> float:
    """Return the jobs per second of `simulate`, excluding compilation."""
    queuegym.simulate(workload[:100], agent)
    return len(workload) / measure_min_seconds(lambda: queuegym.simulate(workload, agent), 50, time_limit=1)


def measure_baseline_rate(workload: queuegym.Workload, agent: str) -> float:
    """Return the jobs per second of the plain-Python `agent`, "easy" or "conservative", excluding the conversion."""
    cpu_count, jobs = int(workload.cpus), convert_jobs(workload)
    return len(jobs) / measure_min_seconds(lambda: SIMULATORS[agent](cpu_count, jobs))
