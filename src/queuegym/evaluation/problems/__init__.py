"""The problem specs by name. Each is imported on first use, which keeps start-up short."""

import gymnasium as gym

from queuegym.errors import InputError, make_unknown_name_error
from queuegym.evaluation.problem_spec import Problem, ProblemSpec, get_env_class

PROBLEM_NAMES = ("cluster", "grid", "mapping", "preemptive", "select")


def get_problem_spec(name: str) -> ProblemSpec:
    """Return the spec for a problem's name, or for the id of one of its environments."""
    if name in gym.registry and name.startswith("queuegym/"):
        name = get_env_class(name).simulator_class.problem_name
    match name.lower():
        case "cluster":
            from queuegym.evaluation.problems.cluster import SPEC
        case "grid":
            from queuegym.evaluation.problems.grid import SPEC
        case "mapping":
            from queuegym.evaluation.problems.mapping import SPEC
        case "preemptive":
            from queuegym.evaluation.problems.preemptive import SPEC
        case "select":
            from queuegym.evaluation.problems.select import SPEC
        case _:
            env_ids = [env_id for env_id in gym.registry if env_id.startswith("queuegym/")]
            raise make_unknown_name_error("environment", name, [*PROBLEM_NAMES, *env_ids])
    return SPEC


def find_problem_spec(problem: Problem) -> ProblemSpec:
    """Return the first spec that accepts `problem`."""
    for spec in map(get_problem_spec, PROBLEM_NAMES):
        if spec.accepts(problem):
            return spec
    raise InputError(f"A {type(problem).__name__} cannot be simulated. Pass a workload, or the path of a log.")
