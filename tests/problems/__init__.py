"""Fixtures for the suites that test every environment and agent. Each problem spec has a module with:

- `make_problem(seed)`: return a small, heavily loaded instance.
- `check_result(problem, result)`: assert that `result` is a valid schedule, independently of the simulator.
- `perturb_future(problem, result, time)`: return `problem` with changes to all values hidden before `time`.
"""

from importlib import import_module


def get_problem_fixtures(problem_spec):
    return import_module(f"problems.{problem_spec.name}")
