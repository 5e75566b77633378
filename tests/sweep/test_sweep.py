"""Tests of sweep files and stored results, with in-process workers. `test_sweep_dask.py` uses Dask workers."""

import contextlib
import json
import pickle
import shutil
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from cli_runner import invoke_command

import queuegym
from queuegym import InputError
from queuegym.agents.agent_file import ALGORITHMS
from queuegym.agents.saved import SavedAgent
from queuegym.baselines.dap.synthetic_patterns import generate_pattern_workload
from queuegym.evaluation.export.saving import save_agent
from queuegym.evaluation.problem_spec import ProblemSource
from queuegym.evaluation.problems import PROBLEM_NAMES, get_problem_spec
from queuegym.sweep import runner, tasks
from queuegym.sweep.cells import build_cells
from queuegym.sweep.digest import compute_digest, compute_package_digest
from queuegym.sweep.isolation import CrashError
from queuegym.sweep.plan import read_plan
from queuegym.sweep.runner import Sweep
from queuegym.sweep.store import Store
from queuegym.workloads.formats.writing import save_workload

from helpers import make_random_workload

RULE = "def area(job):\n    return job.request * job.cpus\n"


def write_log(path, seed=0, job_count=200):
    rows = make_random_workload(seed, job_count, unit=600).jobs.itertuples()
    line_format = "{0.job_id} {0.submit} -1 {0.run} -1 -1 -1 {0.cpus} {0.request} -1 1 {0.user}" + " -1" * 6
    lines = map(line_format.format, rows)
    path.write_text("\n".join(["; MaxProcs: 8", *lines, ""]))


class InProcessWorkerPool(contextlib.ExitStack):
    def __init__(self, scheduler, worker_count):
        super().__init__()
        self.queue = []

    def submit(self, key, *task):
        self.queue.append((key, pickle.dumps(task)))

    def iterate_outcomes(self):
        for key, task in self.queue:
            yield key, tasks.run_task(*pickle.loads(task), compute_package_digest())


def call_in_temporary_directory(function, *arguments):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        try:
            return function(*arguments)
        except Exception as error:  # an uncaught exception terminates a real subprocess
            raise CrashError(str(error)) from error


@pytest.fixture(scope="module", autouse=True)
def _use_in_process_workers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "WorkerPool", InProcessWorkerPool)
        patch.setattr(tasks, "call_in_new_process", call_in_temporary_directory)
        yield


def make_sweep(directory, text=None):
    if text is not None:
        (directory / "study.toml").write_text(text)
    return Sweep(build_cells(read_plan(directory / "study.toml")), Store(directory / "out"))


def run_sweep(directory, text=None):
    sweep = make_sweep(directory, text)
    sweep.run()
    sweep.save()
    return sweep.build_table()


@pytest.fixture
def directory(tmp_path):
    write_log(tmp_path / "a.swf")
    return tmp_path


def test_each_row_matches_simulate(directory):
    write_log(directory / "b.swf", seed=1)
    text = 'logs = "*.swf"\nagents = ["easy", "random", "random:seed=5"]\nloads = [1, 1.5]\nseeds = [0, 1]\n'
    table = run_sweep(directory, text)
    assert len(table.drop_duplicates(["log", "agent", "load", "seed"])) == len(table) == 2 * 3 * 2 * 2
    for row in table.to_dict("records"):
        log = queuegym.load_workload(directory / row["log"]).scale_load(row["load"])
        agent = f"random:seed={row['seed']}" if row["agent"] == "random" else row["agent"]
        assert row.items() >= queuegym.simulate(log, agent).metrics.items()
    # Per log and load, only `random` depends on the sweep's seed and needs two results.
    assert len(list((directory / "out" / "results").iterdir())) == 2 * 2 * (1 + 2 + 1)


def test_summary_has_a_standard_deviation_only_for_seed_dependent_agents(directory):
    agents = '["easy", "random", "random:seed=5", "pretrained"]'
    table = run_sweep(directory, f'logs = "a.swf"\nagents = {agents}\nseeds = [0, 1, 2]\n')
    summary = pd.read_csv(directory / "out" / "summary.csv", index_col="agent")
    assert summary["seed_count"].to_dict() == {"easy": 1, "random": 3, "random:seed=5": 1, "pretrained": 1}
    assert summary["mean_wait_std"].notna().tolist() == [False, True, False, False]
    values = table.loc[table["agent"] == "random", "bounded_slowdown"].to_numpy()
    mean, deviation = values.mean(), values.std(ddof=1)
    actual = summary.loc["random", ["bounded_slowdown_mean", "bounded_slowdown_std"]].tolist()
    assert actual == pytest.approx([mean, deviation])
    output = invoke_command("sweep", directory / "study.toml", "--out", directory / "out").stdout
    assert [line.split()[2] for line in output.splitlines() if "a.swf" in line and "±" in line] == ["random"]
    assert f"{mean:,.1f} ± {deviation:,.1f}" in output


def test_summary_is_empty_if_every_cell_fails(directory):
    (directory / "rules.py").write_text("class Failing:\n    def act(self, observation):\n        raise KeyError\n")
    (directory / "study.toml").write_text('logs = "a.swf"\nagents = "rules.py:Failing"\nseeds = [0, 1]\n')
    assert "2 of 2 cells failed" in invoke_command("sweep", directory / "study.toml", "--out", directory / "out").stderr
    assert pd.read_csv(directory / "out" / "summary.csv").empty


def test_saved_agent_digest_covers_its_functions_and_is_unchanged_by_pickling(tmp_path):
    def save_and_load(feature):
        SavedAgent("onnx", "cluster", {"job_features": [feature]}, {}, {}, {}, b"model").save(tmp_path)
        return SavedAgent.load(tmp_path)

    agent, equal_agent = save_and_load(lambda job: job.cpus == 1), save_and_load(lambda other: other.cpus == 1)
    assert compute_digest(agent) == compute_digest(equal_agent) == compute_digest(pickle.loads(pickle.dumps(agent)))
    assert compute_digest(agent) != compute_digest(save_and_load(lambda job: job.cpus == 2))
    assert compute_digest(agent) != compute_digest(replace(agent, model=b"other"))


def test_exported_agent_has_the_metrics_of_the_live_agent_on_the_test_split(directory):
    log = queuegym.load_workload(directory / "a.swf")
    env = queuegym.ClusterEnv(log, split="train", window=4)
    torch.manual_seed(0)
    live_agent = queuegym.bind_agent(torch.nn.Linear(env.layout.observation_size, env.layout.action_count), env)
    save_agent(live_agent, directory / "shared")
    [row] = run_sweep(directory, 'logs = "a.swf"\nagents = "shared"').to_dict("records")
    assert row.items() >= queuegym.simulate(log.split("test"), live_agent).metrics.items()
    assert (row["split"], row["trained_on_these_jobs"], row["objective_of_random"] > 0) == ("test", False, True)


@pytest.mark.parametrize("name", PROBLEM_NAMES)
def test_sweep_runs_on_every_built_in_problem(tmp_path, name):
    problem_spec = get_problem_spec(name)
    table = run_sweep(tmp_path, f'env = "{name}"\nagents = ["{problem_spec.baseline}"]\nsplit = "validation"')
    expected = queuegym.simulate(
        problem_spec.load(ProblemSource()).split("validation"), problem_spec.baseline, env=name
    )
    assert table.iloc[0].to_dict().items() >= expected.metrics.items()
    assert {column.metric for column in problem_spec.columns} <= set(table)


def test_deserialized_built_in_problem_trains_on_generated_instances(tmp_path):
    (tmp_path / "study.toml").write_text('env = "mapping"\nagents = "min-min"')
    problem_spec, (cell,) = get_problem_spec("mapping"), build_cells(read_plan(tmp_path / "study.toml"))
    assert (
        problem_spec.make_training_data(pickle.loads(pickle.dumps(cell.problem)).deserialize(problem_spec), {}).name
        == "generated instances"
    )


def test_top_level_options_apply_to_agents_and_baseline(directory):
    table = run_sweep(directory, 'env = "preemptive"\nlogs = "a.swf"\nagents = "waiting-limit"\nset.limit_factor = 4')
    relaxed_result, default_result = (
        queuegym.simulate(directory / "a.swf", "waiting-limit", limit_factor=factor) for factor in (4, 1)
    )
    assert table["served_tasks"][0] == relaxed_result.metrics["served_tasks"] != default_result.metrics["served_tasks"]
    assert table["ratio"][0] == 1


@pytest.mark.parametrize("algo", sorted(set(ALGORITHMS) - {"ppo"}))  # STUDY trains PPO
def test_every_algorithm_trains(directory, algo):
    save_workload(
        generate_pattern_workload(60, 1800)[0], directory / "a.swf", overwrite=True
    )  # dap needs recurring jobs
    table = run_sweep(directory, f'logs = "a.swf"\nagents = [{{ train = "{algo}", steps = 1 }}]')
    assert table["error"][0] == ""
    assert SavedAgent.load(directory / "out" / table["agent_folder"][0]).algo == algo


STUDY = """
logs = [{ path = "a.swf" }]
agents = [
    "easy",
    { agent = "rule.py:area", files = ["notes.txt"] },
    "saved",
    { train = "ppo", steps = 1, set = { window = 2, starvation_limit = "none" } },
]
"""


@pytest.fixture(scope="module")
def completed_sweep_directory(tmp_path_factory, _use_in_process_workers):
    directory = tmp_path_factory.mktemp("finished")
    write_log(directory / "a.swf")
    (directory / "rule.py").write_text(RULE)
    (directory / "notes.txt").write_text("1")
    agent_directory = run_sweep(directory, STUDY.replace('"saved",', ""))["agent_folder"].iloc[-1]
    shutil.copytree(directory / "out" / agent_directory, directory / "saved")
    assert (run_sweep(directory, STUDY)["error"] == "").all()
    return directory


@pytest.fixture
def sweep_directory(completed_sweep_directory, tmp_path):
    return shutil.copytree(completed_sweep_directory, tmp_path / "moved")


def test_trained_agent_is_saved_and_evaluated_on_the_test_split(sweep_directory):
    row = run_sweep(sweep_directory).iloc[-1]
    log, agent = (
        queuegym.load_workload(sweep_directory / "a.swf").split("test"),
        sweep_directory / "out" / row["agent_folder"],
    )
    assert SavedAgent.load(agent).env_options.items() >= {"window": 2, "starvation_limit": None}.items()
    assert (row["split"], row["trained_on_these_jobs"]) == ("test", False)
    assert row["objective"] == row["bounded_slowdown"] == queuegym.simulate(log, agent).metrics["bounded_slowdown"]
    control = queuegym.simulate(log, "random:window=2:work_conserving=yes")
    assert row["objective_of_random"] == control.metrics["bounded_slowdown"]


def test_saved_agent_defaults_to_the_test_split_and_overlap_is_flagged(sweep_directory):
    text = 'logs = "a.swf"\nagents = "saved"\n'
    assert run_sweep(sweep_directory, text)["split"][0] == "test"
    assert run_sweep(sweep_directory, text + 'split = "all"')["trained_on_these_jobs"][0]


def make_text_replacer(name, old, new):
    def apply_change(directory):
        text = (directory / name).read_text()
        assert old in text
        (directory / name).write_text(text.replace(old, new, 1))

    return apply_change


def negate_weights(directory):
    agent = SavedAgent.load(directory / "saved")
    replace(agent, weights={name: -value for name, value in agent.weights.items()}).save(directory / "saved")


def make_file_corrupter(pattern):
    return lambda directory: [path.write_text("{") for path in directory.glob(pattern)]


@pytest.mark.parametrize(
    ("apply_change", "expected_finished_count"),
    [
        (make_text_replacer("a.swf", "\n", "\n; a comment\n"), 4),
        (make_text_replacer("study.toml", '"easy"', '{ agent = "easy", name = "renamed" }'), 4),
        (make_text_replacer("study.toml", "logs", "seeds = [0, 1]\nlogs"), 5),
        (make_text_replacer("a.swf", " 600 ", " 601 "), 0),
        (make_text_replacer("a.swf", "MaxProcs: 8", "MaxProcs: 9"), 0),
        (make_text_replacer("study.toml", '"a.swf"', '"a.swf", cpus = 9'), 0),
        (make_text_replacer("study.toml", "logs", "loads = [1.1]\nlogs"), 0),
        (make_text_replacer("study.toml", "logs", 'split = "validation"\nlogs'), 0),
        (make_text_replacer("study.toml", "steps = 1", "steps = 2"), 3),
        (make_text_replacer("study.toml", "window = 2", "window = 3"), 3),
        (make_text_replacer("study.toml", ":area", ":area:limit=1h"), 3),
        (make_text_replacer("rule.py", "*", "+"), 3),
        (make_text_replacer("notes.txt", "1", "2"), 3),
        (negate_weights, 3),
        (make_file_corrupter("out/agents/*/weights.safetensors"), 3),
        (make_file_corrupter("out/results/*"), 0),
    ],
)
def test_change_invalidates_only_dependent_results(sweep_directory, apply_change, expected_finished_count):
    apply_change(sweep_directory)
    assert make_sweep(sweep_directory).finished_count == expected_finished_count


def test_package_digest_mismatch_invalidates_results_and_fails_on_workers(sweep_directory, monkeypatch):
    monkeypatch.setattr(runner, "compute_package_digest", lambda: "other")
    monkeypatch.setattr(tasks, "compute_package_digest", lambda: "other")
    assert make_sweep(sweep_directory).finished_count == 0
    assert run_sweep(sweep_directory)["error"].str.contains("differs from the client").all()


def test_digests_differ_for_distinct_values_with_equal_bytes():
    table = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    values = [table, table.set_axis(["b", "a"], axis=1), np.zeros((2, 3)), np.zeros((3, 2)), np.zeros((3, 2), int)]
    values += [["ab", "c"], ["a", "bc"], [[1], 2], [[1, 2]], 1, True, "1", b"1"]
    assert len(set(map(compute_digest, values))) == len(values)
    assert compute_digest(table) == compute_digest(pd.DataFrame({"a": [1, 2]}).assign(b=[3, 4]))


def test_failure_is_escaped_in_the_table_and_not_cached(directory):
    (directory / "=rule.py").write_text("raise OSError('test error')")
    run_sweep(directory, 'logs = "a.swf"\nagents = ["=rule.py:area", "easy"]')
    table = pd.read_csv(directory / "out" / "table.csv")
    assert table["agent"].tolist() == ["'=rule.py:area", "easy"]
    assert table["error"][0].startswith("'=rule.py failed with OSError: test error")
    assert table["mean_wait"].notna().tolist() == [False, True]
    assert "Traceback" in (directory / "out" / "failures.txt").read_text()
    assert make_sweep(directory).finished_count == 1
    run_sweep(directory, 'logs = "a.swf"\nagents = ["easy"]')
    assert not (directory / "out" / "failures.txt").exists()


def test_store_rejects_non_empty_directory_and_newer_format_version(directory):
    with pytest.raises(InputError, match="not empty"):
        Store(directory)
    Store(directory, overwrite=True)
    assert json.loads((directory / "sweep.json").read_text()) == {"format_version": 1}
    (directory / "sweep.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="format version 2"):
        Store(directory, overwrite=True)


def test_sweep_file_with_bom_and_crlf_is_parsed(directory):
    (directory / "study.toml").write_bytes(b'\xef\xbb\xbflogs = "a.swf"\r\nagents = ["easy"]\r\n')
    assert [agent.name for agent in read_plan(directory / "study.toml").agents] == ["easy"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "`agents` is missing"),
        ("agents = [easy]", "not valid TOML.*line 1"),
        ('agent = ["easy"]', "Did you mean 'agents'"),
        ("agents = []", "`agents` is empty"),
        ('agents = ["eazy"]', "agent eazy: Unknown agent"),
        ('agents = ["easy", "easy"]', "easy occurs 2 times"),
        ('agents = ["runs/none"]', "not a saved agent"),
        ('agents = ["none.py:rule"]', "none.py cannot be read"),
        ('agents = [{ agent = "easy", files = ["a.swf"] }]', "FILE.py:NAME"),
        ('agents = [{ agent = "rule.py:area", files = ["../a.swf"] }]', "outside the agent's directory"),
        ('agents = [{ train = "ppo" }]', "`steps` or `minutes`"),
        ('agents = [{ train = "pop", steps = 1 }]', "Unknown algorithm"),
        ('logs = "a.swf"\nagents = [{ train = "ppo", steps = 1, set.window = 0 }]', "agent ppo: window must be"),
        ('env = "preemptive"\nagents = [{ train = "ppo", steps = 1, set.limit_factor = 2 }]', "all agents must share"),
        ('agents = "easy"\nset.window = 4', "option of one agent"),
        ('[[agents]]\nagent = "easy"\nseeds = [1]', "top of the file"),
        ('agents = "easy"\nloads = [0]', "Each load must be"),
        ('agents = "easy"\nseeds = [0.5]', "Each seed must be"),
        ('agents = "easy"\nseeds = 3', "list such as"),
        ('agents = "easy"\nsplit = "tests"', "Did you mean 'test'"),
        ('agents = "easy"\nlogs = "none.swf"', "log none.swf: .*does not exist"),
        ('agents = "easy"\nlogs = "*.gz"', "No file matches"),
        ('agents = "easy"\nlogs = "logs\\new.swf"', "forward slashes"),
        ('agents = "easy"\nlogs = ["a.swf", { path = "a.swf", cpus = 9 }]', "its own `name`"),
        ('agents = "easy"\nlogs = [{ path = "a.swf", cpus = "many" }]', "cpus must be"),
        ('env = "mapping"\nagents = "met"\nloads = [2]', "load does not apply"),
    ],
)
def test_invalid_sweep_file_raises_before_writing_output(directory, text, expected_message):
    (directory / "rule.py").write_text(RULE)
    with pytest.raises(InputError, match=f"study.toml.*{expected_message}"):
        make_sweep(directory, text)
    assert not (directory / "out").exists()
