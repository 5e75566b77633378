"""Compute the measurements in `docs/learning.md` that `queuegym benchmark` does not print.

usage: python benchmarks/learning.py seeds DIRECTORY   evaluate DIRECTORY/general-SEED and DIRECTORY/LOG-SEED
       python benchmarks/learning.py unseen DIRECTORY  evaluate DIRECTORY/without-LOG on LOG
       python benchmarks/learning.py waits             compare waits under `pretrained` and EASY, by job group
       python benchmarks/learning.py ppo               measure PPO's step rate and the environment's time share
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

import queuegym
from queuegym.agents.saved import SavedAgent
from queuegym.batch.metrics import STARVATION_FACTOR
from queuegym.evaluation.benchmark import TASKS
from queuegym.evaluation.problems import get_problem_spec

from common import BENCHMARK_LOGS, find_log_path

BEST_HEURISTIC = {task.name: task.best_heuristic for task in TASKS}


def load_logs():
    return ((name.lower(), queuegym.load_workload(find_log_path(name))) for name in BENCHMARK_LOGS)


def evaluate_agent(test_split, agent):
    """Return the bounded slowdown of `agent` on `test`, and the ratio of its `max_wait` to EASY's."""
    metrics, easy = (queuegym.simulate(test_split, name).metrics for name in (agent, "easy"))
    return metrics["bounded_slowdown"], metrics["max_wait"] / easy["max_wait"]


def evaluate_seeds(directory):
    print("Per seed: the objective on validation; on test, bounded slowdown (max_wait ratio to EASY)")
    for name, log in load_logs():
        test_split = log.split("test")
        print(name, BEST_HEURISTIC[name], "{:.1f} ({:.2f})".format(*evaluate_agent(test_split, BEST_HEURISTIC[name])))
        for path in (path for stem in ("general", name) for path in sorted(Path(directory).glob(f"{stem}-[0-9]"))):
            validation = SavedAgent.load(path).training["validation"]["agent"]
            print(f"  {path.name}: {validation:.4g};", "{:.1f} ({:.2f})".format(*evaluate_agent(test_split, path)))


def evaluate_held_out_logs(directory):
    ratios = []
    for name, log in load_logs():
        test_split, limit = (
            log.split("test"),
            round(0.6 * queuegym.simulate(log.split("train"), "easy").metrics["max_wait"]),
        )
        baselines = {
            agent: evaluate_agent(test_split, agent) for agent in ("easy", "easy-unicep", f"easy-saf:limit={limit}s")
        }
        best_slowdown, baseline = min(
            (slowdown, agent) for agent, (slowdown, wait_ratio) in baselines.items() if wait_ratio <= STARVATION_FACTOR
        )
        slowdown, wait_ratio = evaluate_agent(test_split, Path(directory, f"without-{name}"))
        ratios.append(slowdown / best_slowdown)
        print(f"{name}: {slowdown:.1f} ({wait_ratio:.2f}) against {best_slowdown:.1f} for {baseline}: {ratios[-1]:.2f}")
    print(f"geometric mean {geometric_mean(ratios):.2f}")


def compare_waits_by_group():
    rows = {}
    for name, log in load_logs():
        test_split = log.split("test")
        results = (queuegym.simulate(test_split, agent).jobs for agent in (f"pretrained:{name}", "easy"))
        agent_waits, easy_waits = (jobs["start"] - jobs["submit"] for jobs in results)
        size_groups = pd.cut(
            test_split.jobs["cpus"] / test_split.cpus, [0, 1 / 16, 1 / 4, 1], labels=["small", "mid-size", "large"]
        )
        run_time_groups = pd.cut(test_split.jobs["run"], [0, 600, 4 * 3600, np.inf], labels=["short", "medium", "long"])
        ratios = (
            agent_waits.groupby(groups).mean() / easy_waits.groupby(groups).mean()
            for groups in (size_groups, run_time_groups)
        )
        overall = pd.Series(
            {"all": agent_waits.mean() / easy_waits.mean(), "share waiting longer": (agent_waits > easy_waits).mean()}
        )
        rows[name] = pd.concat([*ratios, overall])
    print("Ratio of mean wait to EASY's", pd.DataFrame(rows).T.round(2).to_string(), sep="\n")


def profile_ppo():
    from queuegym.agents import ppo
    from queuegym.agents.training import Budget, TrainingRun
    from queuegym.envs.sb3 import Sb3VecEnv

    seconds = {"step_wait": 0.0, "env_method": 0.0, "save_checkpoint": 0.0}

    def instrument_method(owner, name):
        method = getattr(owner, name)

        def timed_method(*arguments, **options):
            start_time = time.perf_counter()
            result = method(*arguments, **options)
            seconds[name] += time.perf_counter() - start_time
            return result

        setattr(owner, name, timed_method)

    instrument_method(Sb3VecEnv, "step_wait")
    instrument_method(Sb3VecEnv, "env_method")
    instrument_method(TrainingRun, "save_checkpoint")
    problem_spec = get_problem_spec("cluster")
    training_data = problem_spec.make_training_data(queuegym.load_workload(find_log_path("KTH-SP2")), {})
    for budget in (Budget(steps=1), Budget(minutes=0.5)):  # the first run compiles the kernels
        with tempfile.TemporaryDirectory() as directory:
            seconds |= dict.fromkeys(seconds, 0.0)
            ppo.train(run := TrainingRun(problem_spec, training_data, Path(directory), budget, 0))
            training_seconds = run.seconds - seconds["save_checkpoint"]
            run.close()
    share = (seconds["step_wait"] + seconds["env_method"]) / training_seconds
    print(f"{run.steps / training_seconds:,.0f} steps/s between checkpoints; environment share {share:.0%}")


if __name__ == "__main__":
    sections = {
        "seeds": evaluate_seeds,
        "unseen": evaluate_held_out_logs,
        "waits": compare_waits_by_group,
        "ppo": profile_ppo,
    }
    sections[sys.argv[1]](*sys.argv[2:])
