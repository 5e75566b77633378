"""The benchmark's fixed tasks, and the leaderboard of any agents on them. Changing a task changes `VERSION`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import pandas as pd

from queuegym.errors import InputError, make_unknown_name_error
from queuegym.evaluation.comparison import compare_agents
from queuegym.evaluation.problem_spec import Problem
from queuegym.evaluation.problems import get_problem_spec
from queuegym.evaluation.registry import load_agent, make_policy
from queuegym.mapping.generator import generate_etc
from queuegym.preemptive.streams import generate_tasks
from queuegym.workloads.archive import ARCHIVE_LOGS
from queuegym.workloads.generator import generate_workload
from queuegym.workloads.grid_generator import generate_grid
from queuegym.workloads.loading import load_workload

VERSION = 2
SEED = 2027  # not used by any built-in training


@dataclass(frozen=True)
class BenchmarkTask:
    name: str
    problem_name: str
    best_heuristic: str  # selected in hindsight among those within the guard; batch tasks tried 5 orders x 10 limits
    baseline_loss: float  # a checksum: it verifies that the problem instance is the one of this version
    extra_agents: tuple[str, ...] = ()
    generate: Callable[[], Problem] | None = None  # None for the test split of the archive log `name`

    def load_problem(self, log_directory: Path | None) -> Problem:
        if self.generate:
            return self.generate()
        if log_directory is None:
            return load_workload(self.name).split("test")
        stem = ARCHIVE_LOGS[self.name].stem
        for path in log_directory.rglob(f"{stem}.swf*"):
            return load_workload(path).split("test")
        raise InputError(f"{log_directory} contains no {stem}.swf.gz. Copy it there, or remove --logs.")


def _make_log_task(name: str, best_heuristic: str, baseline_loss: float) -> BenchmarkTask:
    return BenchmarkTask(name, "cluster", best_heuristic, baseline_loss, ("pretrained", f"pretrained:{name}"))


TASKS = (
    _make_log_task("kth-sp2", "easy-saf:limit=36h", 61.958),
    _make_log_task("sdsc-sp2", "easy-wfp3", 139.02),
    _make_log_task("hpc2n", "easy-saf", 190.62),
    _make_log_task("ctc-sp2", "easy-f1:limit=72h", 77.161),
    _make_log_task("sdsc-blue", "easy-unicep", 65.767),
    BenchmarkTask(
        "cluster", "cluster", "easy-f1:limit=96h", 145.74, ("pretrained",), partial(generate_workload, seed=SEED)
    ),
    BenchmarkTask("grid", "grid", "easy-saf:limit=48h", 167.96, ("timeline",), partial(generate_grid, seed=SEED)),
    BenchmarkTask("mapping", "mapping", "local-search", 3_799_444, ("sufferage",), partial(generate_etc, seed=SEED)),
    BenchmarkTask("preemptive", "preemptive", "fullest-plan", -0.5951, (), partial(generate_tasks, 20_000, seed=SEED)),
)


def get_tasks(names: Sequence[str]) -> list[BenchmarkTask]:
    groups = {task.name: [task] for task in TASKS} | {
        "logs": [task for task in TASKS if not task.generate],
        "generated": [task for task in TASKS if task.generate],
        "all": list(TASKS),
    }
    for name in {name.lower() for name in names} - groups.keys():
        raise make_unknown_name_error("task", name, groups)
    return list(dict.fromkeys(task for name in names for task in groups[name.lower()]))


def group_agents_by_problem(agents: Sequence[str], tasks: Sequence[BenchmarkTask]) -> dict[str, dict[str, Any]]:
    """Return, for each problem in `tasks`, its loaded agents by name. Raise if an agent applies to none of them."""
    groups: dict[str, dict[str, Any]] = {task.problem_name: {} for task in tasks}
    for name in agents:
        agent, errors = load_agent(name), []
        for problem_name, group in groups.items():
            try:
                make_policy(agent, get_problem_spec(problem_name), label=name)
                group[name] = agent
            except InputError as error:
                errors.append(error)
        if len(errors) == len(groups):
            raise errors[0]
    return groups


def compute_leaderboard(
    task: BenchmarkTask, agents: Mapping[str, Any], log_directory: Path | None
) -> tuple[pd.DataFrame, list[str]]:
    """Evaluate `agents` and the task's reference agents. Return the table, sorted by rank, and its notes."""
    problem_spec = get_problem_spec(task.problem_name)
    baseline = problem_spec.baseline
    agents = {name: name for name in (baseline, task.best_heuristic, *task.extra_agents)} | dict(agents)
    comparison = compare_agents(problem_spec, task.load_problem(log_directory), agents, split="all")
    losses = {name: problem_spec.compute_loss(comparison.results[name].metrics, {}) for name in agents}
    if not math.isclose(losses[baseline], task.baseline_loss, rel_tol=1e-3):
        raise InputError(
            f"This is not version {VERSION}'s {task.name}: {baseline} scores {losses[baseline]:.5g} on it, not "
            f"{task.baseline_loss:.5g}. A log must be the archive's cleaned one, and no agent may change the problem."
        )
    table = pd.DataFrame.from_dict({name: comparison.metrics[name] for name in agents}, orient="index")
    table["loss"] = pd.Series(losses)
    best_loss = losses[task.best_heuristic]  # negative for a maximised objective; a lower ratio is better in both cases
    table["vs_best_heuristic"] = (
        table["loss"] / best_loss if best_loss > 0 else best_loss / table["loss"].clip(upper=best_loss / 1000)
    )
    for flag in ("starves", "partly_clairvoyant"):
        table[flag] = table[flag].eq(True) if flag in table else False
    table = table.drop(columns="score", errors="ignore").rename_axis("agent")
    return table.sort_values(["partly_clairvoyant", "starves", "loss"], kind="stable"), comparison.notes


def summarize_leaderboards(leaderboards: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Aggregate `vs_best_heuristic` over the archive logs, for each agent that was evaluated on all of them."""
    tables = {task.name: leaderboards[task.name] for task in TASKS if not task.generate and task.name in leaderboards}
    if len(tables) < 2:
        return pd.DataFrame()
    rows_by_agent = {"pretrained:LOG": [table.loc[f"pretrained:{log}"] for log, table in tables.items()]}
    for name in next(iter(tables.values())).index:
        if all(name in table.index for table in tables.values()):
            rows_by_agent[name] = [table.loc[name] for table in tables.values()]
    summary = {name: _summarize_rows(rows) for name, rows in rows_by_agent.items()}
    table = pd.DataFrame.from_dict(summary, orient="index").rename_axis("agent")
    return table.sort_values(["guards_broken", "geometric_mean"])


def _summarize_rows(rows: Sequence[Any]) -> dict[str, float]:
    ratios = [row["vs_best_heuristic"] for row in rows]
    violation_count = int(sum(row["starves"] for row in rows))
    return {"geometric_mean": geometric_mean(ratios), "worst": max(ratios), "guards_broken": violation_count}
