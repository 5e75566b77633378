"""The problem spec of Preemptive-v0."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from queuegym.agents.fingerprints import compute_fingerprint
from queuegym.agents.training_data import TrainingData
from queuegym.baselines.preemptive.specs import PREEMPTIVE_AGENTS
from queuegym.envs.preemptive.reward import compute_objective_value
from queuegym.evaluation.bootstrap import estimate_paired_ratio
from queuegym.evaluation.problem_spec import Column, Metrics, Options, ProblemSource, ProblemSpec
from queuegym.evaluation.problems import cluster
from queuegym.preemptive.streams import GeneratedTasks, has_limits, load_source
from queuegym.protocols import Result
from queuegym.units import HOUR
from queuegym.workloads.workload import Workload

# Differences between policies are far smaller than the variance due to arrivals, so training needs long streams.
GENERATED_TRAINING_TASKS, GENERATED_VALIDATION_TASKS = 2_000_000, 100_000
VALIDATION_CHUNK_TASKS = 2000  # chunks are replayed as a batch, which is faster than one long replay
# Episodes are truncated: the end of a stream is not observable, and would add variance to the returns.
_EPISODE_OPTIONS = {"episode_jobs": 8192, "max_episode_steps": 3000, "runs_per_task": 0}
_OBJECTIVE_OPTIONS = ("objective", "loss_penalty")
_PPO_SETTINGS = {
    "horizon": 6 * HOUR,
    "rewards_accrue": True,
    "gae_lambda": 0.85,
    "ent_coef": 0.001,
    "batch_size": 2048,
    "n_epochs": 1,
}


def _load_problem(source: ProblemSource) -> Workload:
    source.reject_options("--env preemptive", "sites", "homes", "queue_order")
    if source.columns:
        return cluster.load_problem(source)
    workload = load_source(source.path, source.cpus, **source.get_log_options())
    return workload if source.load is None else workload.scale_load(source.load)


def _get_warnings(workload: Workload) -> list[str]:
    warnings = workload.get_warnings()
    if not has_limits(workload):
        warnings.append("The log has no waiting limits: each is limit_base (0) plus limit_factor (1) requests.")
    if (workload.jobs["run"] < workload.jobs["request"]).any():
        warnings.append(
            "Tasks end before their requests, which invalidates plans: any agent may lose an admitted task."
        )
    return warnings


def _make_training_data(workload: Workload, options: Options) -> TrainingData:
    fit: Workload
    validation: Workload
    if isinstance(workload, GeneratedTasks):
        fit = workload.generate_independent_stream(1, GENERATED_TRAINING_TASKS)
        validation, fingerprint = workload.generate_independent_stream(2, GENERATED_VALIDATION_TASKS), []
    else:
        fit, validation = workload.split("fit"), workload.split("validation")
        fingerprint = compute_fingerprint(workload.split("train"))
    bounds = np.linspace(0, len(validation), max(1, len(validation) // VALIDATION_CHUNK_TASKS) + 1).astype(int)
    chunks = [validation[first:stop] for first, stop in pairwise(bounds)]
    options = {"assisted": True, **options}
    return TrainingData(workload.name, fit, chunks, options, _EPISODE_OPTIONS, fingerprint, ppo_settings=_PPO_SETTINGS)


def _compute_loss(metrics: Metrics, options: Options) -> float:
    return -compute_objective_value(metrics, **{name: options[name] for name in _OBJECTIVE_OPTIONS if name in options})


def _compare_to_baseline(result: Result, baseline: Result) -> dict[str, Any]:
    ratio, low, high = estimate_paired_ratio(_compute_served_work(result), _compute_served_work(baseline))
    return {"ratio": ratio, "ratio_low": low, "ratio_high": high}


def _compute_served_work(result: Result) -> NDArray[np.float64]:
    tasks = result.jobs
    return np.asarray(tasks["cpus"].astype(float) * tasks["run"] * (tasks["outcome"] == "served"), np.float64)


SPEC = ProblemSpec(
    name="preemptive",
    env_id="queuegym/Preemptive-v0",
    agents=PREEMPTIVE_AGENTS,
    default_agents=("random", "fcfs", "edf", "waiting-limit", "fullest-plan"),
    baseline="waiting-limit",
    columns=(
        Column("served_work_share", "Work served", ".1%"),
        Column("served_tasks", "Served", ",.0f"),
        Column("refused_tasks", "Refused", ",.0f"),
        Column("lost_tasks", "Lost", ",.0f"),
        Column("interruptions", "Interruptions", ",.0f"),
        Column("utilization", "Util.", ".1%"),
    ),
    accepts=lambda problem: isinstance(problem, Workload) or cluster.accepts_problem(problem),
    load=_load_problem,
    describe=lambda workload: f"{cluster.describe_workload(workload)}, offered load {workload.offered_load:.0%}",
    get_warnings=_get_warnings,
    compute_loss=_compute_loss,
    compare_to_baseline=_compare_to_baseline,
    make_training_data=_make_training_data,
)
