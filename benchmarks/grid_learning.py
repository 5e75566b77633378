"""Compare a trained agent with TimeLine and the best heuristic, on held-out generated grids.

usage: python benchmarks/grid_learning.py AGENT_DIRECTORY
"""

import sys

import pandas as pd

import queuegym
from queuegym.evaluation.benchmark import get_tasks

SEEDS = range(1001, 1006)


def main(directory):
    rows = []
    for seed in SEEDS:
        grid = queuegym.generate_grid(seed=seed)
        easy = queuegym.simulate(grid, "easy").metrics
        for agent in ("easy", "timeline", get_tasks(["grid"])[0].best_heuristic, directory):
            metrics = queuegym.simulate(grid, agent, env="grid").metrics
            rows.append((agent, metrics["bounded_slowdown"], metrics["max_wait"] / easy["max_wait"]))
    table = pd.DataFrame(rows, columns=["agent", "bounded slowdown", "max_wait ratio to EASY"])
    print(table.groupby("agent", sort=False).agg(["mean", "max"]).round(2).to_string())


if __name__ == "__main__":
    main(sys.argv[1])
