"""The problem spec of ClusterSelect-v0."""

from dataclasses import replace

from queuegym.agents.training_data import TrainingData
from queuegym.baselines.select.specs import SELECT_AGENTS, make_custom_rule_spec
from queuegym.evaluation.problem_spec import Options, ProblemSource
from queuegym.evaluation.problems import cluster
from queuegym.workloads.workload import Workload


def _load_problem(source: ProblemSource) -> Workload:
    source.reject_options("--env select", "sites", "homes")
    return cluster.load_problem(source)


def _make_training_data(workload: Workload, options: Options) -> TrainingData:
    """Return Cluster-v0's training data without its restrictions, which are not options of this environment."""
    data = cluster.SPEC.make_training_data(workload, {**options, "starvation_limit": None})
    option_names = SPEC.config_class.get_option_names()
    return replace(data, options={name: value for name, value in data.options.items() if name in option_names})


SPEC = replace(
    cluster.SPEC,
    name="select",
    env_id="queuegym/ClusterSelect-v0",
    agents=SELECT_AGENTS,
    default_agents=("random", "fcfs", "sjf", "wfp3", "unicep", "f1", "easy"),
    load=_load_problem,
    make_training_data=_make_training_data,
    make_custom_agent_spec=make_custom_rule_spec,
)
