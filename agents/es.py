"""Train `GatedPolicy`: its predictor by regression, and its other weights by evolution strategies."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuegym.agents.gate.module import fit_predictor
from queuegym.agents.gate.policy import GATE_INPUTS, WEIGHTS_DTYPE, GatedPolicy
from queuegym.agents.gate.predictor import LOG_BREVITY, PREDICTOR_INPUTS
from queuegym.agents.gate.storage import NETWORK_METADATA, make_weight_dict, restore_policy
from queuegym.agents.training import TrainingRun
from queuegym.baselines.batch.heuristic import Heuristic, PolicyState
from queuegym.baselines.batch.ordered import BACKFILL, OrderedHeuristic
from queuegym.baselines.batch.orders import FCFS
from queuegym.batch.episode_sampler import EpisodeSampler
from queuegym.batch.metrics import SLOWDOWN_RUN_TIME_BOUND, compute_bounded_slowdown
from queuegym.batch.scenario import Scenario
from queuegym.errors import InputError, validate_integer, validate_positive
from queuegym.jit.interrupts import InterruptibleExecutor
from queuegym.workloads.workload import Workload

LOADS = (0.92, 1.0, 1.08)  # the load factors at which each workload is replayed
SEGMENTS_PER_GENERATION = 10
PAIRS_PER_SEGMENT = 2  # antithetic pairs of perturbations
MOMENTUM = 0.7
MAX_LOSS_DIFFERENCE = 0.7  # in log slowdown; clipping keeps one outlier from dominating the gradient
MAX_EXAMPLES_PER_WORKLOAD = 200_000  # for the predictor


@dataclass(frozen=True)
class EsSettings:
    start_from: str | None = None  # an `es` agent that provides the initial weights; its predictor is not refitted
    stretch_jobs: int = 4000  # the jobs in a segment; starvation occurs only in long segments
    noise: float = 0.2  # the standard deviation of the perturbations
    learning_rate: float = 0.06  # decays linearly to a tenth over the budget
    guard: float = 1.4  # a maximum wait above this multiple of EASY's on the same segment is penalised

    def __post_init__(self) -> None:
        validate_integer("stretch_jobs", self.stretch_jobs, 2)
        for name in ("noise", "learning_rate", "guard"):
            validate_positive(name, getattr(self, name))


SETTING_NAMES = tuple(vars(EsSettings()))


class Segment:
    """Consecutive jobs of a workload, replayed on an initially empty cluster without building a `Result`."""

    def __init__(self, scenario: Scenario, first_job: int, job_count: int) -> None:
        self._sampler, self._first_job = EpisodeSampler([scenario], job_count), first_job
        self.cluster, self.hidden_state = self._sampler.allocate_episode()
        self._rng = np.random.default_rng(0)  # unused, because the first job is given
        self.trace = scenario.trace[len(scenario.workload.history) + first_job :][:job_count]

    def replay(self, heuristic: Heuristic, policy_state: PolicyState = None) -> tuple[float, int]:
        """Return the mean bounded slowdown and the maximum wait under `heuristic`."""
        self._sampler.start_episode(self.cluster, self.hidden_state, self._rng, self._first_job)
        heuristic.replay_kernel(policy_state or heuristic.make_state(self.cluster), self.cluster, self.hidden_state)
        jobs = self.cluster.jobs[: len(self.trace)]
        waits = jobs["execution_start"] - jobs["submit"]
        run_times = jobs["run"] / self.cluster.sites["speed"][jobs["site"]]
        return float(compute_bounded_slowdown(waits, run_times).mean()), int(waits.max())


class Trial(NamedTuple):
    """The evaluation of `PAIRS_PER_SEGMENT` antithetic pairs on one segment."""

    perturbations: NDArray[np.float64]
    loss_differences: NDArray[np.float64]  # loss(+perturbation) - loss(-perturbation), clipped
    job_count: int


def make_initial_weights(rng: np.random.Generator) -> NDArray[np.void]:
    """Return weights that prefer short, small jobs, and reject starts that delay the top-ranked or oldest job."""
    weights = np.zeros(1, WEIGHTS_DTYPE)
    predictor, gate = weights["predictor"], weights["gate"]
    for layer, scale in ((predictor["hidden"], 0.25), (predictor["output"], 0.05), (gate["hidden"], 0.25)):
        layer[...] = rng.normal(0, scale, layer.shape)
    predictor["bias"], predictor["direct"][0, LOG_BREVITY, PREDICTOR_INPUTS.index("request")] = (-5, -1), -4
    priors = {"brevity": 1, "run": -0.5, "age": 1, "free_after": 0.5, "shuts_out_now": -0.5, "delays_best": -0.5}
    priors |= dict.fromkeys(("delay_to_best", "behind_best", "delays_oldest", "delay_to_oldest"), -1)
    gate["direct"], gate["bias"] = [priors.get(name, 0) for name in GATE_INPUTS], 1.5
    weights["rank"], weights["limit"] = (1, -0.5, -1, 0, 0, 0, 0, 0.5), (0, -1)
    return weights


def make_perturbation_scales() -> NDArray[np.float32]:
    """Return the relative scale of each weight's perturbations, as a flat array. It is 0 for the predictor."""
    scales = np.zeros(1, WEIGHTS_DTYPE)
    scales["gate"], scales["rank"], scales["limit"] = 1, 0.5, 1
    scales["gate"]["hidden"] = scales["gate"]["output"] = 0.5
    return scales.view(np.float32)


def train_predictor(
    weights: NDArray[np.void], workloads: Sequence[Workload], rng: np.random.Generator, device: str = "cpu"
) -> None:
    """Fit the predictor in `weights` to the inputs recorded in a replay of each workload, weighted equally."""
    inputs, targets, policy = [], [], GatedPolicy(weights)
    for workload in workloads:
        job_count = min(len(workload), MAX_EXAMPLES_PER_WORKLOAD)
        segment = Segment(Scenario(workload), len(workload) - job_count, job_count)
        examples = np.full((job_count, len(PREDICTOR_INPUTS)), np.nan, np.float32)
        segment.replay(policy, policy.make_state(segment.cluster)._replace(examples=examples))
        is_recorded, run_times = ~np.isnan(examples[:, 0]), segment.trace["run"]
        brevities = SLOWDOWN_RUN_TIME_BOUND / np.maximum(run_times, SLOWDOWN_RUN_TIME_BOUND)
        inputs.append(examples[is_recorded])
        targets.append(np.c_[brevities, run_times / segment.trace["request"]][is_recorded])
    sample_weights = np.concatenate([np.full(len(rows), 1 / len(rows)) for rows in inputs])
    fit_predictor(
        weights["predictor"], np.vstack(inputs), np.vstack(targets).astype(np.float32), sample_weights, rng, device
    )


class Evolution:
    """An evolution strategy with antithetic sampling and momentum. It updates `weights` in place."""

    def __init__(
        self,
        weights: NDArray[np.void],
        workloads: Sequence[Workload],
        settings: EsSettings,
        seed: int,
        loads: Sequence[float] = LOADS,
    ) -> None:
        self.weights, self.settings, self.seed, self.generation = weights, settings, seed, 0
        self.perturbation_scales = make_perturbation_scales()
        self.momentum = np.zeros_like(self.perturbation_scales)
        self._scenarios = [Scenario(workload.scale_load(load)) for workload in workloads for load in loads]

    def step(
        self, progress: float, map_function: Callable[[Callable[[int], Trial], range], Iterable[Trial]] = map
    ) -> int:
        """Run one generation, and return the number of jobs replayed. `progress` sets the learning rate."""
        trials = list(map_function(self._run_trial, range(SEGMENTS_PER_GENERATION)))
        perturbations = np.concatenate([trial.perturbations for trial in trials])
        differences = np.concatenate([trial.loss_differences for trial in trials])
        gradient = (differences[:, None] * perturbations).sum(axis=0) / (np.linalg.norm(differences) + 1e-9)
        self.momentum[:] = MOMENTUM * self.momentum + (1 - MOMENTUM) * gradient
        self.weights.view(np.float32)[:] -= self.settings.learning_rate * (1 - 0.9 * progress) * self.momentum
        self.generation += 1
        return sum(2 * PAIRS_PER_SEGMENT * trial.job_count for trial in trials)

    def _run_trial(self, trial_index: int) -> Trial:
        rng, settings = np.random.default_rng([self.seed, self.generation, trial_index]), self.settings
        scenario = self._scenarios[rng.integers(len(self._scenarios))]
        job_count = min(settings.stretch_jobs, len(scenario.workload))
        segment = Segment(scenario, int(rng.integers(len(scenario.workload) - job_count + 1)), job_count)
        wait_limit = settings.guard * segment.replay(OrderedHeuristic(FCFS, BACKFILL))[1] + 1

        def compute_loss(perturbation: NDArray[np.float64]) -> float:
            perturbed = (self.weights.view(np.float32) + settings.noise * perturbation).astype(np.float32)
            slowdown, max_wait = segment.replay(GatedPolicy(perturbed.view(WEIGHTS_DTYPE)))
            return math.log(slowdown * max(1, max_wait / wait_limit))

        perturbations = rng.normal(size=(PAIRS_PER_SEGMENT, len(self.perturbation_scales))) * self.perturbation_scales
        differences = np.array([compute_loss(row) - compute_loss(-row) for row in perturbations])
        return Trial(perturbations, differences.clip(-MAX_LOSS_DIFFERENCE, MAX_LOSS_DIFFERENCE), job_count)


def train(run: TrainingRun) -> None:
    """Train until the budget of `run` is exhausted. A step is one replayed job."""
    run.drop_assistance_options()
    settings, workloads = EsSettings(**run.data.settings), [run.data.workload, *run.data.also]
    rng = np.random.default_rng(run.seed)
    weights = (
        make_initial_weights(rng) if settings.start_from is None else _load_parent_weights(run, settings.start_from)
    )
    evolution = Evolution(weights, workloads, settings, run.seed)
    if stored := run.resumed_state:
        weights.view(np.float32)[:], evolution.momentum[:] = stored["weights"], stored["momentum"]
        evolution.generation = int(stored["generation"][0])
    elif settings.start_from is None:
        train_predictor(weights, workloads, rng, run.device)

    def save_checkpoint() -> None:
        state = {
            "weights": weights.view(np.float32),
            "momentum": evolution.momentum,
            "generation": np.array([evolution.generation]),
        }
        replay = partial(run.replay_validation, GatedPolicy(weights))
        run.save_checkpoint(replay, "es", NETWORK_METADATA, make_weight_dict(weights), state)

    with InterruptibleExecutor(os.cpu_count()) as executor:
        while run.progress < 1:
            if run.is_checkpoint_due():
                save_checkpoint()
            run.set_step_count(run.steps + evolution.step(run.progress, executor.map))
    save_checkpoint()


def _load_parent_weights(run: TrainingRun, start_from: str) -> NDArray[np.void]:
    if run.parent is None or run.parent.algo != "es":
        raise InputError(f"start_from must be `pretrained` or an agent trained with --algo es, got {start_from!r}.")
    run.record_parent(run.parent)
    return restore_policy(run.parent).weights
