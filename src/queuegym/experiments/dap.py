"""The experiments of Gritsenko et al. (2015). Their two logs are not public, so other logs are substituted."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import pandas as pd

from queuegym.evaluation.comparison import replay_all
from queuegym.evaluation.problems import get_problem_spec
from queuegym.evaluation.ranking import rank
from queuegym.experiments import dap_tables as paper
from queuegym.experiments.base import Claim, Experiment, ExperimentConfig, ExperimentResult, Verdict
from queuegym.workloads.generator import generate_workload
from queuegym.workloads.loading import load_workload
from queuegym.workloads.workload import Workload

SUBSTITUTE_LOGS = {"Zewura": "wagap-2013*.swf*", "Lomonosov": "HPC2N*.swf*"}
QUICK_JOB_COUNT = 1500
RELATIVE_TOLERANCE = 0.25  # the maximum relative error at which a value agrees with the published one
SCHEDULE_BASED_AGENTS = [
    "bsg",
    "esg",
    "best-gap",
    "tabu",
]  # the paper's schedule-based baselines; the others are queue-based


def _load_substitute_log(config: ExperimentConfig, cluster: str, experiment_result: ExperimentResult) -> Workload:
    path = config.find_log(SUBSTITUTE_LOGS[cluster])
    log = _load_or_generate_workload(path, list(SUBSTITUTE_LOGS).index(cluster), config.quick)
    warning = "" if path else " It is generated: pass the directory of real logs as --logs."
    experiment_result.notes.append(
        f"{log.name} ({len(log):,} jobs) is a substitute for {cluster}, whose log is not public.{warning}"
    )
    return log


@cache
def _load_or_generate_workload(path: Path | None, seed: int, quick: bool) -> Workload:
    if path is None:
        return generate_workload(QUICK_JOB_COUNT, seed=seed) if quick else generate_workload(seed=seed)
    return load_workload(path)[: QUICK_JOB_COUNT if quick else None]


def _load_substitute_logs(
    config: ExperimentConfig, experiment_result: ExperimentResult
) -> Iterator[tuple[str, Workload]]:
    for completed_count, cluster in enumerate(SUBSTITUTE_LOGS):
        config.on_progress(completed_count, len(SUBSTITUTE_LOGS))
        yield cluster, _load_substitute_log(config, cluster, experiment_result)


def _join_with_published(published: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    sources = {"paper": published, "ours": measured}
    columns = {f"{name}, {source}": table[name] for name in published for source, table in sources.items()}
    return pd.DataFrame(columns).rename_axis(str(published.index.name or ""))


def _run_scheduler_experiment(
    cluster: str, published: pd.DataFrame, scores: pd.Series[float], config: ExperimentConfig
) -> ExperimentResult:
    experiment_result = ExperimentResult()
    log, agents = _load_substitute_log(config, cluster, experiment_result), {name: name for name in published.index}
    experiment_result.notes.append("The whole log is replayed. DAP trains online, on past jobs only.")
    results = replay_all(get_problem_spec("cluster"), log, agents, on_progress=config.on_progress)
    measured = pd.DataFrame({name: result.metrics for name, result in results.items()}).T[paper.CRITERIA]
    relabeled_scores = rank(published.drop("tabu").rename(paper.SHIFTED_LABELS).loc[scores.index])
    ranking = pd.DataFrame({"paper": scores, "from the paper's figures": relabeled_scores, "ours": rank(measured)})
    experiment_result.tables["Metrics"] = _join_with_published(published, measured)
    experiment_result.tables["Ranking"] = ranking.sort_values("ours", ascending=False).rename_axis("agent")

    slowdown, error = measured["slowdown"], (relabeled_scores - scores).abs().max()
    queue_based = slowdown.drop([*SCHEDULE_BASED_AGENTS, "dap"])
    published_ratio, ratio = (
        table["slowdown"]["dap"] / table["slowdown"]["conservative"] for table in (published, measured)
    )
    matching_count = ((slowdown / published["slowdown"] - 1).abs() <= RELATIVE_TOLERANCE).sum()
    queue_based_scores = ranking["ours"][queue_based.index]
    experiment_result.claims = [
        Claim(
            f"The table's metrics on {cluster}.",
            Verdict.CANNOT_BE_TESTED,
            f"The log is not public. On the substitute, {matching_count} of {len(measured)} slowdowns are "
            f"within {RELATIVE_TOLERANCE:.0%}.",
        ),
        Claim(
            "The ranking follows from the table of metrics.",
            Verdict.from_bool(error <= 0.001),
            f"To within {error:.4f}, but only if the columns ESG, DAP and Best Gap are read as DAP, BestGap and "
            "TabuSearch: one set of labels is shifted.",
        ),
        Claim(
            f"DAP has {published_ratio:.2f} times conservative backfilling's slowdown.",
            Verdict.from_bool(ratio <= published_ratio * (1 + RELATIVE_TOLERANCE)),
            f"It has {ratio:.2f} times: {slowdown['dap']:.1f} against {slowdown['conservative']:.1f}.",
        ),
        Claim(
            "DAP ranks above every queue-based scheduler.",
            Verdict.from_bool(ranking["ours"]["dap"] > queue_based_scores.max()),
            f"It scores {ranking['ours']['dap']:.2f}, and the best of them, "
            f"{queue_based_scores.idxmax()}, {queue_based_scores.max():.2f}. "
            f"{(queue_based < slowdown['dap']).sum()} of the {len(queue_based)} have a lower slowdown.",
        ),
    ]
    return experiment_result


def _run_architecture_experiment(config: ExperimentConfig) -> ExperimentResult:
    from queuegym.baselines.dap.forecast_evaluation import ForecastEvaluation

    experiment_result = ExperimentResult()
    for cluster, log in _load_substitute_logs(config, experiment_result):
        published = paper.TABLE_1[cluster]
        runs = {
            name: ForecastEvaluation.from_workload(log.split("test"), architecture=name) for name in published.index
        }
        f1 = pd.DataFrame({name: 100 * run.compute_scores()["f1"] for name, run in runs.items()}).T
        measured = pd.DataFrame(
            {"objective": {name: run.compute_objective() for name, run in runs.items()}, "F1": f1["dap"]}
        )
        trivial_f1 = f1.drop(columns="dap").add_prefix("F1, ")
        experiment_result.tables[f"Table 1, {cluster}"] = _join_with_published(published, measured).join(trivial_f1)
        deep_f1, shallow_f1 = measured["F1"]["b"], measured["F1"][["a", "c"]].max()
        experiment_result.claims += [
            Claim(
                f"{cluster}: five layers of ten neurons reach an F1 of {published['F1']['b']:.0f}%.",
                Verdict.from_bool(deep_f1 >= published["F1"]["b"] - 2),
                f"They reach {deep_f1:.1f}%. The better trivial classifier reaches {trivial_f1.loc['b'].max():.1f}%.",
            ),
            Claim(
                f"{cluster}: they are over ten points better than one hidden layer.",
                Verdict.from_bool(deep_f1 > shallow_f1 + 10),
                f"{deep_f1:.1f}% against {shallow_f1:.1f}%.",
            ),
        ]
    return experiment_result


def _run_hurst_experiment(config: ExperimentConfig) -> ExperimentResult:
    from queuegym.baselines.dap.forecast_evaluation import estimate_hurst_exponents

    experiment_result, columns = ExperimentResult(), {}
    for cluster, log in _load_substitute_logs(config, experiment_result):
        measured = pd.Series(estimate_hurst_exponents(log))
        columns[cluster] = {"paper (series not stated)": paper.HURST_EXPONENTS[cluster], **measured.to_dict()}
        experiment_result.claims.append(
            Claim(
                f"{cluster}'s workload has long-term memory: H = {paper.HURST_EXPONENTS[cluster]:.2f}.",
                Verdict.from_bool(measured.min() > 0.5),
                f"H lies between {measured.min():.2f} and {measured.max():.2f}, depending on the series.",
            )
        )
    experiment_result.tables["Hurst exponents"] = pd.DataFrame(columns).rename_axis("series")
    return experiment_result


def _run_deviation_experiment(config: ExperimentConfig) -> ExperimentResult:
    from queuegym.baselines.dap.figures import plot_deviations, plot_forecasts, plot_patterns
    from queuegym.baselines.dap.forecast_evaluation import ForecastEvaluation

    experiment_result, columns = ExperimentResult(), {}
    for cluster, log in _load_substitute_logs(config, experiment_result):
        evaluation, text = (
            ForecastEvaluation.from_workload(log.split("test")),
            f"{cluster}: DAP forecasts better than ARIMA, GMDH and SSA.",
        )
        if evaluation.series.empty:
            experiment_result.claims.append(Claim(text, Verdict.CANNOT_BE_TESTED, "The log spans too few hours."))
            continue
        measured = columns[cluster] = pd.Series(evaluation.compute_deviations())
        best_baseline_deviation = measured[["ARIMA", "GMDH", "SSA"]].min()
        reason = (
            f"Its mean absolute deviation is {measured['DAP']:.4g}, against {best_baseline_deviation:.4g} at best. "
        )
        reason += f"A constant forecast of zero gives {measured['always zero']:.4g}."
        # On a bursty series, a constant forecast of zero outperforms the three methods, so DAP must outperform it too.
        experiment_result.claims.append(
            Claim(
                text,
                Verdict.from_bool(measured["DAP"] < min(best_baseline_deviation, 0.99 * measured["always zero"])),
                reason,
            )
        )
        for number, plot_figure in enumerate((plot_patterns, plot_forecasts, plot_deviations), start=1):
            experiment_result.figures[f"{cluster.lower()}-figure-{number}"] = partial(plot_figure, evaluation)
    experiment_result.tables["Mean absolute deviation, processor-hours an hour"] = pd.DataFrame(columns).rename_axis(
        "method"
    )
    experiment_result.notes.append("The paper's Figure 3 prints no values.")
    return experiment_result


EXPERIMENTS = [
    Experiment("dap-hurst", "The workloads have long-term memory", _run_hurst_experiment),
    Experiment("dap-figure-3", "DAP forecasts better than ARIMA, GMDH and SSA", _run_deviation_experiment),
    Experiment("dap-table-1", "The four networks' accuracy", _run_architecture_experiment),
    Experiment(
        "dap-tables-3-5",
        "Fourteen schedulers on Zewura, and their ranking",
        partial(_run_scheduler_experiment, "Zewura", paper.TABLE_3, paper.TABLE_5),
    ),
    Experiment(
        "dap-tables-4-6",
        "Fourteen schedulers on Lomonosov, and their ranking",
        partial(_run_scheduler_experiment, "Lomonosov", paper.TABLE_4, paper.TABLE_6),
    ),
]
