"""The experiments of the TimeLine paper. It specifies neither its grid nor its jobs, so they use the built-in grid."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from queuegym.evaluation.comparison import replay_all
from queuegym.evaluation.problems import get_problem_spec
from queuegym.experiments.base import Claim, Experiment, ExperimentConfig, ExperimentResult, Verdict
from queuegym.protocols import Result
from queuegym.units import DAY, HOUR
from queuegym.workloads.grid_generator import generate_grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BASELINE_AGENTS = ["fcfs", "edf", "conservative", "pbs-pro", "best-gap"]
CONFINED_AGENTS = [f"{name}:confined=yes" for name in BASELINE_AGENTS]
AGENTS = ["timeline", "job-profile", *BASELINE_AGENTS, *CONFINED_AGENTS]
LARGE_JOB_COUNTS, QUICK_JOB_COUNTS = range(10_000, 15_001, 1000), (600, 800)
SEED_COUNT, SMALL_SEED_COUNT = 3, 20
PUBLISHED_DAYS = {500: {"fcfs": 17, "edf": 22, "timeline": 32}, 12_000: {"fcfs": 67, "edf": 75, "timeline": 67}}
_SUBSTITUTE_NOTE = "The paper specifies no grid or jobs. The built-in grid is a substitute, with {} seeds per size."


def _simulate_agents(job_count: int, seed: int) -> dict[str, Result]:
    return replay_all(get_problem_spec("grid"), generate_grid(job_count, seed=seed), {name: name for name in AGENTS})


def _compute_mean_metric(runs: list[dict[str, Result]], metric: str) -> pd.Series[float]:
    return pd.Series({name: np.mean([run[name].metrics[metric] for run in runs]) for name in AGENTS})


def _plot_jobs_by_day(results: Mapping[str, Result]) -> Figure:
    from matplotlib.figure import Figure

    plotted_agents = ["timeline", *BASELINE_AGENTS]
    figure = Figure((11, 7), layout="constrained")
    for axes, name in zip(figure.subplots(3, 2, sharex=True, sharey=True).flat, plotted_agents, strict=True):
        submit, start, end = (np.sort(results[name].jobs[column]) for column in ("submit", "start", "end"))
        times = np.arange(submit[0], end[-1] + HOUR, HOUR)
        for label, entry_times, exit_times in (("waiting", submit, start), ("running", start, end)):
            job_counts = entry_times.searchsorted(times, "right") - exit_times.searchsorted(times, "right")
            axes.plot((times - times[0]) / DAY, job_counts, label=label, linewidth=1)
        axes.set_title(name)
    figure.axes[0].legend()
    figure.supxlabel("Day")
    figure.supylabel("Jobs")
    return figure


def _run_large_experiment(config: ExperimentConfig) -> ExperimentResult:
    job_counts, seed_count = (QUICK_JOB_COUNTS, 1) if config.quick else (LARGE_JOB_COUNTS, SEED_COUNT)
    experiment_result, waits, days = ExperimentResult(notes=[_SUBSTITUTE_NOTE.format(seed_count)]), {}, {}
    for completed_count, job_count in enumerate(job_counts):
        config.on_progress(completed_count, len(job_counts))
        runs = [_simulate_agents(job_count, seed) for seed in range(seed_count)]
        waits[f"{job_count:,} jobs"], days[f"{job_count:,} jobs"] = (
            _compute_mean_metric(runs, "mean_wait") / HOUR,
            _compute_mean_metric(runs, "makespan") / DAY,
        )
        experiment_result.figures[f"{job_count}-jobs"] = partial(_plot_jobs_by_day, runs[0])
    wait, makespan = (pd.DataFrame(table).rename_axis("agent") for table in (waits, days))
    experiment_result.tables["Mean wait, hours"] = wait
    experiment_result.tables["Days to finish"] = makespan.assign(**{"paper, 12,000": pd.Series(PUBLISHED_DAYS[12_000])})
    mean_waits = wait.mean(axis=1)
    for baselines, condition in (
        (BASELINE_AGENTS, "free to use every site"),
        (CONFINED_AGENTS, "confined to the home site"),
    ):
        is_improved = (wait.loc[baselines] > wait.loc["timeline"]).to_numpy()
        baseline_waits = ", ".join(f"{name.partition(':')[0]} {mean_waits[name]:.1f} h" for name in baselines)
        experiment_result.claims.append(
            Claim(
                f"Jobs wait less under TimeLine than under FCFS, EDF, conservative, PBS-Pro and BestGap ({condition}).",
                Verdict.from_bool(is_improved.all()),
                f"True in {is_improved.sum()} of {is_improved.size} cases. "
                f"TimeLine {mean_waits['timeline']:.1f} h; {baseline_waits}.",
            )
        )
    ratio = (makespan.loc["timeline"] / makespan.loc[BASELINE_AGENTS].min()).max()
    reason = f"Its makespan is at most {ratio:.2f} times the shortest makespan of the baselines."
    experiment_result.claims.append(
        Claim("TimeLine takes no longer to finish.", Verdict.from_bool(ratio <= 1.02), reason)
    )
    return experiment_result


def _run_small_experiment(config: ExperimentConfig) -> ExperimentResult:
    seed_count = 2 if config.quick else SMALL_SEED_COUNT
    runs = [_simulate_agents(500, seed) for seed in range(seed_count)]
    days, published = _compute_mean_metric(runs, "makespan") / DAY, pd.Series(PUBLISHED_DAYS[500])
    table = {
        "days, paper": published,
        "days, ours": days,
        "mean wait, hours": _compute_mean_metric(runs, "mean_wait") / HOUR,
    }
    reason = f"FCFS takes {days['fcfs']:.2f} days, EDF {days['edf']:.2f} and TimeLine {days['timeline']:.2f}."
    holds = days["fcfs"] < days[["edf", "timeline"]].min()
    return ExperimentResult(
        [Claim("With 500 jobs, FCFS finishes before EDF and TimeLine.", Verdict.from_bool(holds), reason)],
        {"500 jobs": pd.DataFrame(table).loc[AGENTS].rename_axis("agent")},
        {"500-jobs": partial(_plot_jobs_by_day, runs[0])},
        [_SUBSTITUTE_NOTE.format(seed_count)],
    )


EXPERIMENTS = [
    Experiment(
        "timeline-waiting", "TimeLine against five schedulers, with 10,000 to 15,000 jobs", _run_large_experiment
    ),
    Experiment("timeline-500", "FCFS finishes first with 500 jobs", _run_small_experiment),
]
