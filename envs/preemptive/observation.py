"""The observation for `assisted=False`. No function here reads `HiddenState`."""

from queuegym.envs.layout import Layout, Observation, scale_logarithmically, write_features
from queuegym.envs.preemptive.actions import PLAIN_ACTIONS, SLOT_ACTIONS, PagingState, count_free_cpus
from queuegym.envs.preemptive.queue_features import QUEUE_FEATURES, TASK_FEATURES, FeatureState, write_queue, write_task
from queuegym.jit import inlined
from queuegym.preemptive.events import ARRIVAL
from queuegym.preemptive.rules import compute_max_wait
from queuegym.preemptive.state import Machine

JOB_FEATURES = ("present", "arriving", "running", "switched", "urgent", *TASK_FEATURES)
GLOBAL_FEATURES = ("arrival", "servable", "tasks_before_page", *QUEUE_FEATURES)

_JOB_SIZE = len(JOB_FEATURES)


def make_preemptive_layout(window: int) -> Layout:
    return Layout(window, 1, SLOT_ACTIONS, PLAIN_ACTIONS, JOB_FEATURES, ("fits",), ("free",), GLOBAL_FEATURES)


@inlined
def write_observation(
    machine: Machine, paging_state: PagingState, feature_state: FeatureState, observation: Observation
) -> None:
    state = machine.state[0]
    for index in range(len(observation)):
        observation[index] = 0.0
    is_arrival, free_cpus = paging_state.decision_type == ARRIVAL, count_free_cpus(machine)
    for slot in range(min(paging_state.window, state.queue_length - paging_state.page_start + is_arrival)):
        is_arriving_task = is_arrival and slot == 0
        task = machine.queue[state.queue_length if is_arriving_task else paging_state.page_start + slot - is_arrival]
        flags = (
            1.0,
            1.0 if is_arriving_task else 0.0,
            1.0 if task.selected else 0.0,
            1.0 if task.selected != task.running else 0.0,
            1.0 if compute_max_wait(task, state.checkpoint_cost) <= 0 else 0.0,
        )
        write_task(
            task,
            state.cpus,
            feature_state.arrival_statistics[0],
            observation,
            write_features(observation, slot * _JOB_SIZE, flags),
        )
        observation[paging_state.window * _JOB_SIZE + slot] = not task.selected and task.width <= free_cpus
    global_features = (
        free_cpus / state.cpus,
        1.0 if is_arrival else 0.0,
        1.0 if is_arrival and paging_state.servable else 0.0,
        scale_logarithmically(paging_state.page_start),
    )
    write_queue(
        machine,
        feature_state,
        observation,
        write_features(observation, paging_state.window * (_JOB_SIZE + 1), global_features),
    )
