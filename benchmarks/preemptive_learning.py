"""Compare the `served_work` of a trained agent and `waiting-limit`, on held-out generated task streams.

usage: python benchmarks/preemptive_learning.py AGENT_DIRECTORY
"""

import sys

import numpy as np

import queuegym

SEEDS = range(2001, 2011)  # not used for tuning
TASK_COUNT = 40_000
STREAM_OPTIONS = {
    "default options": {},
    "load 1.2": {"load": 1.2},
    "load 2.5": {"load": 2.5},
    "limits halved": {"limit_factor": 0.5},
}


def main(directory: str) -> None:
    agents = ("waiting-limit", "random:assisted=yes", "fullest-plan", directory)
    for label, options in STREAM_OPTIONS.items():
        streams = [
            queuegym.generate_tasks(TASK_COUNT, seed=seed, **options) for seed in SEEDS[: 1 if options else None]
        ]
        metrics = {agent: [queuegym.simulate(stream, agent).metrics for stream in streams] for agent in agents}
        served_work = {agent: np.array([row["served_work"] for row in metrics[agent]]) for agent in agents}
        print(f"{label}, {len(streams)} x {TASK_COUNT:,} tasks")
        for agent in agents:
            gains = served_work[agent] / served_work["waiting-limit"] - 1
            print(
                f"  {agent}: {gains.mean():+.2%} (from {gains.min():+.2%} to {gains.max():+.2%}), "
                f"utilization {np.mean([row['utilization'] for row in metrics[agent]]):.1%}, "
                f"{sum(row['served_tasks'] for row in metrics[agent]):,} tasks served, "
                f"{sum(row['interruptions'] for row in metrics[agent]):,} interruptions, "
                f"{sum(row['lost_tasks'] for row in metrics[agent])} lost",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1])
