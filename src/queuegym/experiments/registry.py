"""The experiments of all papers, by name."""

from queuegym.errors import make_unknown_name_error
from queuegym.experiments import dap, mapping, timeline, waiting_limit
from queuegym.experiments.base import Experiment

EXPERIMENTS = {
    experiment.name: experiment
    for experiment in (*dap.EXPERIMENTS, *timeline.EXPERIMENTS, *mapping.EXPERIMENTS, *waiting_limit.EXPERIMENTS)
}


def select_experiments(name: str) -> list[Experiment]:
    """Return the experiment `name`, or every experiment for "all". `name` is case-insensitive."""
    if name.lower() == "all":
        return list(EXPERIMENTS.values())
    if name.lower() not in EXPERIMENTS:
        raise make_unknown_name_error("experiment", name, [*EXPERIMENTS, "all"])
    return [EXPERIMENTS[name.lower()]]
