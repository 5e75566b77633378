"""Measure Mapping-v0's speed: `python benchmarks/mapping.py`."""

import resource
import time

import numpy as np

import queuegym
from queuegym.mapping.generator import with_arrivals
from queuegym.mapping.instance import Instance

from common import DATA_DIRECTORY, measure_min_seconds
from stepping import measure_single_rate, measure_vector_rate

ENV_ID = "queuegym/Mapping-v0"


def compute_numpy_min_min_makespan(etc: np.ndarray) -> float:
    """Return the makespan of a direct NumPy implementation of min-min, which deletes each assigned task's row."""
    ready_times = np.zeros(etc.shape[1])
    while len(etc):
        completions = etc + ready_times
        task, machine = np.unravel_index(completions.argmin(), completions.shape)
        ready_times[machine] = completions[task, machine]
        etc = np.delete(etc, task, axis=0)
    return float(ready_times.max())


def simulate_makespan(instance: Instance, agent: str = "min-min") -> float:
    return queuegym.simulate(instance, agent).metrics["makespan"]


def main() -> None:
    for instance in (
        queuegym.load_etc(DATA_DIRECTORY / "etc" / "2048x64-A.u_c_hihi.gz"),
        queuegym.generate_etc("i_hihi", 2048, 64),
    ):
        assert simulate_makespan(instance) == compute_numpy_min_min_makespan(instance.etc)
        seconds = measure_min_seconds(lambda instance=instance: simulate_makespan(instance), 20)
        numpy_seconds = measure_min_seconds(lambda instance=instance: compute_numpy_min_min_makespan(instance.etc))
        speedup = numpy_seconds / seconds
        print(f"min-min on {instance}: {seconds * 1e3:.1f} ms, NumPy {numpy_seconds * 1e3:.0f} ms, {speedup:.1f} times")

    cartpole_rate, rate = measure_single_rate("CartPole-v1"), measure_single_rate(ENV_ID)
    print(f"env.step at 512 x 16: {rate:,.0f}/s, CartPole {cartpole_rate:,.0f}, {rate / cartpole_rate:.2f} times")
    print(f"256 environments: {measure_vector_rate(ENV_ID, step_count=1030):,.0f} steps/s")

    stream = with_arrivals(queuegym.generate_etc("i_lolo", 20_000), mean_gap=8)
    for agent in ("earliest-first", "min-min"):
        seconds = measure_min_seconds(lambda agent=agent: simulate_makespan(stream, agent), 2)
        print(f"{agent} on a stream: {len(stream) / seconds:,.0f} arrivals/s")

    large_instance, start_time = queuegym.generate_etc("c_hihi", 100_000, 256), time.process_time()
    simulate_makespan(large_instance)
    seconds, peak_gb = time.process_time() - start_time, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"min-min at 100,000 x 256: {seconds:.1f} s; peak memory {peak_gb:.2f} GB")


if __name__ == "__main__":
    main()
