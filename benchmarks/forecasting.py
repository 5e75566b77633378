"""Compare the forecasting agents with conservative backfilling, and measure their CPU time and memory.

usage: python benchmarks/forecasting.py [logs] [synthetic] [cost]
"""

import resource
import sys
import time

import numpy as np

import queuegym
from queuegym.baselines.dap.forecast_evaluation import ForecastEvaluation
from queuegym.baselines.dap.synthetic_patterns import compute_pattern_recall, generate_pattern_workload

from common import BENCHMARK_LOGS, find_log_path

SHUFFLED_CONTROLS = [f"dap-selective:shuffle=yes:seed={seed}" for seed in range(3)]


def evaluate_on_logs():
    print("Test splits: bounded slowdown (ratio to conservative; ratio of max_wait to EASY)")
    for name in BENCHMARK_LOGS:
        test_split = queuegym.load_workload(find_log_path(name)).split("test")
        easy, conservative = (queuegym.simulate(test_split, agent).metrics for agent in ("easy", "conservative"))
        print(name, f"conservative {conservative['bounded_slowdown']:.1f}")
        for agent in ("dap", "dap-selective", "dap-selective:idle_margin=none", *SHUFFLED_CONTROLS, "dap-clairvoyant"):
            metrics = queuegym.simulate(test_split, agent).metrics
            ratio, max_wait_ratio = (
                metrics["bounded_slowdown"] / conservative["bounded_slowdown"],
                metrics["max_wait"] / easy["max_wait"],
            )
            print(f"  {agent:36} {metrics['bounded_slowdown']:7.1f} ({ratio:.2f}; {max_wait_ratio:.2f})", flush=True)


def evaluate_on_synthetic_patterns():
    print("seed, pattern recall, F1 of dap and of always yes, slowdown of dap and of conservative")
    rows = []
    for seed in range(8):
        workload, true_patterns = generate_pattern_workload(seed=seed)
        evaluation = ForecastEvaluation.from_workload(test_split := workload.split("test"))
        f1 = evaluation.compute_scores()["f1"]
        slowdowns = [queuegym.simulate(test_split, agent).metrics["slowdown"] for agent in ("dap", "conservative")]
        rows.append(
            [
                compute_pattern_recall(true_patterns, evaluation.make_pattern_table()),
                f1["dap"],
                f1["always yes"],
                *slowdowns,
            ]
        )
        print(seed, np.round(rows[-1], 3).tolist(), flush=True)
    print("mean", np.mean(rows, axis=0).round(3).tolist())


def measure_resource_use():
    log = queuegym.load_workload(find_log_path("HPC2N"))
    queuegym.simulate(log[:2000], "dap")  # excludes compilation from the timing
    for job_count in (len(log) // 10, len(log)):
        start_time = time.process_time()
        queuegym.simulate(log[:job_count], "dap")
        seconds = time.process_time() - start_time
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        print(f"dap on {job_count:,} jobs of HPC2N: {seconds:.1f} CPU-seconds, peak {peak_mb:.0f} MB")


SECTIONS = {"logs": evaluate_on_logs, "synthetic": evaluate_on_synthetic_patterns, "cost": measure_resource_use}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
