"""Measure the speed of the preemptive simulator, Preemptive-v0 and `check_queue`: `python benchmarks/preemptive.py`."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import queuegym
from queuegym.preemptive.exact import find_exact_schedule
from queuegym.preemptive.table_file import MAX_LINES

from common import find_log_path, measure_baseline_rate, measure_min_seconds
from stepping import measure_single_rate, measure_vector_rate

ENV_ID = "queuegym/Preemptive-v0"


def measure_replays() -> None:
    log = queuegym.load_workload(find_log_path("KTH-SP2"))
    baseline_rate = measure_baseline_rate(log, "easy")
    print(f"KTH-SP2, plain-Python EASY: {baseline_rate:,.0f} jobs/s")
    for name in ("waiting-limit", "edf", "fcfs", "fullest-plan"):
        queuegym.simulate(log[:100], name, env="preemptive")
        rate = len(log) / measure_min_seconds(
            lambda name=name: queuegym.simulate(log, name, env="preemptive").metrics, 3
        )
        metrics = queuegym.simulate(log, name, env="preemptive").metrics
        print(
            f"KTH-SP2, {name}: {rate:,.0f} jobs/s, {rate / baseline_rate:.1f} times plain Python; serves "
            f"{metrics['served_work_share']:.1%} of the work, loses {metrics['lost_tasks']:,} of {len(log):,} tasks"
        )


def measure_steps() -> None:
    cartpole_rate = measure_single_rate("CartPole-v1", 50_000)
    print(f"CartPole-v1: {cartpole_rate:,.0f} steps/s")
    for label, rate in {
        "env.step": measure_single_rate(ENV_ID, 50_000),
        "env.step, assisted": measure_single_rate(ENV_ID, 50_000, assisted=True),
        "256 environments": measure_vector_rate(ENV_ID, step_count=1000),
    }.items():
        print(f"{label}: {rate:,.0f} steps/s, {rate / cartpole_rate:.1f} times CartPole")


def measure_paper_method() -> None:
    rng = np.random.default_rng(0)
    tasks = np.c_[rng.integers(1, 9, 1000), rng.integers(1, 1000, 1000), rng.integers(40_000, 50_000, 1000)].tolist()
    assert queuegym.check_queue(64, tasks, "paper").servable  # otherwise the algorithm exits early
    seconds = measure_min_seconds(lambda: queuegym.check_queue(64, tasks, "paper"))
    print(f"The paper's method, 1,000 tasks: {seconds:.3f} s")


def measure_exact_method(task_count: int, search_count: int) -> None:
    """Time the integer program while bisecting for the smallest waiting limits at which a queue is servable."""
    rng, seconds = np.random.default_rng(task_count), []
    for _ in range(search_count):
        cpus, max_work = int(rng.choice([4, 16, 100])), int(rng.choice([10, 10**4, 10**9]))
        task_cpus = rng.integers(1, int(cpus * rng.choice([0.3, 0.5, 1])) + 1, task_count)
        work, limit_factors = rng.integers(1, max_work, task_count), rng.uniform(0.2, 1, task_count)
        low, high = 0, 5 * task_count * max_work
        while low < high:
            middle, start_time = (low + high) // 2, time.process_time()
            is_servable = (
                find_exact_schedule(cpus, task_cpus, work, (limit_factors * middle).astype(np.int64)) is not None
            )
            seconds.append(time.process_time() - start_time)
            low, high = (low, middle) if is_servable else (middle + 1, high)
    print(
        f"Exact, {len(seconds)} queues of {task_count} tasks: mean {np.mean(seconds):.3f} s, worst {max(seconds):.2f} s"
    )


def measure_table_reading() -> None:
    def load_table() -> None:
        with suppress(queuegym.InputError):
            queuegym.load_tasks(path, 64)

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "tasks.csv"
        for label, row_count in (("Reading", 200_000), ("Rejecting", MAX_LINES)):
            path.write_text("submit,width,work,limit\n" + "86400,16,3600,1800\n" * row_count)
            print(f"{label} a table of {row_count:,} tasks: {measure_min_seconds(load_table, 1):.1f} s")


if __name__ == "__main__":
    measure_replays()
    measure_steps()
    measure_table_reading()
    measure_paper_method()
    measure_exact_method(12, 20)
    measure_exact_method(16, 4)
