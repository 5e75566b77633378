"""The base class of the environments' configs, and the types of their keyword arguments."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from queuegym.errors import InputError, make_unknown_name_error, validate_integer
from queuegym.workloads.workload import SPLITS

if TYPE_CHECKING:
    from queuegym.batch.user_functions import FinishedJob, WaitingJob
    from queuegym.workloads.forecasts import Forecaster
    from queuegym.workloads.grid_loading import SitesSource

MAX_WINDOW = 4096

# episode: selects or shapes the training episodes.
# problem: defines the problem, so it applies to every agent in a comparison.
# restriction: restricts or assists the actions of one agent.
# interface: determines what one agent observes and can address.
# objective: defines the rewards.
type Role = Literal["episode", "problem", "restriction", "interface", "objective"]
type OptionParser = Callable[[str, Any], object]  # from an option's name and value to the normalised value
type Objective = str | Mapping[str, float] | Callable[[FinishedJob], float]
type JobFeatures = Sequence[Callable[[WaitingJob], float]]


def define_option(
    default: object, role: Role, parse: OptionParser | None = None, must_match: bool | None = None
) -> Any:
    """Return the dataclass field for an option of an `EnvConfig`.

    Args:
        default: The default value, normalised. If it is None, None is valid and is not passed to `parse`.
        role: What the option affects.
        parse: Validates and normalises a value. Omit it if the workload loader validates the option.
        must_match: Whether `find_conflicting_options` compares the option. By default it does, unless `role` is
            "episode" or "objective".
    """
    if must_match is None:
        must_match = role not in ("episode", "objective")
    return field(default=default, metadata={"role": role, "parse": parse, "must_match": must_match})


def make_integer_parser(minimum: int, maximum: int = 2**62) -> OptionParser:
    """Return a parser that accepts the integers in [minimum, maximum]."""
    return lambda name, value: validate_integer(name, value, minimum, maximum)


def make_choice_parser(choices: Collection[str]) -> OptionParser:
    """Return a parser that accepts the strings in `choices`."""
    return partial(_validate_choice, choices)


def _validate_choice(choices: Collection[str], name: str, value: str) -> str:
    if name == "objective" and callable(value):
        raise InputError(
            f"This environment does not accept a function as its objective; Cluster-v0, ClusterSelect-v0 and Grid-v0 "
            f"do. Choose from: {', '.join(choices)}."
        )
    if value not in choices:
        raise make_unknown_name_error(name, value, choices)
    return value


parse_window = make_integer_parser(1, MAX_WINDOW)


@dataclass(frozen=True, kw_only=True)
class EnvConfig:
    """The validated options of an environment, excluding the workload. Durations are normalised to seconds.

    Subclasses declare each field with `define_option`.

    Raises:
        InputError: If a value is invalid.
    """

    def __post_init__(self) -> None:
        for name in self.get_option_names():
            object.__setattr__(self, name, self._parse_option(name, getattr(self, name)))

    @classmethod
    def get_option_names(cls, *roles: Role) -> list[str]:
        """Return the names of the options that have one of `roles`, or of all options if no role is given."""
        return [option.name for option in fields(cls) if not roles or option.metadata["role"] in roles]

    @classmethod
    def select_options(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the items of `arguments` whose keys are option names."""
        return {name: arguments[name] for name in cls.get_option_names() if name in arguments}

    def get_options(self, *roles: Role) -> dict[str, Any]:
        """Return the non-default options that have one of `roles` (default: any), as constructor arguments."""
        values = {name: getattr(self, name) for name in self.get_option_names(*roles)}
        return {name: value for name, value in values.items() if value != self.__dataclass_fields__[name].default}

    def find_conflicting_options(self, options: Mapping[str, Any]) -> list[str]:
        """Return the keys of `options` whose values would give other dynamics than this config does.

        Keys that are not options of this config are ignored.
        """
        compared_names = {option.name for option in fields(self) if option.metadata["must_match"]}
        return [
            name
            for name, value in options.items()
            if name in compared_names and self._parse_option(name, value) != getattr(self, name)
        ]

    @classmethod
    def _parse_option(cls, name: str, value: object) -> object:
        option = cls.__dataclass_fields__[name]
        parse = option.metadata["parse"]
        return value if parse is None or (value is None and option.default is None) else parse(name, value)


@dataclass(frozen=True, kw_only=True)
class LogConfig(EnvConfig):
    """The options of every environment whose episodes are consecutive jobs of a log."""

    cpus: int | None = define_option(None, "episode")
    split: str = define_option("all", "episode", make_choice_parser(SPLITS))
    episode_jobs: int | None = define_option(
        1024, "episode", lambda name, value: None if value is None else validate_integer(name, value, 1)
    )
    window: int = define_option(16, "interface", parse_window)

    def count_episode_jobs(self, job_count: int) -> int:
        """Return the number of jobs per episode, for a workload of `job_count` jobs."""
        return min(job_count, self.episode_jobs or job_count)


class _CommonOptions(TypedDict, total=False):
    window: int
    objective: Objective


class LogEnvOptions(_CommonOptions, total=False):
    cpus: int | None
    split: str
    episode_jobs: int | None


class ClusterOptions(LogEnvOptions, total=False):
    """The options of Cluster-v0, as keyword arguments."""

    load: float | Sequence[float] | None
    warm_start: bool
    job_features: JobFeatures
    reservation_depth: int | None
    work_conserving: bool
    starvation_limit: float | str | None
    forecaster: Forecaster | None


class GridOptions(ClusterOptions, total=False):
    """The options of Grid-v0, as keyword arguments."""

    sites: SitesSource
    homes: str | None
    confined: bool


class MappingOptions(_CommonOptions, total=False):
    """The options of Mapping-v0, as keyword arguments."""

    mode: str
    interval: float | None
    require_qos: bool
    shaped: bool


class PreemptiveOptions(LogEnvOptions, total=False):
    """The options of Preemptive-v0, as keyword arguments."""

    loss_penalty: float
    checkpoint_cost: float | str
    limit_factor: float
    limit_base: float | str
    assisted: bool
    runs_per_task: int


class EnvOptions(GridOptions, MappingOptions, PreemptiveOptions, total=False):
    """The options of all environments, as keyword arguments. Each environment accepts only its own."""

    backfill: bool
