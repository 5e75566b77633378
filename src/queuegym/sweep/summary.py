"""The mean and the standard deviation of a sweep's metrics over its seeds."""

from collections.abc import Sequence

import pandas as pd

from queuegym.agents.saved import SavedAgent
from queuegym.sweep.cells import Cell

GROUP_COLUMNS = ["log", "agent", "load", "split"]
FLAG_COLUMNS = ("starves", "partly_clairvoyant", "trained_on_these_jobs")
# The bounds of one replay's confidence interval, whose mean is not an interval of the mean.
_INTERVAL_COLUMNS = ("ratio_low", "ratio_high")


def build_summary(table: pd.DataFrame, cells: Sequence[Cell]) -> pd.DataFrame:
    """Return one row per log, agent and load of `table`, which has one row per cell. Failed cells are excluded.

    `seed_count` is 1 for an agent that does not depend on the seed. Each metric has the columns NAME_mean and NAME_std,
    the sample standard deviation, which is NaN for one seed. A flag is true if it is for any seed.
    """
    replicates = table.assign(seed=[_get_replicate_key(cell) for cell in cells])
    replicates = replicates[replicates["error"] == ""].drop_duplicates([*GROUP_COLUMNS, "seed"])
    flags = [name for name in FLAG_COLUMNS if name in table]
    metrics = table.select_dtypes("number").columns.drop(["load", "seed", *flags, *_INTERVAL_COLUMNS], errors="ignore")
    aggregations = {"seed_count": ("seed", "size")}
    aggregations |= {f"{name}_{statistic}": (name, statistic) for name in metrics for statistic in ("mean", "std")}
    aggregations |= {name: (name, "any") for name in flags}
    return replicates.groupby(GROUP_COLUMNS, sort=False).agg(**aggregations).reset_index()


def _get_replicate_key(cell: Cell) -> str:
    """Return a value that is equal for the cells of one agent that repeat the same replay."""
    agent = cell.evaluation.agent
    if cell.training is None and isinstance(agent, str | SavedAgent):
        return agent if isinstance(agent, str) else ""  # the name of a randomised heuristic includes its seed
    return str(cell.labels["seed"])
