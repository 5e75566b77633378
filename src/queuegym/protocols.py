"""The protocols that all agents and all results implement."""

from typing import Any, Protocol, runtime_checkable

import pandas as pd
from numpy.typing import NDArray


@runtime_checkable
class Agent(Protocol):
    """An object that selects the actions of an environment."""

    def act(self, observation: NDArray[Any], /) -> Any:
        """Select the next action.

        Args:
            observation: The current observation.

        Returns:
            An element of the environment's action space.
        """


class Result(Protocol):
    """The result of a finished episode.

    Attributes:
        jobs: One row per job or task, with its schedule.
        metrics: The value of each metric, by name.
        partly_clairvoyant: Whether the agent had access to information derived from true run times.
    """

    @property
    def jobs(self) -> pd.DataFrame: ...

    @property
    def metrics(self) -> dict[str, float]: ...

    @property
    def partly_clairvoyant(self) -> bool: ...
