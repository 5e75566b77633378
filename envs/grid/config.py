"""The options of Grid-v0."""

from dataclasses import dataclass

from queuegym.envs.cluster.config import ClusterConfig
from queuegym.envs.config import define_option
from queuegym.errors import validate_bool
from queuegym.workloads.grid_loading import SitesSource


def _copy_sites(name: str, sites: SitesSource) -> SitesSource:
    """Copy a list of sites, so that later changes to the caller's list do not change the config."""
    return list(sites) if isinstance(sites, list) else sites


@dataclass(frozen=True, kw_only=True)
class GridConfig(ClusterConfig):
    """The validated options of a `GridEnv`, which documents them."""

    sites: SitesSource = define_option(None, "episode", _copy_sites)  # noqa: RUF009
    homes: str | None = define_option(None, "episode")
    confined: bool = define_option(False, "interface", validate_bool)
