"""Evaluate the mapping agents: `python benchmarks/mapping_quality.py search|adaptive|AGENT_DIRECTORY`."""

import sys
import time

import numpy as np
import pandas as pd

import queuegym
from queuegym.baselines.mapping.strategies import STRATEGIES
from queuegym.envs.mapping.env import MappingEnv
from queuegym.mapping.bound import lower_bound
from queuegym.mapping.generator import ETC_CLASSES, generate_by_rates, generate_etc, with_arrivals
from queuegym.mapping.instance import Instance

from common import DATA_DIRECTORY


def evaluate_local_search() -> pd.DataFrame:
    """Return the percentage by which `local-search` exceeds the best known makespan of each instance."""
    rows = {}
    queuegym.simulate(generate_etc(tasks=64), "local-search")  # excludes compilation from the timing
    for name, reference in pd.read_csv(DATA_DIRECTORY / "etc" / "reference.csv", index_col=0).iterrows():
        instance, start_time = queuegym.load_etc(next((DATA_DIRECTORY / "etc").glob(f"{name}*"))), time.process_time()
        machines = queuegym.simulate(instance, "local-search").jobs["machine"].to_numpy()
        seconds = time.process_time() - start_time
        # Recomputed without the simulator, to verify makespans below the best known.
        makespan = np.bincount(machines, instance.etc[np.arange(len(instance)), machines]).max()
        rows[name] = {
            "makespan": makespan,
            "excess": 100 * (makespan / reference["best_known"] - 1),
            "seconds": seconds,
        }
    table = pd.DataFrame(rows).T
    table.loc["mean of the u_ instances"] = table[table.index.str.startswith("u_")].mean()
    return table


def add_arrivals(instance: Instance, load: float, seed: int) -> Instance:
    """Return `instance` with Poisson arrivals at `load` times the upper bound on throughput."""
    return with_arrivals(instance, mean_gap=lower_bound(instance) / len(instance) / load, seed=seed)


def concatenate_phases(*phases: Instance) -> Instance:
    """Scale each phase to a makespan lower bound of 1, and start phase `i` at time `i`."""
    bounds = [lower_bound(phase) for phase in phases]
    etc = [phase.etc / bound for phase, bound in zip(phases, bounds, strict=True)]
    arrivals = [index + phase.arrivals / bounds[index] for index, phase in enumerate(phases)]
    return Instance(np.vstack(etc), np.concatenate(arrivals))


def generate_scenarios(seed: int) -> dict[str, Instance]:
    def generate_braun_instance(etc_class: str, task_count: int = 400) -> Instance:
        return generate_etc(etc_class, task_count, 16, seed)

    rate_instance = generate_by_rates(400, 16, seed=seed)
    stationary = {
        f"stationary, {name}, load {load}": add_arrivals(instance, load, seed)
        for name, instance in {
            "consistent": generate_braun_instance("c_hihi"),
            "inconsistent": generate_braun_instance("i_hihi"),
            "sizes": rate_instance,
        }.items()
        for load in (0.3, 0.7, 1.0, 1.5)
    }
    batches = [
        generate_braun_instance("c_hihi", 200),
        generate_by_rates(40, 16, seed=seed),
        generate_braun_instance("i_hihi", 200),
    ]
    streams = [
        add_arrivals(generate_braun_instance("c_hihi"), 0.5, seed),
        add_arrivals(generate_braun_instance("i_hihi"), 0.9, seed),
        add_arrivals(rate_instance, 0.7, seed),
    ]
    return stationary | {"phases, bags": concatenate_phases(*batches), "phases, streams": concatenate_phases(*streams)}


def evaluate_adaptive(seeds: range = range(2000, 2020)) -> pd.DataFrame:
    """Return the percentage by which the mean loss of `adaptive` over `seeds` exceeds the best fixed strategy's."""
    records = []
    for seed in seeds:
        for scenario, instance in generate_scenarios(seed).items():
            strategy_metrics = {name: queuegym.simulate(instance, name).metrics for name in STRATEGIES}
            for objective in ("makespan", "flow_time"):
                loss = queuegym.simulate(instance, "adaptive", objective=objective).metrics[objective]
                records += [
                    (scenario, objective, name, loss, metrics[objective]) for name, metrics in strategy_metrics.items()
                ]
    table = pd.DataFrame(records, columns=["scenario", "objective", "strategy", "adaptive_loss", "strategy_loss"])
    means = table.groupby(["scenario", "objective", "strategy"], sort=False).mean()
    excess = (100 * (means["adaptive_loss"] / means["strategy_loss"] - 1)).unstack("strategy")
    return pd.DataFrame({"excess": excess.max(axis=1), "best fixed": excess.idxmax(axis=1)}).unstack("objective")


def simulate_thrift_control(instance: Instance) -> float:
    """Return the makespan of an untrained control that assigns the first task to the machine with maximum `thrift`."""
    env = MappingEnv(workload=instance)
    (observation, _), terminated = env.reset(seed=0), False
    while not terminated:
        observation, _, terminated, _, _ = env.step(env.layout.view(observation)["placements"]["thrift"][0].argmax())
    return env.result().metrics["makespan"]


def evaluate_trained_agent(directory: str) -> pd.DataFrame:
    """Return the mean ratio of makespan to lower bound, on ten held-out instances of each ETC class."""
    records = []
    for etc_class in ETC_CLASSES:
        for seed in range(1000, 1010):
            instance = generate_etc(etc_class, seed=seed)
            agents = {"trained": directory, "min-min": "min-min", "sufferage": "sufferage"}
            row = {name: queuegym.simulate(instance, agent).metrics["makespan"] for name, agent in agents.items()}
            row = pd.Series(row | {"thrift alone": simulate_thrift_control(instance)}) / lower_bound(instance)
            records.append({"class": etc_class, **row, "outperforms min-min": float(row["trained"] < row["min-min"])})
    table = pd.DataFrame(records).groupby("class").mean()
    table.loc["all"] = table.mean()
    return table


if __name__ == "__main__":
    argument, sections = sys.argv[1], {"search": evaluate_local_search, "adaptive": evaluate_adaptive}
    table = sections[argument]() if argument in sections else evaluate_trained_agent(argument)
    print(table.round(3).to_string())
