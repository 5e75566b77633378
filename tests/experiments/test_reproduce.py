"""Tests of the DAP and TimeLine experiments on small inputs, and of `queuegym reproduce`."""

import json

import pytest
from cli_runner import invoke_command

from queuegym.experiments import dap_tables, timeline
from queuegym.experiments.base import ExperimentConfig, Verdict
from queuegym.experiments.registry import EXPERIMENTS

from helpers import assert_input_error


def run_experiment(name):
    """Run the experiment `name` in quick mode, and return its tables and verdicts."""
    result = EXPERIMENTS[name].run(ExperimentConfig(quick=True))
    assert all(claim.reason and "nan" not in claim.reason.split() for claim in result.claims)
    assert all(len(table) for table in result.tables.values())
    assert any("is a substitute" in note for note in result.notes)
    return result.tables, [claim.verdict for claim in result.claims]


def make_verdicts(*conditions):
    return [Verdict.HOLDS if condition else Verdict.DOES_NOT_HOLD for condition in conditions]


@pytest.mark.parametrize(("name", "published_ratio"), [("dap-tables-3-5", 0.521), ("dap-tables-4-6", 0.415)])
def test_scheduler_verdicts_match_the_tables(name, published_ratio):
    tables, verdicts = run_experiment(name)
    slowdowns, scores = tables["Metrics"]["slowdown, ours"], tables["Ranking"]["ours"]
    assert verdicts[:2] == [Verdict.CANNOT_BE_TESTED, Verdict.HOLDS]
    assert verdicts[2:] == make_verdicts(
        slowdowns["dap"] <= 1.25 * published_ratio * slowdowns["conservative"],
        scores["dap"] > scores.drop(["bsg", "esg", "best-gap", "tabu", "dap"]).max(),
    )


def test_hurst_verdicts_match_the_table():
    tables, verdicts = run_experiment("dap-hurst")
    assert verdicts == make_verdicts(*(tables["Hurst exponents"] > 0.5).all())


def test_architecture_verdicts_match_the_tables():
    tables, verdicts = run_experiment("dap-table-1")
    expected = []
    for cluster, published in dap_tables.TABLE_1.items():
        f1 = tables[f"Table 1, {cluster}"]["F1, ours"]
        expected += make_verdicts(f1["b"] >= published["F1"]["b"] - 2, f1["b"] > max(f1["a"], f1["c"]) + 10)
    assert verdicts == expected


def test_deviation_verdicts_match_the_table():
    tables, verdicts = run_experiment("dap-figure-3")
    (deviations,) = tables.values()
    thresholds = deviations.loc[["ARIMA", "GMDH", "SSA"]].min().clip(upper=0.99 * deviations.loc["always zero"])
    assert verdicts == make_verdicts(*deviations.loc["DAP"] < thresholds)


def test_timeline_verdicts_match_the_tables():
    tables, verdicts = run_experiment("timeline-waiting")
    waits, makespans = tables["Mean wait, hours"], tables["Days to finish"].drop(columns="paper, 12,000")
    assert verdicts == make_verdicts(
        (waits.loc["timeline"] < waits.loc[timeline.BASELINE_AGENTS].min()).all(),
        (waits.loc["timeline"] < waits.loc[timeline.CONFINED_AGENTS].min()).all(),
        (makespans.loc["timeline"] <= 1.02 * makespans.loc[timeline.BASELINE_AGENTS].min()).all(),
    )


def test_reproduce_prints_json_and_saves_plots(tmp_path):
    output = invoke_command("reproduce", "timeline-500", "--quick", "--json", "--out", tmp_path).stdout
    result = json.loads(output)["timeline-500"]
    assert result["tables"]["500 jobs"]["fcfs"]["days, paper"] == 17
    days = {agent: row["days, ours"] for agent, row in result["tables"]["500 jobs"].items()}
    verdicts = [claim["verdict"] for claim in result["claims"]]
    assert verdicts == make_verdicts(days["fcfs"] < min(days["edf"], days["timeline"]))
    assert (tmp_path / "timeline-500-500-jobs.png").exists()


def test_missing_log_and_unknown_experiment_are_input_errors(tmp_path):
    assert_input_error(invoke_command("reproduce", "dap-hurst", "--logs", tmp_path), "no file that matches wagap")
    assert_input_error(invoke_command("reproduce", "dap-hurts"), "Did you mean 'dap-hurst'")
