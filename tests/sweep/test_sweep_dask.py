"""Tests of `queuegym sweep` on a local cluster, and on a `dask scheduler` with worker and client failures."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

from helpers import assert_input_error, run_command
from test_sweep import write_log

STUDY = """
logs = ["a.swf"]
agents = [
    "easy",
    "random",
    "tabu",
    { agent = "user_agents.py:RandomAgent", files = ["barrier.py"] },
    { agent = "user_agents.py:CrashingAgent", files = ["barrier.py"] },
    { train = "ppo", steps = 1, set = { window = 2 } },
]
seeds = [3]
"""
CELL_COUNT = 6
USER_AGENTS_SOURCE = """
import os, numpy as np, barrier

class RandomAgent:
    def __init__(self, env):
        self.env = env
        barrier.wait_until_released()

    def act(self, observation):
        return np.random.choice(np.flatnonzero(self.env.action_masks()))

class CrashingAgent:
    def act(self, observation):
        os.kill(os.getpid(), 9)
"""
# Blocks a task until the test releases it.
BARRIER_SOURCE = """
import os, pathlib, time

def wait_until_released():
    if directory := os.environ.get("BARRIER_DIRECTORY"):
        pathlib.Path(directory, f"{os.getppid()}-{os.getpid()}").touch()
        while not pathlib.Path(directory, "released").exists():
            time.sleep(0.05)
"""
LOOPBACK_ARGUMENTS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def environment(tmp_path):
    blocked_addresses_path = tmp_path / "refused"
    yield {
        "PYTHONPATH": str(Path(__file__).parents[1] / "loopback_only"),
        "BLOCKED_ADDRESSES_FILE": str(blocked_addresses_path),
    }
    assert not blocked_addresses_path.exists(), blocked_addresses_path.read_text()


@pytest.fixture
def start_process(tmp_path, environment):
    """Yield a function that runs a module in a subprocess, with a separate working directory and output file."""
    processes = []

    def start_process(name, *arguments, **variables):
        (directory := tmp_path / name).mkdir()
        variables |= environment | {"TMPDIR": str(directory), "OMP_NUM_THREADS": "1"}
        with (directory / "output").open("w") as output:
            command = [sys.executable, "-m", *map(str, arguments)]
            process = subprocess.Popen(command, cwd=directory, env=os.environ | variables, stdout=output, stderr=output)
        process.output = (directory / "output").read_text
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 600  # long enough to compile on a busy machine
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_remote_table_equals_local_table_after_worker_and_client_are_killed(tmp_path, environment, start_process):
    (inputs := tmp_path / "inputs").mkdir()
    write_log(inputs / "a.swf")
    for name, text in (("study.toml", STUDY), ("user_agents.py", USER_AGENTS_SOURCE), ("barrier.py", BARRIER_SOURCE)):
        (inputs / name).write_text(text)
    local = run_command("sweep", inputs / "study.toml", "--workers", 1, "--json", env=environment)
    assert local.returncode == 1, local.stderr
    assert "CrashingAgent on a.swf, load 1.0, seed 3: The subprocess exited with signal 9." in local.stderr
    expected = (inputs / "study-results" / "table.csv").read_bytes()
    table = pd.DataFrame(json.loads(local.stdout)).set_index("agent")
    assert len(table) == CELL_COUNT
    assert table.index[table["mean_wait"].isna()].tolist() == ["user_agents.py:CrashingAgent"]

    scheduler = start_process("scheduler", "dask", "scheduler", *LOOPBACK_ARGUMENTS, "--port", 0)
    wait_until(lambda: "Scheduler at" in scheduler.output())
    address = scheduler.output().partition("Scheduler at:")[2].split()[0]
    output_directory, barrier_directory = tmp_path / "out", tmp_path / "barrier"
    sweep = ("queuegym.scripts.main", "sweep", inputs / "study.toml", "--scheduler", address, "--out", output_directory)
    client = start_process("client", *sweep)
    wait_until(lambda: "no workers yet" in client.output())
    moved_inputs = inputs.rename(tmp_path / "hidden")  # the workers must not read the input files

    barrier_directory.mkdir()
    worker = ("dask", "worker", address, *LOOPBACK_ARGUMENTS, "--no-nanny", "--nthreads", 2)
    workers = [start_process(name, *worker, BARRIER_DIRECTORY=str(barrier_directory)) for name in ("first", "second")]
    wait_until(lambda: all("Registered to" in worker.output() for worker in workers))
    worker_pid, task_pid = map(int, wait_until(lambda: next(barrier_directory.iterdir(), None)).name.split("-"))
    next(worker for worker in workers if worker.pid == worker_pid).kill()
    wait_until(lambda: has_exited(task_pid))
    wait_until(lambda: len(list(barrier_directory.iterdir())) == 2)  # the task was rescheduled on the other worker
    wait_until(lambda: len(list(output_directory.glob("results/[!.]*"))) == CELL_COUNT - 2)

    client.kill()
    modification_times = {path: path.stat().st_mtime_ns for path in output_directory.glob("*/*")}
    moved_inputs.rename(inputs)
    restarted_client = start_process("client again", *sweep)
    (barrier_directory / "released").touch()
    assert restarted_client.wait(600) == 1, restarted_client.output()
    assert f"{CELL_COUNT - 2} of {CELL_COUNT} cells are already" in restarted_client.output()
    assert (output_directory / "table.csv").read_bytes() == expected
    assert all(path.stat().st_mtime_ns == modification_time for path, modification_time in modification_times.items())


def test_unreachable_scheduler_is_an_input_error(tmp_path, environment):
    write_log(tmp_path / "a.swf")
    (tmp_path / "study.toml").write_text('logs = "a.swf"\nagents = "easy"')
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        timeout_variables = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.1s"}
        result = run_command(
            "sweep", tmp_path / "study.toml", "--scheduler", address, env=environment | timeout_variables
        )
    assert_input_error(result, f"Cannot connect to a Dask scheduler at {address}")
