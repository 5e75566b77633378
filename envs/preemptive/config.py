"""The options of Preemptive-v0."""

from dataclasses import dataclass

from queuegym.envs.config import LogConfig, define_option, make_choice_parser, make_integer_parser
from queuegym.envs.preemptive.reward import DEFAULT_LOSS_PENALTY, OBJECTIVES
from queuegym.errors import validate_bool, validate_positive
from queuegym.preemptive.streams import LimitRule
from queuegym.units import parse_duration

MAX_RUNS_PER_TASK = 100_000


def _parse_limit_factor(name: str, factor: float) -> float:
    return LimitRule.from_options(factor, 0).factor


@dataclass(frozen=True, kw_only=True)
class PreemptiveConfig(LogConfig):
    """The validated options of a `PreemptiveEnv`, which documents them."""

    objective: str = define_option("work", "objective", make_choice_parser(OBJECTIVES))
    loss_penalty: float = define_option(DEFAULT_LOSS_PENALTY, "objective", validate_positive)
    checkpoint_cost: int = define_option(0, "problem", parse_duration)
    limit_factor: float = define_option(1.0, "problem", _parse_limit_factor)
    limit_base: int = define_option(0, "problem", parse_duration)
    assisted: bool = define_option(False, "restriction", validate_bool)
    runs_per_task: int = define_option(16, "episode", make_integer_parser(0, MAX_RUNS_PER_TASK))
