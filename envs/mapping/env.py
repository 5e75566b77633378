"""The simulator and environment classes of Mapping-v0, which `docs/mapping.md` specifies."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack

import numpy as np
from gymnasium.vector import AutoresetMode

from queuegym.envs.config import MappingOptions
from queuegym.envs.mapping.actions import NEXT, PAGING_STATE_DTYPE, Page
from queuegym.envs.mapping.config import MappingConfig
from queuegym.envs.mapping.episode import (
    MappingEpisode,
    get_episode,
    get_fallback_action,
    get_time,
    step_episode,
    write_episode_observation,
)
from queuegym.envs.mapping.observation import make_mapping_layout
from queuegym.envs.mapping.public_state import build_state
from queuegym.envs.mapping.reward import FLOW_TIME, MAKESPAN, QOS, REWARD_STATE_DTYPE, RewardState, get_objective_index
from queuegym.envs.mapping.viewer import build_scene
from queuegym.envs.public_state import PublicState
from queuegym.envs.rendering.scene import Scene
from queuegym.envs.simulator import PROGRESS_DTYPE, RUNNING, BatchedSimulator, StepFunction, StepKernels
from queuegym.envs.single import QueueEnv
from queuegym.envs.vector import QueueVectorEnv
from queuegym.errors import InputError
from queuegym.mapping.instance import Instance
from queuegym.mapping.prices import PRICING_DTYPE
from queuegym.mapping.result import MappingResult, compute_mapping_metrics
from queuegym.mapping.scenario import InstanceSource, Scenario


class MappingSimulator(BatchedSimulator):
    """Runs episodes of the mapping simulator."""

    problem_name = "mapping"
    config_class = MappingConfig
    config: MappingConfig
    kernels = StepKernels(get_episode, step_episode, get_fallback_action, write_episode_observation, get_time)
    time_dtype = np.float64

    def __init__(self, num_envs: int, workload: InstanceSource, config: MappingConfig) -> None:
        super().__init__(num_envs, workload, config)
        self.scenario = Scenario(workload, num_envs)
        instance = self.scenario.instances[0]
        if (config.objective == "qos" or config.require_qos) and instance.qos is None:
            raise InputError(f"{instance.name} has no quality-of-service data. Add it with with_qos or Qos.")
        self.layout = make_mapping_layout(config.window, instance.machines)
        self.episodes = self._allocate_episodes(num_envs, len(instance), instance.machines)

    def get_workloads(self) -> list[Instance]:
        return list(self.scenario.instances)

    def build_scene(self, env_index: int) -> Scene:
        return build_scene(self.get_episode(env_index).system)

    def get_state(self, env_index: int) -> PublicState:
        return build_state(self.get_episode(env_index), self.scenario.instances[env_index])

    def compute_metrics(self, env_index: int) -> dict[str, float]:
        return compute_mapping_metrics(self.scenario.instances[env_index], self.episode_views[env_index].system.tasks)

    def _allocate_episodes(self, num_envs: int, task_count: int, machine_count: int) -> MappingEpisode:
        config = self.config
        systems, hidden_states = self.scenario.allocate_state(config.mode == "immediate", config.interval or 0.0)
        paging_states = np.zeros((num_envs, 1), PAGING_STATE_DTYPE)
        paging_states["window"], paging_states["require_qos"] = config.window, config.require_qos
        totals = np.zeros((num_envs, 1), REWARD_STATE_DTYPE)
        totals["objective"], totals["shaped"] = get_objective_index(config.objective), config.shaped
        paging_states["longest_first"] = totals["objective"] == MAKESPAN
        pages = Page(
            paging_states,
            np.zeros((num_envs, task_count), np.int32),
            np.zeros((num_envs, task_count)),
            np.zeros((num_envs, machine_count), PRICING_DTYPE),
            np.zeros((num_envs, 2, machine_count)),
        )
        masks = np.zeros((num_envs, self.layout.action_count), np.bool_)
        masks[:, NEXT] = True
        reward_states = RewardState(totals, np.zeros((num_envs, task_count)))
        return MappingEpisode(
            systems, pages, masks, np.zeros((num_envs, 1), PROGRESS_DTYPE), hidden_states, reward_states
        )

    def _reset_episode(
        self, env_index: int, rng: np.random.Generator, options: Mapping[str, Any], step: StepFunction
    ) -> None:
        episode: MappingEpisode = self.episode_views[env_index]
        if options:
            raise InputError(f"Mapping-v0 takes no reset options, but got {', '.join(options)}.")
        self.scenario.reset_episode(episode.system, episode.hidden_state, rng)
        totals, paging_state = episode.reward_state.totals[0], episode.page.paging_state[0]
        episode.reward_state.task_costs[:] = episode.page.relative_times[:] = 0
        paging_state["measured_count"] = totals["total_cost"] = totals["finalized_count"] = 0
        # Start at a mapping event without tasks, where NEXT advances time to the first arrival.
        episode.mask[NEXT], episode.progress["status"] = True, RUNNING
        step(len(episode.mask) + NEXT)
        if totals["shaped"]:
            task_count = len(episode.system.tasks)
            time_scale = paging_state["time_scale"] if paging_state["remaining_cost"] > 0 else 1.0
            scales = {MAKESPAN: 1 / time_scale, FLOW_TIME: len(episode.page.pricing) / time_scale, QOS: task_count}
            totals["scale"] = scales[totals["objective"]]
        else:
            totals["scale"], totals["last_estimate"] = 1.0, 0.0

    def _capture_result(self, env_index: int) -> Callable[[], MappingResult]:
        episode: MappingEpisode = self.episode_views[env_index]
        return self.scenario.capture_result(episode.system)


class MappingEnv(QueueEnv[MappingConfig, MappingResult]):
    """Assign independent tasks to heterogeneous machines: `queuegym/Mapping-v0`.

    The agent observes a page of `window` unmapped tasks, with their expected run time on each machine. An action
    appends one of them to a machine's queue, or moves to the next page. The episode terminates when all tasks have
    finished. Unless `shaped` is true, its rewards sum to minus the objective.

    Args:
        workload: An Instance, a path, an array or DataFrame of expected run times, or a function from a NumPy
            Generator to an Instance of a fixed size. None generates an instance for each episode.
        mode: "batch" to map sets of tasks at mapping events, or "immediate" to map each task on arrival.
        interval: The time between mapping events in batch mode.
        objective: "makespan", "flow_time" or "qos".
        window: The number of task slots per page, at most 4,096.
        require_qos: Whether to mask the machines that do not meet a task's requirements, unless none meets them.
        shaped: Whether to rescale and shape the rewards for training.
        render_mode: "human", "rgb_array", "ansi" or None.

    Raises:
        InputError: If the workload or an option is invalid.
    """

    simulator_class = MappingSimulator
    simulator: MappingSimulator

    def __init__(
        self,
        workload: InstanceSource = None,
        *,
        mode: str = MappingConfig.mode,
        interval: float | None = MappingConfig.interval,
        objective: str = MappingConfig.objective,
        window: int = MappingConfig.window,
        require_qos: bool = MappingConfig.require_qos,
        shaped: bool = MappingConfig.shaped,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(workload, render_mode=render_mode, **MappingConfig.select_options(locals()))


class MappingVectorEnv(QueueVectorEnv[MappingConfig, MappingResult]):
    """The vector form of `MappingEnv`. `QueueVectorEnv` documents the additional arguments."""

    simulator_class = MappingSimulator
    simulator: MappingSimulator

    def __init__(
        self,
        num_envs: int = 1,
        *,
        workload: InstanceSource = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **options: Unpack[MappingOptions],
    ) -> None:
        super().__init__(num_envs, workload, autoreset_mode, max_episode_steps, render_mode, **options)
