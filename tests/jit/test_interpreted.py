"""`NUMBA_DISABLE_JIT=1`: every environment and agent runs as plain Python, with the same schedules."""

import json
from pathlib import Path

import pandas as pd

import queuegym
from queuegym.evaluation.problems import PROBLEM_NAMES, get_problem_spec
from queuegym.evaluation.registry import make_policy

from helpers import record_episode, run_python
from problems import get_problem_fixtures

RULES = {
    "cluster": [lambda job: job.request * job.cpus - job.wait + job.user_usage, lambda job: pd.Series(job).max()],
    "mapping": [lambda best, second, completions: best - second],
}
SMALL_OPTIONS = {"local-search": ":chains=2000", "tabu": ":draws=3"}


def collect_schedules():
    schedules = {}
    for problem_spec in map(get_problem_spec, PROBLEM_NAMES):
        problem = get_problem_fixtures(problem_spec).make_problem(1)
        problem = problem[:25] if isinstance(problem, queuegym.Workload) else problem
        names = [name + SMALL_OPTIONS.get(name, "") for name in queuegym.list_agents(problem_spec.name)]
        for index, agent in enumerate([*names, *RULES.get(problem_spec.name, ())]):
            result = queuegym.simulate(problem, agent, env=problem_spec.name)
            schedules[f"{problem_spec.name} {agent if isinstance(agent, str) else index}"] = result.jobs.to_csv()
        env = problem_spec.make_evaluation_env(problem, **make_policy(names[1], problem_spec).env_options)
        steps = record_episode(env, queuegym.make_agent(names[1], env))
        schedules[f"{problem_spec.name} step"] = [[step.time, int(step.action), step.mask.hex()] for step in steps]
    return schedules


def test_schedules_are_the_same_without_the_jit():
    program = "import json; from jit import test_interpreted; print(json.dumps(test_interpreted.collect_schedules()))"
    process = run_python("-c", program, env={"NUMBA_DISABLE_JIT": "1"}, cwd=Path(__file__).parents[1])
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout) == collect_schedules()
