"""The `train`, `benchmark` and `forecast` commands."""

import json
import signal
import subprocess
import sys
import time

import numpy as np

import queuegym
from queuegym.agents.agent_file import RESUME_FILE
from queuegym.agents.saved import SavedAgent
from queuegym.baselines.dap.synthetic_patterns import generate_pattern_workload

from helpers import assert_input_error, run_command


def test_sigint_keeps_the_best_checkpoint_and_compare_selects_the_test_split(tmp_path):
    directory, log = tmp_path / "agent", [str(tmp_path / "log.csv"), "--cpus", "128"]
    queuegym.generate_workload(1500).jobs[["submit", "run", "request", "cpus"]].to_csv(log[0], index=False)
    arguments = ["train", *log, "--out", "agent", "--minutes", "5", "--set", "window=8"]
    with subprocess.Popen(
        [sys.executable, "-m", "queuegym.scripts.main", *arguments],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore SIGINT
    ) as process:
        while not (directory / RESUME_FILE).exists() and process.poll() is None:
            time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in stderr) == (130, False)
    assert "Saved agent" in stdout
    agent = SavedAgent.load(directory)
    assert (agent.training["command"], agent.env_options["window"]) == (" ".join(["queuegym", *arguments]), 8)

    table = run_command("compare", *log, "--agents", f"easy,{directory}").stdout
    assert "Using the test split" in table
    assert "work_conserving=yes:starvation_limit=" in table
    completed_process = run_command("compare", *log, "--agents", f"easy,{directory}", "--split", "validation", "--json")
    assert list(json.loads(completed_process.stdout)) == ["easy", str(directory)]
    assert "Not a fair test" in completed_process.stderr


def test_benchmark_evaluates_a_user_rule_on_the_tasks_that_support_it(tmp_path):
    (tmp_path / "rules.py").write_text("def largest(job):\n    return -job.cpus\n")
    completed_process = run_command(
        "benchmark", "--agents", "rules.py:largest,edf", "--tasks", "cluster,grid,preemptive", "--json", cwd=tmp_path
    )
    tasks = json.loads(completed_process.stdout)["tasks"]
    has_rule = {name: "rules.py:largest" in rows for name, rows in tasks.items()}
    assert has_rule == {"cluster": True, "grid": True, "preemptive": False}
    sort_keys = [(row["starves"], row["bounded_slowdown"]) for row in tasks["cluster"].values()]
    assert sort_keys == sorted(sort_keys)
    assert [row["vs_best_heuristic"] > 1 for row in tasks["preemptive"].values()] == [False, True, True]
    assert "vs easy (95%)" in run_command("benchmark", "--tasks", "cluster").stdout
    assert_input_error(run_command("benchmark", "--agents", "eazy"), "Did you mean 'easy'")
    assert_input_error(run_command("benchmark", "--logs", tmp_path), "no KTH-SP2")


def test_forecast_writes_scores_and_figures(tmp_path):
    jobs = generate_pattern_workload(60, 1800)[0].jobs
    fields = np.full((len(jobs), 18), -1)
    fields[:, [0, 1, 3, 7, 8, 11, 12]] = jobs[["job_id", "submit", "run", "cpus", "request", "user", "group"]]
    np.savetxt(tmp_path / "log.swf", fields, "%d")
    np.savetxt(tmp_path / "short.swf", fields[:30], "%d")
    completed_process = run_command("forecast", tmp_path / "log.swf", "--cpus", 128, "--out", tmp_path / "out")
    assert "same as last time" in completed_process.stdout, completed_process.stderr
    assert {path.stem for path in (tmp_path / "out").glob("*.png")} == {"patterns", "forecasts", "deviations"}
    summary = json.loads((tmp_path / "out" / "forecast.json").read_text())
    assert summary["scores"]["always yes"]["recall"] == 1
    assert set(summary["mean_absolute_deviation"]) == {"ARIMA", "GMDH", "SSA", "DAP", "always zero"}
    assert_input_error(run_command("forecast", tmp_path / "short.swf", "--cpus", 128), "too short")
