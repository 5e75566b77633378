"""The problem spec of Cluster-v0."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from queuegym.agents.fingerprints import compute_fingerprint
from queuegym.agents.pretrained import PRETRAINED_AGENTS
from queuegym.agents.training_data import TrainingData
from queuegym.baselines.agent_spec import AgentSpec
from queuegym.baselines.batch.custom import CustomOrder
from queuegym.baselines.batch.ordered import BACKFILL, OrderedHeuristic
from queuegym.baselines.batch.orders import FCFS
from queuegym.baselines.batch.specs import BATCH_AGENTS, make_limit_option
from queuegym.baselines.dap.specs import FORECASTING_AGENTS
from queuegym.batch.metrics import breaks_starvation_guard, compute_job_bounded_slowdowns
from queuegym.batch.result import BatchResult
from queuegym.envs.cluster.env import ClusterEnv
from queuegym.envs.cluster.reward import compute_objective_value, parse_objective_weights
from queuegym.envs.cluster.simulator import resolve_workload
from queuegym.envs.grid.env import GridEnv
from queuegym.evaluation.bootstrap import estimate_paired_ratio
from queuegym.evaluation.problem_spec import LOG_OPTIONS, Column, Metrics, Options, Problem, ProblemSource, ProblemSpec
from queuegym.units import HOUR, format_duration
from queuegym.workloads.loading import load_workload
from queuegym.workloads.workload import GridWorkload, Workload

LIMIT_PERCENTILE = 99  # of EASY's waits: the upper bound of the derived starvation limit
LIMIT_PERIOD_COUNT = 4  # of the fit split, each as long as the validation split
VALIDATION_LOADS = (1.0, 0.95, 1.05)  # one replay is too noisy to select a checkpoint


def accepts_problem(problem: Problem) -> bool:
    if isinstance(problem, Workload):
        return "limit" not in problem.jobs and not isinstance(problem, GridWorkload)  # waiting limits: Preemptive-v0
    return problem is None or isinstance(problem, str | os.PathLike | pd.DataFrame)


def load_problem(source: ProblemSource) -> Workload:
    source.reject_options("--env cluster", "sites", "homes")
    if source.path is None:
        source.reject_options("the built-in workload", *LOG_OPTIONS)
        workload = resolve_workload(None, source.cpus)
    else:
        workload = load_workload(source.path, source.cpus, **source.get_log_options())
    return workload if source.load is None else workload.scale_load(source.load)


def describe_workload(workload: Workload) -> str:
    split = "" if workload.part == "all" else f", {workload.part} split"
    duration = format_duration(workload.get_main_period().span)
    return f"{workload.name}{split}: {len(workload):,} jobs over {duration}, {workload.cpus:,} CPUs"


def _make_training_data(workload: Workload, options: Options) -> TrainingData:
    fit, validation = workload.split("fit"), workload.split("validation")
    derived_limit = {} if "starvation_limit" in options else {"starvation_limit": _derive_starvation_limit(fit)}
    return TrainingData(
        workload.name,
        fit,
        [validation.scale_load(load) for load in VALIDATION_LOADS],
        {"reservation_depth": None, "work_conserving": True, **options, **derived_limit},
        fingerprint=compute_fingerprint(workload.split("train")),
        derived_options=tuple(derived_limit),
        ppo_settings={"horizon": 4 * HOUR},
    )


def _derive_starvation_limit(fit: Workload) -> str:
    """Return the 99th percentile of EASY's waits, or its longest wait in the least congested period if lower.

    The guard is relative to EASY's longest wait on the evaluated jobs. A limit that suits a congested period
    breaks it in an uncongested one.
    """
    env_class = GridEnv if isinstance(fit, GridWorkload) else ClusterEnv
    jobs = OrderedHeuristic(FCFS, BACKFILL).replay(env_class(workload=fit, episode_jobs=None)).jobs
    waits = (jobs["start"] - jobs["submit"]).to_numpy()
    periods = np.array_split(waits, min(LIMIT_PERIOD_COUNT, len(waits)))
    limit = min(np.percentile(waits, LIMIT_PERCENTILE), *(period.max() for period in periods))
    return f"{max(1, round(limit / HOUR))}h"


def _compute_loss(metrics: Metrics, options: Options) -> float:
    objective = options.get("objective", "bounded_slowdown")
    if callable(objective):
        return metrics["objective"]
    return compute_objective_value(parse_objective_weights(objective), metrics)


def _compare_to_baseline(result: BatchResult, baseline: BatchResult) -> dict[str, Any]:
    ratio, low, high = estimate_paired_ratio(
        compute_job_bounded_slowdowns(result.jobs), compute_job_bounded_slowdowns(baseline.jobs)
    )
    starves = breaks_starvation_guard(result.metrics["max_wait"], baseline.metrics["max_wait"])
    return {"ratio": ratio, "ratio_low": low, "ratio_high": high, "starves": starves}


def make_custom_agent_spec(score: Callable[..., Any]) -> AgentSpec:
    return AgentSpec("", partial(CustomOrder, score), "", "", make_limit_option())


SPEC = ProblemSpec(
    name="cluster",
    env_id="queuegym/Cluster-v0",
    agents=(*BATCH_AGENTS, *FORECASTING_AGENTS, *PRETRAINED_AGENTS),
    default_agents=("random", "fcfs", "sjf", "easy", "easy-sjbf", "conservative"),
    baseline="easy",
    columns=(
        Column("bounded_slowdown", "Bounded slowdown"),
        Column("mean_wait", "Mean wait", "duration"),
        Column("max_wait", "Longest wait", "duration"),
        Column("utilization", "Util.", ".1%"),
    ),
    accepts=accepts_problem,
    load=load_problem,
    describe=describe_workload,
    get_warnings=Workload.get_warnings,
    compute_loss=_compute_loss,
    compare_to_baseline=_compare_to_baseline,
    make_training_data=_make_training_data,
    make_custom_agent_spec=make_custom_agent_spec,
)
