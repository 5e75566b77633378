"""`simulate`: evaluate one agent on one workload."""

from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from queuegym.evaluation.registry import load_agent
from queuegym.evaluation.resolution import infer_problem_spec, resolve_agent

if TYPE_CHECKING:
    import os

    import pandas as pd
    from numpy.typing import NDArray

    from queuegym.batch.result import BatchResult
    from queuegym.envs.config import EnvOptions
    from queuegym.mapping.instance import Instance
    from queuegym.mapping.result import MappingResult
    from queuegym.preemptive.result import PreemptiveResult
    from queuegym.preemptive.streams import TaskStream
    from queuegym.protocols import Result
    from queuegym.workloads.workload import Workload

type WorkloadSource = Workload | str | os.PathLike[str] | pd.DataFrame | None


@overload
def simulate(  # type: ignore[overload-overlap]
    workload: object, agent: object, *, env: Literal["mapping", "queuegym/Mapping-v0"], **options: Unpack[EnvOptions]
) -> MappingResult: ...
@overload
def simulate(  # type: ignore[overload-overlap]
    workload: object,
    agent: object,
    *,
    env: Literal["preemptive", "queuegym/Preemptive-v0"],
    **options: Unpack[EnvOptions],
) -> PreemptiveResult: ...
@overload
def simulate(  # type: ignore[overload-overlap]
    workload: TaskStream, agent: object, *, env: None = None, **options: Unpack[EnvOptions]
) -> PreemptiveResult: ...
@overload
def simulate(
    workload: WorkloadSource, agent: object, *, env: str | None = None, **options: Unpack[EnvOptions]
) -> BatchResult: ...
@overload
def simulate(
    workload: Instance | NDArray[Any], agent: object, *, env: str | None = None, **options: Unpack[EnvOptions]
) -> MappingResult: ...
def simulate(workload: object, agent: object, *, env: str | None = None, **options: Unpack[EnvOptions]) -> Result:
    """Replay a workload from an empty machine.

    Args:
        workload: A loaded workload, mapping instance or task stream; a path or a DataFrame; or None for the
            built-in one.
        agent: A name with options, a saved agent's directory, `FILE.py:NAME`, a scoring function, a class or object
            with `act` or `predict`, a Stable-Baselines3 model, or a result of `bind_agent` or `train`.
        env: A problem's name or an environment id. By default it follows from `workload` and `agent`.
        **options: The environment's arguments. They override those that the agent was trained with.

    Returns:
        The schedule and its metrics: a `BatchResult`, `MappingResult` or `PreemptiveResult`.

    Raises:
        InputError: An argument is invalid, or `options` would change a heuristic's schedule.
    """
    agent = load_agent(agent)
    return resolve_agent(agent, infer_problem_spec(workload, [agent], env, options), env, options).replay(workload)
