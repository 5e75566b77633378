"""The experiments of Sahoo and Ekka, and of Manoranjitham. `docs/mapping-papers.md` lists the parameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from queuegym.evaluation.simulation import simulate
from queuegym.experiments.base import Claim, Experiment, ExperimentConfig, ExperimentResult, Verdict
from queuegym.mapping.generator import (
    ETC_CLASSES,
    QOS_REQUIREMENTS,
    generate_by_rates,
    generate_etc,
    with_arrivals,
    with_noise,
    with_qos,
)
from queuegym.mapping.instance import Instance
from queuegym.mapping.loading import load_etc

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRIAL_COUNT, TASK_COUNT, MEAN_SIZE, MEAN_GAP, NOISE = 100, 200, 100.0, 1.0, 0.2
POOL_SIZES = (2, 4, 8, 12, 16, 20, 24, 32, 48)
ARRIVAL_PATTERNS = ("poisson", "uniform", "normal")
IMMEDIATE_AGENTS, BATCH_AGENTS = ["earliest-first", "lightest-loaded"], ["min-min", "max-min"]
PERIODIC_AGENTS = ["max-min", "fcfs", "random"]
SATURATION_RATIO = 1.05  # relative to the minimum makespan over all pool sizes

TASK_COUNTS, WQACO_TRIAL_COUNT = (64, 128, 256, 512), 5
WQACO_VARIANTS = ["wqaco", "wqaco:divert=no"]


def _iterate_with_progress(config: ExperimentConfig, *axes: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    cases = list(product(*axes))
    for completed_count, case in enumerate(cases, start=1):
        yield case
        config.on_progress(completed_count, len(cases))


def _make_trial_instance(sizes: str, arrivals: str, machine_count: int, seed: int) -> Instance:
    """Return an instance with `machine_count` machines. For one `seed`, the pools are nested and the tasks equal."""
    rates = np.random.default_rng(seed).uniform(1, 10, max(POOL_SIZES))[:machine_count].tolist()
    tasks = generate_by_rates(TASK_COUNT, rates, sizes=sizes, mean_size=MEAN_SIZE, seed=seed)
    return with_noise(with_arrivals(tasks, arrivals, mean_gap=MEAN_GAP, seed=seed), NOISE, seed)


def run_heuristics_experiment(config: ExperimentConfig) -> ExperimentResult:
    # The paper's captions vary the sizes, but its text varies the arrivals. Figure 1 is the same in both cases.
    panels = {
        f"Figure {number}, {name} sizes": (name, "poisson") for number, name in enumerate(ARRIVAL_PATTERNS, start=1)
    }
    panels |= {
        f"Figure {number}, {ARRIVAL_PATTERNS[number - 1]} arrivals": ("poisson", ARRIVAL_PATTERNS[number - 1])
        for number in (2, 3)
    }
    periodic_panel = "Figure 4, periodic tasks"
    panels[periodic_panel] = ("periodic", "poisson")
    trial_count, records = 2 if config.quick else TRIAL_COUNT, []
    for panel, machine_count, seed in _iterate_with_progress(config, list(panels), POOL_SIZES, range(trial_count)):
        instance = _make_trial_instance(*panels[panel], machine_count, seed)
        for agent in PERIODIC_AGENTS if panel == periodic_panel else IMMEDIATE_AGENTS + BATCH_AGENTS:
            name = f"random:seed={seed}" if agent == "random" else agent
            records.append((panel, machine_count, agent, simulate(instance, name).metrics["makespan"]))
    frame = pd.DataFrame(records, columns=["panel", "machines", "agent", "makespan"])
    tables = {
        panel: frame[frame["panel"] == panel].pivot_table("makespan", "machines", "agent", sort=False)
        for panel in panels
    }
    points = pd.concat([table for panel, table in tables.items() if panel != periodic_panel])
    experiment_result = ExperimentResult(
        [_evaluate_efficiency_claim(points, agent) for agent in BATCH_AGENTS]
        + _evaluate_pool_claims(tables[periodic_panel])
    )
    experiment_result.tables = {f"{panel}: mean makespan": table for panel, table in tables.items()}
    experiment_result.figures["figures"] = partial(_plot_tables, tables, "Mean makespan")
    experiment_result.notes.append(
        f"The paper specifies no parameters. Used here: {TASK_COUNT} tasks of mean size {MEAN_SIZE:g}, a mean gap of "
        f"{MEAN_GAP:g}, rates from 1 to 10, run time noise of {NOISE:.0%}, and {trial_count} trials per point."
    )
    return experiment_result


def _evaluate_efficiency_claim(points: pd.DataFrame, agent: str) -> Claim:
    ratios = points[agent] / points[IMMEDIATE_AGENTS].min(axis=1)
    return Claim(
        f"{agent} is more efficient than the immediate-mode schedulers, for every pattern.",
        Verdict.from_bool(bool((ratios < 1).all())),
        f"Its makespan is below the better of theirs at {(ratios < 1).sum()} of {len(ratios)} points, and is "
        f"{ratios.min():.3f} to {ratios.max():.3f} times that.",
    )


def _evaluate_pool_claims(table: pd.DataFrame) -> list[Claim]:
    makespans = table["max-min"]
    saturation_size = makespans.index[makespans <= SATURATION_RATIO * makespans.min()][0]
    is_best = table.idxmin(axis=1) == "max-min"
    return [
        Claim(
            "For periodic tasks, max-min outperforms FCFS and random mapping.",
            Verdict.from_bool(bool(is_best.all())),
            f"It has the shortest makespan at {is_best.sum()} of {len(is_best)} pool sizes.",
        ),
        Claim(
            "A pool has a useful size, beyond which more machines do not reduce the makespan.",
            Verdict.from_bool(bool(saturation_size < max(POOL_SIZES))),
            f"With {saturation_size} machines max-min is within {SATURATION_RATIO - 1:.0%} "
            f"of its best up to {max(POOL_SIZES)}. "
            f"The arrivals alone keep {MEAN_SIZE / MEAN_GAP / 5.5:.0f} average machines busy.",
        ),
    ]


def _make_instance_factory(config: ExperimentConfig, etc_class: str) -> Callable[[int, int], Instance]:
    """Return a function of a task count and a seed that slices Braun's instance, or generates one without logs."""
    if path := config.find_log(f"u_{etc_class}.0*"):
        instance = load_etc(path)
        return lambda task_count, _: instance.slice_tasks(0, task_count)
    return lambda task_count, seed: generate_etc(etc_class, task_count, seed=seed)


def run_wqaco_experiment(config: ExperimentConfig) -> ExperimentResult:
    task_counts, trial_count = (TASK_COUNTS[:2], 1) if config.quick else (TASK_COUNTS, WQACO_TRIAL_COUNT)
    instance_factories = {etc_class: _make_instance_factory(config, etc_class) for etc_class in ETC_CLASSES}
    records = []
    for level, etc_class, task_count, seed in _iterate_with_progress(
        config, list(QOS_REQUIREMENTS), ETC_CLASSES, task_counts, range(trial_count)
    ):
        instance = with_qos(instance_factories[etc_class](task_count, seed), level, seed)
        case = {"level": level, "class": etc_class, "tasks": task_count}
        records += [
            case | {"agent": agent} | simulate(instance, agent).metrics for agent in WQACO_VARIANTS + BATCH_AGENTS
        ]
    frame, experiment_result = pd.DataFrame(records), ExperimentResult()
    curves = {}
    for level in QOS_REQUIREMENTS:
        level_rows = frame[frame["level"] == level]
        makespans, met_shares = (
            level_rows.pivot_table(metric, ["tasks", "class"], "agent", sort=False)
            for metric in ("makespan", "requirements_met")
        )
        final_makespans, met_shares = (
            table.query(f"tasks == {task_counts[-1]}").droplevel("tasks") for table in (makespans, met_shares)
        )
        ratios = makespans.div(makespans["min-min"], axis=0).drop(columns="min-min")
        inconsistent_ratios = ratios[ratios.index.get_level_values("class").str.startswith("i")].groupby("tasks").mean()
        curves[f"{level} requirements, inconsistent classes"] = inconsistent_ratios
        experiment_result.tables |= {
            f"Makespan, {level} requirements, {task_counts[-1]} tasks": final_makespans,
            f"Requirements met, {level}, {task_counts[-1]} tasks": met_shares,
            f"Makespan over min-min's, {level}, all classes": ratios.groupby("tasks").mean(),
            f"Makespan over min-min's, {level}, inconsistent classes": inconsistent_ratios,
        }
        claims = _evaluate_wqaco_claims(final_makespans, met_shares, inconsistent_ratios)
        experiment_result.claims += [replace(claim, text=f"{claim.text} ({level} requirements)") for claim in claims]
    experiment_result.figures["task-counts"] = partial(_plot_tables, curves, "Makespan over min-min's")
    origin = "Braun's" if config.logs else "Generated"
    experiment_result.notes.append(
        f"{origin} instances on 16 machines, with {trial_count} draws of "
        "generated requirements per point. Verdicts are on wqaco; "
        "wqaco:divert=no is a less literal interpretation of the paper."
    )
    return experiment_result


def _evaluate_wqaco_claims(makespans: pd.DataFrame, met_shares: pd.DataFrame, trend: pd.DataFrame) -> list[Claim]:
    claims = []
    for baseline in BATCH_AGENTS:
        win_count, no_divert_win_count = (
            int((makespans[variant] < makespans[baseline]).sum()) for variant in WQACO_VARIANTS
        )
        reason = (
            f"It is shorter in {win_count} of {len(makespans)} "
            f"({no_divert_win_count} with divert=no). It meets "
            f"{met_shares['wqaco'].mean():.0%} of the requirements, against {met_shares[baseline].mean():.0%}."
        )
        text = f"WQACO's makespan is shorter than {baseline}'s in most classes."
        claims.append(Claim(text, Verdict.from_bool(2 * win_count > len(makespans)), reason))
    first_ratio, last_ratio = trend["wqaco"].iloc[[0, -1]]
    reason = (
        f"Its makespan goes from {first_ratio:.2f} times min-min's at {trend.index[0]} tasks to {last_ratio:.2f} at "
        f"{trend.index[-1]}."
    )
    text = "On inconsistent classes WQACO improves with the task count."
    return [*claims, Claim(text, Verdict.from_bool(bool(last_ratio < first_ratio)), reason)]


def _plot_tables(tables: dict[str, pd.DataFrame], metric_label: str) -> Figure:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogFormatter

    column_count = min(3, len(tables))
    row_count = -(-len(tables) // column_count)
    figure = Figure((4.4 * column_count, 3.6 * row_count), layout="constrained")
    colors: dict[str, str] = {}
    for axes, (title, table) in zip(
        figure.subplots(row_count, column_count, squeeze=False).flat, tables.items(), strict=True
    ):
        for agent in table.columns:
            color = colors.setdefault(agent, f"C{len(colors)}")
            axes.plot(table.index, table[agent], marker="o", markersize=3, label=agent, color=color)
        axes.set(title=title, xlabel=str(table.index.name).capitalize(), ylabel=metric_label, yscale="log")
        axes.yaxis.set_major_formatter(LogFormatter())
        axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
        axes.legend()
    return figure


EXPERIMENTS = [
    Experiment("mapping", "Immediate against batch mapping, and the useful size of a pool", run_heuristics_experiment),
    Experiment("wqaco", "WQACO against Min-min and Max-min on Braun's twelve classes", run_wqaco_experiment),
]
