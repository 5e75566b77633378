"""The problem spec of Mapping-v0."""

from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from queuegym.agents.fingerprints import compute_fingerprint
from queuegym.agents.training_data import TrainingData
from queuegym.baselines.mapping.specs import MAPPING_AGENTS, make_rule_spec
from queuegym.envs.mapping.reward import compute_objective_value
from queuegym.errors import InputError
from queuegym.evaluation.problem_spec import LOG_OPTIONS, Column, Options, ProblemSource, ProblemSpec
from queuegym.mapping.bound import MAX_LP_TASKS, lower_bound
from queuegym.mapping.generator import ETC_CLASSES, generate_etc, sample_etc, with_qos
from queuegym.mapping.instance import Instance
from queuegym.mapping.loading import load_etc
from queuegym.mapping.result import MappingResult

MAX_EPISODE_TASKS = 512
VALIDATION_SEED = 2**31  # below the seeds that training draws, and above typical user-supplied seeds
_PPO_SETTINGS = {"num_envs": 64, "batch_size": 512, "n_epochs": 1, "gamma": 0.9, "gae_lambda": 0.8, "ent_coef": 0.001}

_get_cached_bound = lru_cache(maxsize=1)(lower_bound)  # `compare` requests it once for each agent


@cache
def _get_built_in_instance() -> Instance:
    return generate_etc()


def _load_problem(source: ProblemSource) -> Instance:
    source.reject_options("--env mapping", "sites", "homes", "load", *LOG_OPTIONS)
    if source.path is not None:
        return load_etc(source.path, source.cpus)
    if source.cpus is not None:
        raise InputError("With --env mapping, --cpus is the number of machines in a file. Name a file.")
    return _get_built_in_instance()


def _get_warnings(instance: Instance) -> list[str]:
    if len(instance) > MAX_LP_TASKS:
        return [f"With over {MAX_LP_TASKS:,} tasks, the LP bound is approximated. It is still a lower bound."]
    return []


def _sample_task_range(instance: Instance, rng: np.random.Generator) -> Instance:
    task_count = min(MAX_EPISODE_TASKS, (len(instance) + 1) // 2)
    first_task = int(rng.integers(len(instance) - task_count + 1))
    return instance.slice_tasks(first_task, first_task + task_count)


def _sample_with_qos(rng: np.random.Generator) -> Instance:
    return with_qos(sample_etc(rng), "tight", int(rng.integers(2**32)))


def _normalize_by_bound(instance: Instance) -> Instance:
    """Return `instance` with `etc` divided by its lower bound, so that all classes have equal weight in a mean."""
    return replace(instance, etc=instance.etc / lower_bound(instance))


def _make_training_data(instance: Instance, options: Options) -> TrainingData:
    make_data = partial(TrainingData, options=options, episode_options={"shaped": True}, ppo_settings=_PPO_SETTINGS)
    if instance is not _get_built_in_instance():
        sampler, fingerprint = (
            partial(_sample_task_range, instance.split("fit")),
            compute_fingerprint(instance.split("train")),
        )
        return make_data(instance.name, sampler, [instance.split("validation")], fingerprint=fingerprint)
    validation = [_normalize_by_bound(generate_etc(etc_class, seed=VALIDATION_SEED)) for etc_class in ETC_CLASSES]
    if options.get("objective") == "qos" or options.get("require_qos"):
        validation = [with_qos(sample, "tight", seed) for seed, sample in enumerate(validation)]
        return make_data("generated instances with requirements", _sample_with_qos, validation)
    return make_data("generated instances", sample_etc, validation)


def _compare_to_bound(result: MappingResult, baseline: MappingResult) -> dict[str, Any]:
    bound = _get_cached_bound(result.instance)
    return {"lp_bound": bound, "gap": result.metrics["makespan"] / bound - 1 if bound else 0.0}


SPEC = ProblemSpec(
    name="mapping",
    env_id="queuegym/Mapping-v0",
    agents=MAPPING_AGENTS,
    default_agents=("random", "lightest-loaded", "earliest-first", "met", "max-min", "min-min", "sufferage", "wqaco"),
    baseline="min-min",
    columns=(
        Column("makespan", "Makespan", ",.7g"),
        Column("lp_bound", "LP bound", ",.7g"),
        Column("gap", "Above bound", ".2%"),
        Column("flow_time", "Mean flow time", ",.7g"),
        Column("utilization", "Util.", ".1%"),
    ),
    accepts=lambda problem: isinstance(problem, Instance | np.ndarray),
    load=_load_problem,
    describe=lambda instance: f"{instance.name}: {len(instance):,} tasks on {instance.machines:,} machines",
    get_warnings=_get_warnings,
    compute_loss=lambda metrics, options: compute_objective_value(options.get("objective", "makespan"), metrics),
    compare_to_baseline=_compare_to_bound,
    make_training_data=_make_training_data,
    make_custom_agent_spec=make_rule_spec,
)
