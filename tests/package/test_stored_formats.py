"""Files that release 0.1.0 stored open unchanged. tests/data/v1/README.md describes the fixtures."""

import contextlib
import json
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import typer

import queuegym
from queuegym import InputError
from queuegym.agents.fingerprints import overlaps_fingerprint
from queuegym.agents.saved import SavedAgent
from queuegym.agents.training import RESUME_FILE, Budget, TrainingRun
from queuegym.evaluation.problems import get_problem_spec
from queuegym.scripts.main import COMMANDS
from queuegym.sweep.store import Store

V1_DIRECTORY = Path(__file__).parents[1] / "data" / "v1"
AGENT_NAMES = ["ppo-cluster", "ppo-grid", "ppo-mapping", "ppo-preemptive", "es-cluster", "dap-cluster"]
PROSE_KEYS = {"title", "notes", "text", "reason"}


@pytest.fixture
def working_copy(tmp_path):
    with contextlib.chdir(shutil.copytree(V1_DIRECTORY, tmp_path / "v1")):
        yield


@pytest.fixture
def invoke_command(working_copy, monkeypatch):
    """Return a function that runs a `queuegym` command line in this process, in a copy of the fixtures."""

    def invoke(command_line):
        monkeypatch.setattr(sys, "argv", shlex.split(command_line))
        app = typer.Typer()
        for command in COMMANDS:
            app.command()(command)
        assert not app(sys.argv[1:], standalone_mode=False)

    return invoke


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_columns_preserved(actual, expected_path):
    columns = list(pd.read_csv(expected_path, nrows=0))
    assert actual[columns].to_csv(index=False).splitlines() == expected_path.read_text().splitlines()


def load_problem(agent_name):
    if agent_name == "dap-cluster":
        return queuegym.load_workload(V1_DIRECTORY / "recurring.swf.gz").split("test")
    if agent_name == "ppo-mapping":
        return queuegym.load_etc(V1_DIRECTORY / "times.csv")
    if agent_name == "ppo-grid":
        return queuegym.load_grid(V1_DIRECTORY / "complete.parquet", V1_DIRECTORY / "sites.toml")
    return queuegym.load_workload(V1_DIRECTORY / "complete.parquet")


@pytest.mark.parametrize("name", AGENT_NAMES)
def test_saved_agent_reproduces_released_schedule(name):
    jobs = queuegym.simulate(load_problem(name), V1_DIRECTORY / "agents" / name, env=name.partition("-")[2]).jobs
    assert_columns_preserved(jobs, V1_DIRECTORY / "agents" / f"{name}.expected.csv")


@pytest.mark.parametrize("name", AGENT_NAMES)
def test_saved_agent_is_migrated_without_loss(tmp_path, name):
    SavedAgent.load(V1_DIRECTORY / "agents" / name).save(tmp_path)
    expected, actual = (
        json.loads((directory / "agent.json").read_text())
        | safetensors.numpy.load_file(directory / "weights.safetensors")
        for directory in (V1_DIRECTORY / "agents" / name, tmp_path)
    )
    del expected["format_version"]
    np.testing.assert_equal({key: actual[key] for key in expected}, expected)


@pytest.mark.parametrize("name", ["es-cluster", "ppo-mapping"])
def test_fingerprint_detects_the_training_jobs(name):
    fingerprint = SavedAgent.load(V1_DIRECTORY / "agents" / name).training["fingerprint"]
    problem = load_problem(name) if "mapping" in name else queuegym.load_workload(V1_DIRECTORY / "jobs.csv", 16)
    assert overlaps_fingerprint(problem.split("validation"), fingerprint)
    assert not overlaps_fingerprint(problem.split("test"), fingerprint)


def test_fingerprint_matches_substituted_and_scaled_requests():
    fingerprint = SavedAgent.load(V1_DIRECTORY / "agents" / "es-cluster").training["fingerprint"]
    table = pd.read_csv(V1_DIRECTORY / "jobs.csv")
    table.loc[140:, "run"] = 3 * table["request"].fillna(1)  # overruns in the test split
    log = queuegym.load_workload(table, 16)
    assert log.summary.work_cut.request_factor > 1
    for _, jobs in log.jobs.groupby("request_guessed"):
        assert overlaps_fingerprint(replace(log, jobs=jobs), fingerprint)


@pytest.mark.parametrize("algo", ["ppo", "es"])
def test_interrupted_run_resumes_with_its_command_and_options(invoke_command, monkeypatch, algo):
    directory, checkpoints, write_checkpoint = Path("interrupted", algo), [], TrainingRun.save_checkpoint
    original_agent = SavedAgent.load(directory)
    expected_state = safetensors.numpy.load_file(directory / RESUME_FILE)

    def record_checkpoint(run, *arguments):
        checkpoints.append(run)
        write_checkpoint(run, *arguments)

    monkeypatch.setattr(TrainingRun, "save_checkpoint", record_checkpoint)
    invoke_command(original_agent.training["command"].replace("--overwrite", "--resume"))
    np.testing.assert_equal(checkpoints[0].resumed_state, expected_state)
    assert checkpoints[0].data.options == original_agent.env_options
    assert checkpoints[0].steps >= original_agent.training["budget"]["steps"]
    assert SavedAgent.load(directory).training["command"] == original_agent.training["command"]
    assert not (directory / RESUME_FILE).exists()


def make_run(transform_log=lambda log: log, seed=0, command=None, **options):
    problem_spec, log = get_problem_spec("cluster"), queuegym.load_workload("jobs.csv", 16, requests="rounded")
    training_data = problem_spec.make_training_data(transform_log(log), options)
    if "starvation_limit" not in options:  # simulate a release that derives a different value
        training_data = replace(
            training_data,
            options={**training_data.options, "starvation_limit": "77h"},
            derived_options=("starvation_limit",),
        )
    return TrainingRun(
        problem_spec, training_data, Path("interrupted/ppo"), Budget(steps=30_000), seed, command=command
    )


@pytest.mark.usefixtures("working_copy")
def test_resume_restores_derived_options():
    with contextlib.closing(make_run()) as run:
        run.resume("ppo")
    assert (run.steps, run.data.options["starvation_limit"]) == (16_384, "10h")


@pytest.mark.usefixtures("working_copy")
@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"starvation_limit": "77h"},
        {"work_conserving": False},
        {"transform_log": lambda log: log.scale_load(2)},
        {
            "transform_log": lambda log: log[:180],
            "command": "queuegym train jobs.csv --cpus 16 --steps 30000 --out interrupted/ppo --resume",
        },
    ],
)
def test_resume_with_other_inputs_is_rejected(change):
    with pytest.raises(InputError, match="other jobs, settings or seed"):
        make_run(**change).resume("ppo")


@pytest.mark.parametrize(("name", "requests"), [("complete", None), ("missing-requests", "rounded")])
def test_parquet_log_reproduces_released_jobs(name, requests):
    log = queuegym.load_workload(V1_DIRECTORY / f"{name}.parquet", requests=requests)
    assert_columns_preserved(log.jobs, V1_DIRECTORY / f"{name}.expected.csv")
    assert (log.cpus, log.timezone, sorted(log.names["queue"])) == (16, "UTC", ["narrow", "wide"])


def test_parquet_requests_derived_from_run_times_are_replaced_by_default():
    jobs = queuegym.load_workload(V1_DIRECTORY / "missing-requests.parquet").jobs
    expected = pd.read_csv(V1_DIRECTORY / "missing-requests.expected.csv")
    is_substituted = expected["request_guessed"]
    assert jobs["request"][is_substituted].nunique() == 1
    expected.loc[is_substituted, "request"] = jobs["request"]
    pd.testing.assert_frame_equal(jobs[expected.columns], expected, check_dtype=False)


@pytest.mark.usefixtures("working_copy")
def test_reopened_sweep_directory_preserves_all_files():
    expected_files, table = read_files(Path("sweep")), pd.read_csv("sweep/table.csv").set_index("agent")
    store = Store(Path("sweep"))
    store.save_metrics("new", {}, {})
    assert read_files(Path("sweep")).items() > expected_files.items()
    slowdowns = [
        store.load_metrics(path.stem)["bounded_slowdown"] for path in expected_files if "results" in path.parts
    ]
    assert sorted(slowdowns) == pytest.approx(sorted(table["bounded_slowdown"]))
    agent = store.load_agent(Path(table.loc["es", "agent_folder"]).name)
    metrics = queuegym.simulate(queuegym.load_workload("complete.parquet").split("test"), agent).metrics
    assert metrics["bounded_slowdown"] == pytest.approx(table.loc["es", "bounded_slowdown"])


def assert_keys_preserved(actual, expected, changed_keys, tolerance):
    """Assert that every key in `expected` is in `actual`, with the same value unless it is in `changed_keys`."""
    if isinstance(expected, dict):
        assert actual.keys() >= expected.keys()
        for key in expected.keys() - changed_keys:
            assert_keys_preserved(actual[key], expected[key], changed_keys, tolerance)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_keys_preserved(actual_item, expected_item, changed_keys, tolerance)
    else:
        assert actual == (pytest.approx(expected, rel=tolerance) if isinstance(expected, float) else expected)


def assert_output_preserved(expected_directory, json_name, changed_in_later_versions=(), tolerance=1e-9):
    actual, expected = (json.loads(Path(name, json_name).read_text()) for name in ("out", expected_directory))
    changed_keys = PROSE_KEYS | {"format_version", *(changed_in_later_versions if actual["format_version"] > 1 else ())}
    assert_keys_preserved(actual, expected, changed_keys, tolerance)
    for path in Path(expected_directory).rglob("*.csv"):
        tables = [pd.read_csv(file) for file in ("out" / path.relative_to(expected_directory), path)]
        columns = list(tables[1].columns)  # the order of rows is not part of a format
        tables = [table[columns].sort_values(columns, ignore_index=True) for table in tables]
        pd.testing.assert_frame_equal(*tables, rtol=tolerance, obj=str(path))


@pytest.mark.parametrize(
    ("problem_name", "arguments"),
    [
        ("cluster", "complete.parquet --agents easy,sjf"),
        ("grid", "complete.parquet --sites sites.toml --agents easy,sjf"),
        ("mapping", "times.csv --agents min-min,met"),
        ("preemptive", "complete.parquet --agents waiting-limit,edf"),
    ],
)
def test_compare_output_preserves_keys_and_columns(invoke_command, problem_name, arguments):
    invoke_command(f"queuegym compare {arguments} --env {problem_name} --workers 1 --out out")
    assert_output_preserved(f"compare/{problem_name}", "results.json", changed_in_later_versions=["ranks"])


def test_forecast_output_preserves_keys_and_columns(invoke_command):
    invoke_command("queuegym forecast recurring.swf.gz --out out")
    assert_output_preserved("forecast", "forecast.json", tolerance=1e-3)  # the network is trained in single precision


def test_experiment_output_preserves_keys_and_columns(invoke_command):
    invoke_command("queuegym reproduce waiting-limit --quick --out out")
    assert_output_preserved("experiment", "waiting-limit.json")
