"""The options of Mapping-v0."""

from dataclasses import dataclass

from queuegym.envs.config import EnvConfig, define_option, make_choice_parser, parse_window
from queuegym.envs.mapping.reward import OBJECTIVES
from queuegym.errors import InputError, validate_bool, validate_positive
from queuegym.units import MAX_TIME

MODES = ("batch", "immediate")


def _parse_interval(name: str, value: float) -> float:
    interval = validate_positive(name, value)
    if not 1 / MAX_TIME <= interval <= MAX_TIME:
        raise InputError(f"{name} must be from {1 / MAX_TIME:.0e} to {MAX_TIME:.0e}, got {value}.")
    return interval


@dataclass(frozen=True, kw_only=True)
class MappingConfig(EnvConfig):
    """The validated options of a `MappingEnv`, which documents them."""

    mode: str = define_option("batch", "restriction", make_choice_parser(MODES))
    interval: float | None = define_option(None, "problem", _parse_interval)
    # The objective also determines the order of the tasks on the pages.
    objective: str = define_option("makespan", "objective", make_choice_parser(OBJECTIVES), must_match=True)
    window: int = define_option(4, "interface", parse_window)
    require_qos: bool = define_option(False, "restriction", validate_bool)
    shaped: bool = define_option(False, "episode", validate_bool)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.interval is not None and self.mode == "immediate":
            raise InputError(
                f"Immediate mode maps each task on arrival, but interval={self.interval:g} was given. "
                "Omit interval, or use mode='batch'."
            )
