"""Ablate each component of the ES policy: train on the five fit splits, and evaluate on the validation splits.

usage: python benchmarks/ablations.py [MILLIONS_OF_JOBS] [VARIANT ...]
"""

import sys
from statistics import geometric_mean

import numpy as np

import queuegym
from queuegym.agents import es
from queuegym.agents.gate.policy import GATE_INPUTS, WEIGHTS_DTYPE, GatedPolicy
from queuegym.evaluation.problems.cluster import VALIDATION_LOADS

from common import BENCHMARK_LOGS, find_log_path


def make_input_ablation(*names):
    def zero_input_weights(weights, step_sizes):
        for array in (weights, step_sizes):
            for index in map(GATE_INPUTS.index, names):
                array["gate"]["direct"][0, :, index] = array["gate"]["hidden"][0, index] = 0

    return zero_input_weights


def disable_predictor(weights, step_sizes):
    weights["predictor"] = 0
    weights["predictor"]["bias"], weights["predictor"]["direct"][0, 0, 0] = (-5, -1), -4


def disable_gate(weights, step_sizes):
    weights["gate"]["bias"], step_sizes["gate"] = 1000, 0


def freeze_limit(weights, step_sizes):
    weights["limit"], step_sizes["limit"] = (1, -100), 0


VARIANTS = {
    "full": lambda weights, step_sizes: None,
    "no-evolution": lambda weights, step_sizes: step_sizes.fill(0),
    "no-predictor": disable_predictor,
    "no-gate": disable_gate,
    "no-bursts": make_input_ablation("shuts_out_now", "shuts_out_usually"),
    "no-soft-holds": make_input_ablation(*(name for name in GATE_INPUTS if "delay" in name or name == "behind_best")),
    "fixed-limit": freeze_limit,
    "one-load": lambda weights, step_sizes: None,
}


def main():
    budget = 1e6 * float(sys.argv[1] if len(sys.argv) > 1 else 30)
    logs = [queuegym.load_workload(find_log_path(name)) for name in BENCHMARK_LOGS]
    fit_splits = [log.split("fit") for log in logs]
    validation = [[log.split("validation").scale_load(load) for load in VALIDATION_LOADS] for log in logs]
    easy_results = [[queuegym.simulate(workload, "easy").metrics for workload in workloads] for workloads in validation]
    initial_weights = es.make_initial_weights(rng := np.random.default_rng(0))
    es.train_predictor(initial_weights, fit_splits, rng)
    print("Ratios to EASY: bounded slowdown per log, its geometric mean, and the maximum ratio of max_wait")
    for name in sys.argv[2:] or VARIANTS:
        evolution = es.Evolution(
            initial_weights.copy(), fit_splits, es.EsSettings(), 0, (1.0,) if name == "one-load" else es.LOADS
        )
        VARIANTS[name](evolution.weights, evolution.perturbation_scales.view(WEIGHTS_DTYPE))
        step_count = 0
        while step_count < budget and evolution.perturbation_scales.any():
            step_count += evolution.step(step_count / budget)
        ratios, max_wait_ratios = [], []
        for workloads, baselines in zip(validation, easy_results, strict=True):
            results = [queuegym.simulate(workload, GatedPolicy(evolution.weights)).metrics for workload in workloads]
            ratios.append(
                sum(metrics["bounded_slowdown"] for metrics in results)
                / sum(metrics["bounded_slowdown"] for metrics in baselines)
            )
            max_wait_ratios += [
                metrics["max_wait"] / baseline["max_wait"] for metrics, baseline in zip(results, baselines, strict=True)
            ]
        print(
            f"{name:14}",
            *(f"{ratio:.2f}" for ratio in ratios),
            f"{geometric_mean(ratios):.3f} {max(max_wait_ratios):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
