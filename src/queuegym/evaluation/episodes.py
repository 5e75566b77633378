"""Evaluation on sampled episodes: validate the arguments, and aggregate the episodes' metrics."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from queuegym.batch.metrics import breaks_starvation_guard
from queuegym.errors import InputError, validate_integer
from queuegym.evaluation.bootstrap import estimate_paired_ratio
from queuegym.evaluation.problem_spec import Problem, ProblemSpec
from queuegym.protocols import Result

DEFAULT_EPISODE_JOBS = 1024
MAX_EPISODES = 10_000


def validate_episodes(problem_spec: ProblemSpec, episodes: int, options: Mapping[str, Any]) -> tuple[int, int]:
    """Return the number of episodes, and the number of jobs per episode."""
    if "episode_jobs" not in problem_spec.config_class.get_option_names():
        raise InputError(f"episodes does not apply to {problem_spec.env_id}, which has no episode_jobs. Remove it.")
    episode_jobs = validate_integer("episode_jobs", options.get("episode_jobs", DEFAULT_EPISODE_JOBS), 1)
    return validate_integer("episodes", episodes, 1, MAX_EPISODES), episode_jobs


def validate_episode_length(problem: Problem, episode_jobs: int) -> None:
    """Raise InputError if all episodes of `problem` would be equal, which gives intervals of width 0."""
    if episode_jobs >= len(problem):
        raise InputError(
            f"episode_jobs={episode_jobs} must be less than the {len(problem):,} jobs that the episodes are sampled "
            "from. Reduce episode_jobs, or remove episodes."
        )


def describe_episodes(results: Sequence[Result]) -> list[str]:
    """Return the notes on a comparison with two or more episodes, given one agent's results."""
    notes = [
        f"Metrics are means over the {len(results):,} episodes of seeds 0 to {len(results) - 1}, except that a "
        "longest wait is the maximum. Intervals are paired over episodes."
    ]
    job_ids = pd.concat([result.jobs["job_id"].drop_duplicates() for result in results])
    if not job_ids.is_unique:
        notes.append(
            f"The episodes overlap: {job_ids.nunique():,} of their {len(job_ids):,} jobs are distinct. "
            "The intervals apply to this workload, and can understate the uncertainty for others."
        )
    return notes


def aggregate_metrics(
    problem_spec: ProblemSpec, results: Sequence[Result], baselines: Sequence[Result]
) -> dict[str, Any]:
    """Return an agent's metrics and its ratio to the baseline, from both agents' results on the same episodes."""
    rows = [
        result.metrics | problem_spec.compare_to_baseline(result, baseline)
        for result, baseline in zip(results, baselines, strict=True)
    ]
    if len(rows) == 1:
        return rows[0]
    metrics: dict[str, Any] = {name: fmean(row[name] for row in rows) for name in rows[0]}
    if "max_wait" in metrics:
        metrics["max_wait"] = max(row["max_wait"] for row in rows)
    if "starves" in metrics:
        baseline_max_wait = max(baseline.metrics["max_wait"] for baseline in baselines)
        metrics["starves"] = breaks_starvation_guard(metrics["max_wait"], baseline_max_wait)
    if "ratio" in metrics:
        metric = problem_spec.columns[0].metric
        values, baseline_values = (
            np.array([result.metrics[metric] for result in group]) for group in (results, baselines)
        )
        ratio, low, high = estimate_paired_ratio(values, baseline_values, block_count=len(values))
        metrics |= {"ratio": ratio, "ratio_low": low, "ratio_high": high}
    return metrics | {"episodes": len(rows)}
