import gzip
import json
from pathlib import Path

import pandas as pd
import pytest
from cli_runner import invoke_command

import queuegym

from helpers import assert_input_error, run_python

ROOT = Path(__file__).parents[2]
LOG = """; MaxProcs: 4
1 0 -1 50 3 -1 -1 3 100 -1 1 1 -1 -1 -1 -1 -1 -1
2 0 -1 10 4 -1 -1 4 10 -1 1 2 -1 -1 -1 -1 -1 -1
3 5 -1 30 1 -1 -1 1 20 -1 1 1 -1 -1 -1 -1 -1 -1
4 9 -1 0 1 -1 -1 1 20 -1 5 1 -1 -1 -1 -1 -1 -1
"""


@pytest.fixture
def log_path(tmp_path):
    path = tmp_path / "[red]log.swf"
    path.write_text(LOG)
    return path


def test_compare_prints_json_and_writes_files(log_path, tmp_path):
    output_directory = tmp_path / "out"
    metrics = json.loads(
        invoke_command("compare", log_path, "--agents", "fcfs, EASY", "--json", "--out", output_directory).stdout
    )
    assert list(metrics) == ["fcfs", "EASY"]
    assert metrics["fcfs"].items() >= queuegym.simulate(log_path, "fcfs").metrics.items()
    saved = json.loads((output_directory / "results.json").read_text())
    assert (saved["format_version"], saved["metrics"]) == (2, metrics)
    assert pd.read_csv(output_directory / saved["schedules"]["EASY"])["start"].tolist() == [0, 50, 5]
    assert pd.read_csv(output_directory / "metrics.csv")["mean_wait"].tolist() == pytest.approx([35, 50 / 3])
    assert_input_error(invoke_command("compare", log_path, "--out", output_directory), "is not empty")


def test_compare_runs_as_a_script_and_prints_markup_literally(log_path):
    table = run_python(ROOT / "scripts" / "compare.py", log_path).stdout
    assert "[red]log: 3 jobs" in table
    assert "conservative" in table
    assert "1 of the log's 4 rows were dropped" in table


def test_train_runs_as_a_script():
    assert "--minutes" in run_python(ROOT / "scripts" / "train.py", "--help").stdout


def test_clairvoyance_is_labelled_in_every_output(log_path, tmp_path):
    log_path.write_text(LOG.replace(" 100 ", " -1 "))
    result = invoke_command("compare", log_path, "--agents", "easy", "--requests", "rounded", "--out", tmp_path / "o")
    assert "Partly clairvoyant" in result.stdout
    assert json.loads((tmp_path / "o" / "results.json").read_text())["metrics"]["easy"]["partly_clairvoyant"]
    assert pd.read_csv(tmp_path / "o" / "schedules" / "easy.csv")["partly_clairvoyant"].all()


def test_inspect_reports_counts_and_dropped_rows(log_path):
    statistics = json.loads(invoke_command("inspect", log_path, "--json").stdout)
    assert (statistics["rows"], statistics["jobs"], statistics["cpus"], statistics["span"], statistics["users"]) == (
        4,
        3,
        4,
        5,
        2,
    )
    assert (statistics["dropped"], statistics["changed"]) == ({"no positive run time": 1}, {"ended at its request": 1})
    assert "dropped: no positive run time" in invoke_command("inspect", log_path).stdout


@pytest.mark.parametrize(
    ("contents", "expected_message"),
    [
        (None, "does not exist"),
        (b"", "contains no jobs"),
        (gzip.compress(LOG.encode(), mtime=0)[:-20], "truncated or corrupt"),
        (LOG.encode()[:-20], "line 5"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "binary"),
    ],
)
def test_invalid_log_prints_one_error(tmp_path, contents, expected_message):
    path = tmp_path / "log.swf"
    if contents is not None:
        path.write_bytes(contents)
    assert_input_error(invoke_command("compare", path), str(path), expected_message)


@pytest.mark.parametrize(
    ("arguments", "expected_fragments"),
    [
        (["compare", "--agents", "eazy"], ["Did you mean 'easy'"]),
        (["compare", "--agents", "runs/none"], ["not a saved agent"]),
        (["compare", "--cpus", "0"], ["cpus", "at least 1"]),
        (["compare", "--split", "tset"], ["'test'"]),
        (["train", "--out", "x", "--algo", "dqn"], ["ppo"]),
        (["train", "--out", "x", "--minutes", "0"], ["--minutes"]),
        (["train", "--out", "x", "--set", "window=0"], ["window"]),
    ],
)
def test_invalid_option_prints_one_error_and_writes_nothing(monkeypatch, tmp_path, arguments, expected_fragments):
    monkeypatch.chdir(tmp_path)
    assert_input_error(invoke_command(*arguments), *expected_fragments)
    assert not any(tmp_path.iterdir())


def get_imported_modules(*arguments):
    process = run_python("-X", "importtime", "-m", "queuegym.scripts.main", *arguments)
    assert process.returncode == 0, process.stderr
    return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


def test_compare_with_heuristics_imports_no_training_or_plotting_library(log_path):
    modules = get_imported_modules("compare", log_path)
    assert {"numba", "queuegym.report.table"} <= modules
    assert not modules & {"torch", "plotly", "matplotlib", "PIL", "pygame", "jinja2"}


def test_help_imports_neither_numba_nor_pandas():
    modules = get_imported_modules("--help")
    assert "typer" in modules
    assert not modules & {"numba", "pandas"}


@pytest.mark.parametrize("command", ["compare", "train", "inspect", "convert", "forecast"])
def test_help_lists_only_the_applicable_load_options(command):
    help_text = invoke_command(command, "--help").stdout
    assert all(f"  --{name} " in help_text for name in ("cpus", "columns", "since", "until", "timezone", "cluster"))
    assert ("  --sites " in help_text) == (command in ("compare", "train"))
    assert ("  --requests " in help_text) == (command != "convert")
