"""`ProblemSpec`: the interface of one scheduling problem to `simulate`, `compare` and `train`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import gymnasium as gym

from queuegym.agents.training_data import TrainingData
from queuegym.baselines.agent_spec import AgentSpec
from queuegym.envs.cluster.base_env import BatchEnv
from queuegym.envs.config import EnvConfig
from queuegym.envs.single import QueueEnv
from queuegym.errors import InputError, make_unknown_name_error

type Problem = Any  # the `workload` argument of the problem's environment
type Metrics = Mapping[str, float]
type Options = Mapping[str, Any]  # keyword arguments of the environment

# The fields of `ProblemSource` that apply only to a job log.
LOG_OPTIONS = ("queue_order", "columns", "requests", "since", "until", "timezone", "cluster")


@dataclass(frozen=True)
class ProblemSource:
    """The command-line arguments that select a problem instance."""

    path: Path | None = None  # None for the built-in instance
    cpus: int | None = None
    sites: Path | None = None
    load: float | None = None  # a factor on the arrival rate
    queue_order: tuple[str, ...] | None = None
    homes: str | None = None
    columns: str | None = None
    requests: str | None = None
    since: str | None = None
    until: str | None = None
    timezone: str | None = None
    cluster: str | None = None

    def get_log_options(self) -> dict[str, Any]:
        """Return the keyword arguments of `load_workload` that are set, except `cpus`."""
        return {name: value for name in LOG_OPTIONS if (value := getattr(self, name)) is not None}

    def reject_options(self, context: str, *names: str) -> None:
        """Raise InputError if any of the fields `names` is set. `context` names what they do not apply to."""
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"--{name.replace('_', '-')} does not apply to {context}. Remove it.")


class Column(NamedTuple):
    """A metric in the table that `compare` prints."""

    metric: str
    heading: str
    style: str = ",.1f"  # a format specification, or "duration"


@dataclass(frozen=True, kw_only=True, eq=False)
class ProblemSpec:
    """One scheduling problem: its environment, agents, loader and objective."""

    name: str  # the value of `--env`
    env_id: str
    agents: Sequence[AgentSpec]
    default_agents: Sequence[str]  # of `compare`
    baseline: str  # the heuristic that ratios and the starvation guard refer to
    columns: Sequence[Column]

    accepts: Callable[[Problem], bool]  # whether a workload of this type belongs to the problem
    load: Callable[[ProblemSource], Problem]
    describe: Callable[[Problem], str]  # the title of a comparison
    get_warnings: Callable[[Problem], list[str]] = lambda problem: []  # printed with the results
    compute_loss: Callable[[Metrics, Options], float]  # the objective; lower is better
    # Extra metrics of a result, given the baseline's. Tables show `ratio`, `ratio_low`, `ratio_high` and `starves`.
    compare_to_baseline: Callable[[Any, Any], dict[str, Any]] = lambda result, baseline: {}
    make_training_data: Callable[[Problem, Options], TrainingData]
    make_custom_agent_spec: Callable[[Callable[..., Any]], AgentSpec] | None = None  # from a user's scoring function

    @property
    def env_class(self) -> type[QueueEnv[Any, Any]]:
        return get_env_class(self.env_id)

    @property
    def config_class(self) -> type[EnvConfig]:
        return self.env_class.simulator_class.config_class

    @property
    def is_batch(self) -> bool:
        """Whether the environment runs the batch simulator, and so accepts lists of workloads."""
        return issubclass(self.env_class, BatchEnv)

    @property
    def trainable_options(self) -> tuple[str, ...]:
        """The environment arguments that `train` accepts, and saves with the agent."""
        names = self.config_class.get_option_names("objective", "problem", "restriction", "interface")
        return tuple(name for name in names if name not in ("forecaster", "confined"))

    def get_problem_options(self, options: Options) -> dict[str, Any]:
        """Return the items of `options` that change the problem, and so apply to every compared agent."""
        return {name: options[name] for name in self.config_class.get_option_names("problem") if name in options}

    def make_evaluation_env(self, problem: Problem, **options: Any) -> QueueEnv[Any, Any]:
        """Return an unwrapped environment whose episode is all of `problem`, unless `options` set `episode_jobs`."""
        option_names = self.config_class.get_option_names()
        for name in options.keys() - {*option_names, "render_mode"}:
            raise make_unknown_name_error(f"argument of {self.env_id},", name, option_names)
        return self.env_class(
            problem, **({"episode_jobs": None} | options if "episode_jobs" in option_names else options)
        )


def get_env_class(env_id: str) -> type[QueueEnv[Any, Any]]:
    return cast(type[QueueEnv[Any, Any]], gym.envs.registration.load_env_creator(str(gym.spec(env_id).entry_point)))
