"""The options of ClusterSelect-v0."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from queuegym.envs.cluster.config import ClusterConfig
from queuegym.envs.config import JobFeatures, LogEnvOptions, define_option, parse_window
from queuegym.errors import validate_bool


@dataclass(frozen=True, kw_only=True)
class SelectConfig(ClusterConfig):
    """The validated options of a `ClusterSelectEnv`, which documents them."""

    window: int = define_option(128, "interface", parse_window)
    backfill: bool = define_option(True, "problem", validate_bool)

    # These options of Cluster-v0 concern actions that this environment lacks. A ClassVar is not a dataclass field.
    reservation_depth: ClassVar[None] = None  # type: ignore[misc]
    work_conserving: ClassVar[bool] = False  # type: ignore[misc]
    starvation_limit: ClassVar[None] = None  # type: ignore[misc]
    forecaster: ClassVar[None] = None  # type: ignore[misc]


class SelectOptions(LogEnvOptions, total=False):
    """The options of ClusterSelect-v0, as keyword arguments."""

    load: float | Sequence[float] | None
    warm_start: bool
    job_features: JobFeatures
    backfill: bool
