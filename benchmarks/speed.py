"""Measure the speed of replays, environment steps and commands. `readers.py` measures the file readers. Linux only.

usage: python benchmarks/speed.py [headline] [scale] [table] [commands]

`headline` uses the built-in workload if KTH-SP2 is absent. The other sections require the archive logs.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import queuegym
from queuegym.evaluation.problems import get_problem_spec
from queuegym.evaluation.registry import make_policy

from common import (
    DATA_DIRECTORY,
    find_log_path,
    load_headline_workload,
    measure_baseline_rate,
    measure_min_seconds,
    measure_replay_rate,
)
from stepping import ENV_IDS, measure_single_rate, measure_vector_rate

STEPPING_SECONDS = 0.5  # per agent and input
LOG_REPEAT_COUNT = 106  # repetitions of KTH-SP2 that give 3 million jobs


def measure_max_rates(measurements, round_count):
    """Return the maximum of each measurement. They are interleaved, because a shared machine's speed drifts."""
    return np.max([[measure() for measure in measurements] for _ in range(round_count)], axis=0)


def print_headline_rates():
    log = load_headline_workload()
    for agent, baseline in (("easy", "easy"), ("conservative", "conservative"), ("pretrained", "easy")):
        measurements = [partial(measure_replay_rate, log, agent), partial(measure_baseline_rate, log, baseline)]
        rate, baseline_rate = measure_max_rates(measurements, 5)
        print(
            f"{agent} on {log.name}: {rate:,.0f} jobs/s, "
            f"{rate / baseline_rate:.1f} times plain-Python {baseline} ({baseline_rate:,.0f} jobs/s)"
        )
    measurements = [partial(measure_single_rate, "CartPole-v1", 50_000)]
    for env_id in ENV_IDS:
        options = {"workload": log} if "Cluster" in env_id else {}
        measurements += [partial(measure_single_rate, env_id, 50_000, **options)]
        measurements += [partial(measure_vector_rate, env_id, use_sb3=use_sb3, **options) for use_sb3 in (False, True)]
    cartpole_rate, *rates = measure_max_rates(measurements, 3)
    print(f"CartPole-v1: {cartpole_rate:,.0f} steps/s. As multiples: env.step, 256 vector envs, 256 in an SB3 VecEnv")
    for env_id, env_rates in zip(ENV_IDS, np.reshape(rates, (-1, 3)), strict=True):
        print(f"{env_id:24}", *(f"{rate / cartpole_rate:5.1f}" for rate in env_rates))


def generate_simultaneous_jobs(job_count):
    """Return a workload of `job_count` jobs that are all submitted at time 0."""
    rng = np.random.default_rng(0)
    request = rng.integers(60, 86_400, job_count)
    run, cpus = rng.integers(1, request), 2 ** rng.integers(0, 7, job_count)
    return queuegym.load_workload(pd.DataFrame({"submit": 0, "request": request, "run": run, "cpus": cpus}), 256)


def print_large_input_rates():
    kth = queuegym.load_workload(find_log_path("KTH-SP2"))
    for path in sorted((DATA_DIRECTORY / "swf").glob("*.swf.gz")):
        log = queuegym.load_workload(path)
        print(f"easy on {log.name}: {measure_replay_rate(log, 'easy'):,.0f} jobs/s", flush=True)
    for job_count in (200, 20_000):
        workload = generate_simultaneous_jobs(job_count)
        rate = measure_single_rate(ENV_IDS[0], 2000, workload=workload, episode_jobs=None, reservation_depth=1)
        print(f"a step with up to {job_count:,} jobs waiting: {1e6 / rate:.1f} microseconds", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        tables = [kth.jobs.assign(submit=kth.jobs["submit"] + index * kth.span) for index in range(LOG_REPEAT_COUNT)]
        pd.concat(tables)[["submit", "run", "request", "cpus", "user"]].to_csv(f"{directory}/log.csv", index=False)
        time_command("convert", f"{directory}/log.csv", f"{directory}/log.swf", "--cpus", kth.cpus)
        print(f"{LOG_REPEAT_COUNT * len(kth):,} jobs:")
        time_command("compare", f"{directory}/log.swf", "--agents", "easy")
    for agent in ("easy", "conservative"):
        measure = partial(time_replay, generate_simultaneous_jobs(20_000), agent, "cluster")
        print_with_peak_memory(f"{agent} with 20,000 jobs waiting", measure)


def print_with_peak_memory(label, measure):
    """Call `measure` in a forked process, so that the peak memory includes only that call and the loaded inputs."""
    sys.stdout.flush()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the libraries' threads are idle
        child_pid = os.fork()
    if child_pid == 0:
        try:
            print(f"{label:58}{measure():>44}", end="", flush=True)
        except queuegym.InputError as error:
            print(f"{label:58}{str(error)[:44]}", end="", flush=True)
        os._exit(0)
    print(f"{os.wait4(child_pid, 0)[2].ru_maxrss / 1024:7,.0f} MB", flush=True)


def time_command(*arguments):
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "queuegym.scripts.main", *map(str, arguments)]
    # A process inherits its parent's peak memory, so the command runs as a child of the small `time` process.
    process = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True, check=True)
    label = " ".join(Path(str(argument)).name for argument in arguments)
    megabytes = int(process.stderr.split()[-1]) / 1024
    print(f"{'queuegym ' + label:92}{time.perf_counter() - start_time:8.2f} s{megabytes:7,.0f} MB", flush=True)


def time_replay(problem, agent_name, problem_name):
    return f"{measure_min_seconds(lambda: queuegym.simulate(problem, agent_name, env=problem_name), 3, 0.3):8.3f} s"


def measure_agent_step_rate(problem, agent_name, problem_name):
    problem_spec = get_problem_spec(problem_name)
    env = problem_spec.make_evaluation_env(problem, **make_policy(agent_name, problem_spec).env_options)
    agent = queuegym.make_agent(agent_name, env)
    observation, _ = env.reset(seed=0)
    observation, _, terminated, _, _ = env.step(agent.act(observation))  # excludes compilation and the initial plan
    step_count, start_time = 1, time.perf_counter()
    while not terminated and time.perf_counter() < start_time + STEPPING_SECONDS:
        observation, _, terminated, _, _ = env.step(agent.act(observation))
        step_count += 1
    return step_count / (time.perf_counter() - start_time)


def time_replay_and_steps(*arguments):
    return f"simulate {time_replay(*arguments)}, env.step {measure_agent_step_rate(*arguments):9,.0f}/s"


def print_agent_table():
    curie = queuegym.load_workload(find_log_path("CEA-Curie"))
    problems = {
        "cluster": (queuegym.load_workload(find_log_path("NASA-iPSC"))[:2000], curie[100_000:130_000]),
        "grid": (queuegym.generate_grid(2000, seed=5), queuegym.generate_grid(30_000, seed=5)),
        "mapping": (queuegym.generate_etc("s_lohi", 100, 8, 5), queuegym.generate_etc("s_lohi", 4000, 64, 5)),
        "preemptive": (queuegym.generate_tasks(2000, seed=5), queuegym.generate_tasks(100_000, cpus=512, seed=5)),
    }
    for name, (small_problem, large_problem) in problems.items():
        agents = get_problem_spec(name).default_agents if name == "grid" else queuegym.list_agents(name)
        for agent in (agent for agent in agents if not agent.startswith("pretrained:")):
            time_replay_and_steps(small_problem, agent, name)  # compile before forking
            for problem in (small_problem, large_problem):
                measure = partial(time_replay_and_steps, problem, agent, name)
                print_with_peak_memory(f"{name}, {agent}, {len(problem):,} jobs", measure)


def print_command_times():
    time_command("--help")
    time_command("agents")
    for path in map(find_log_path, ("NASA-iPSC", "CEA-Curie")):
        with tempfile.TemporaryDirectory() as directory:
            time_command("inspect", path)
            time_command("convert", path, f"{directory}/log.parquet")
            time_command("compare", path, "--agents", "fcfs,easy,pretrained")
            time_command("compare", path, "--agents", "fcfs,easy,pretrained", "--out", f"{directory}/report")
    time_command("compare", find_log_path("KTH-SP2"))
    time_command("forecast", find_log_path("NASA-iPSC"))
    time_command("benchmark")


SECTIONS = {
    "headline": print_headline_rates,
    "scale": print_large_input_rates,
    "table": print_agent_table,
    "commands": print_command_times,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
